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
    """N policies on an epoch's trial episodes."""

    fitness: Matrix  # (N,)
    behaviours: Behaviours

    def __getitem__(self, rows: Any) -> "Assessment":
        return Assessment(self.fitness[rows], self.behaviours[rows])

    def __add__(self, other: "Assessment") -> "Assessment":
        fitness = np.concatenate([self.fitness, other.fitness])
        return Assessment(fitness, self.behaviours + other.behaviours)


@dataclass(frozen=True)
class Members:
    """N policies."""

    ids: Integers
    born: Integers
    """The epoch in which each was trained, or sent home."""
    origins: Integers
    """The number of the mainland that each came back from, or `BRED_HERE`."""
    genomes: Floats  # (N, G)

    @classmethod
    def none(cls, genes: int) -> Self:
        nothing = np.zeros(0, np.int64)
        return cls(nothing, nothing, nothing, np.zeros((0, genes), np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Members":
        return Members(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Members") -> "Members":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Members(*(np.concatenate(pair) for pair in pairs))

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {f"{prefix}.{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        return cls(*(arrays[f"{prefix}.{name}"] for name in ("ids", "born", "origins", "genomes")))
