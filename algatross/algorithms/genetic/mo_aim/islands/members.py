"""Policies of one island, and what is known of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.islands.descriptors import Behaviours, Matrix
from algatross.policies.teams import Floats, Integers

BRED_HERE = -1


@dataclass(frozen=True)
class Assessment:
    """The fitness and the behaviour of N policies, on the episodes of one epoch."""

    fitness: Matrix
    """The (N,) fitness of each policy. More is better."""
    behaviours: Behaviours
    """How the policies played, which the island's descriptor reads."""

    def __getitem__(self, rows: Any) -> "Assessment":
        return Assessment(self.fitness[rows], self.behaviours[rows])

    def __add__(self, other: "Assessment") -> "Assessment":
        fitness = np.concatenate([self.fitness, other.fitness])
        return Assessment(fitness, self.behaviours + other.behaviours)


@dataclass(frozen=True)
class Members:
    """N policies of one island, with their ids and where they came from."""

    ids: Integers
    born: Integers
    """The epoch in which each was trained, or sent back from a mainland."""
    origins: Integers
    """The number of the mainland that each came back from, or `BRED_HERE`."""
    genomes: Floats  # (N, G)

    @classmethod
    def create(cls, genomes: Floats, first_id: int, epoch: int, origin: int) -> Self:
        """Give (N, G) genomes the ids from `first_id` on."""
        ids = first_id + np.arange(len(genomes))
        return cls(ids, np.full_like(ids, epoch), np.full_like(ids, origin), genomes)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Members":
        return Members(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Members") -> "Members":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Members(*(np.concatenate(pair) for pair in pairs))

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds, with `prefix` before their names."""
        return {f"{prefix}.{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        """Undo `to_arrays`."""
        return cls(*(arrays[f"{prefix}.{name}"] for name in ("ids", "born", "origins", "genomes")))
