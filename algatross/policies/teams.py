"""Teams of genomes, and what a genome's numbers mean. All of it is plain data, with no torch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import NDArray

from algatross.config.learning import PolicyConfig
from algatross.core.spaces import space_to_json

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
_SAVED = ("ids", "homes", "genomes")
"""The names under which a run folder holds the fields of `Teams`."""


@dataclass(frozen=True)
class PolicySpec:
    """All that is needed to run a genome. It is JSON text, so equal specs share one network."""

    text: str

    @classmethod
    def of(
        cls,
        observations: Space,
        actions: Space,
        config: PolicyConfig,
        parts: str = "both",
        head: str = "plain",
    ) -> Self:
        """Describe a policy. `parts` says if a genome holds an `actor`, a `critic` or `both`."""
        return cls.from_json(
            {
                "observation_space": space_to_json(observations),
                "action_space": space_to_json(actions),
                "policy": config.model_dump(mode="json", exclude={"share"}),
                "parts": parts,
                "head": head,
            }
        )

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        return cls(json.dumps(data, sort_keys=True))

    def to_json(self) -> dict[str, Any]:
        """Return the JSON that a run folder holds."""
        return json.loads(self.text)

    @property
    def config(self) -> PolicyConfig:
        """The `policy` block that it was made from."""
        return PolicyConfig.model_validate(self.to_json()["policy"])

    def fits(self, observations: Space, actions: Space) -> bool:
        """Return whether it can play an agent that has these spaces."""
        own = self.to_json()
        return self == PolicySpec.of(observations, actions, self.config, own["parts"], own["head"])


@dataclass(frozen=True)
class Teams:
    """N teams of S members each.

    `teams[rows]` selects teams by a slice, a list or a mask, `a + b` joins two sets of teams, and
    `len(teams)` is N. To keep one team, index with a list: `teams[[3]]`.
    """

    ids: Integers
    """The (N,) id of each team, which `front.csv` shows."""
    source_ids: Integers
    """The (N, S) number of the island that each member descends from, which decides its network.
    Where there are no islands, it is the number of the member's policy."""
    genomes: Floats
    """The (N, S, G) float32 genomes, padded with zeros to the length of the longest."""

    @classmethod
    def of(cls, members: Sequence[Floats], source_ids: Sequence[int]) -> Self:
        """Make teams from each slot's (N, G) genomes and its source id. Ids count from 0."""
        count, genes = len(members[0]), max(each.shape[1] for each in members)
        padded = [np.pad(each, ((0, 0), (0, genes - each.shape[1]))) for each in members]
        return cls(np.arange(count), np.tile(source_ids, (count, 1)), np.stack(padded, 1))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Teams":
        return Teams(self.ids[rows], self.source_ids[rows], self.genomes[rows])

    def members(self, slots: Sequence[int]) -> "Teams":
        """Return the same teams with only the members in these slots."""
        return Teams(self.ids, self.source_ids[:, slots], self.genomes[:, slots])

    def __add__(self, other: "Teams") -> "Teams":
        return Teams(
            np.concatenate([self.ids, other.ids]),
            np.concatenate([self.source_ids, other.source_ids]),
            np.concatenate([self.genomes, other.genomes]),
        )

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds, with `prefix` before their names."""
        return {f"{prefix}.{n}": x for n, x in zip(_SAVED, vars(self).values(), strict=True)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        """Undo `to_arrays`."""
        return cls(*(arrays[f"{prefix}.{name}"] for name in _SAVED))


@dataclass(frozen=True)
class PolicyPool:
    """Teams that are ready to play."""

    teams: Teams
    types: Sequence[str]
    """The agent type of each of the S slots."""
    policies: Sequence[PolicySpec]
    """The policy that each source id stands for."""
    agents: Sequence[str] = ()
    """The agent that each slot was trained as, if it is known. That agent gets it back."""
