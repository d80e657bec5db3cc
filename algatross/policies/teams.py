"""Teams of genomes, and what a genome's numbers mean. All of it is plain data, with no torch."""

import hashlib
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
Flags = NDArray[np.bool_]
_SAVED = ("ids", "homes", "genomes", "present")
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
    present: Flags | None = None
    """With `composition`, a row of flags for each team, which says of each of the mainland's agents
    whether it takes part. An absent agent's slot still holds a genome. None means that all do."""

    @classmethod
    def of(cls, members: Sequence[Floats], source_ids: Sequence[int]) -> Self:
        """Make teams from each slot's (N, G) genomes and its source id. Ids count from 0."""
        count, genes = len(members[0]), max(each.shape[1] for each in members)
        padded = [np.pad(each, ((0, 0), (0, genes - each.shape[1]))) for each in members]
        return cls(np.arange(count), np.tile(source_ids, (count, 1)), np.stack(padded, 1))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Teams":
        present = None if self.present is None else self.present[rows]
        return Teams(self.ids[rows], self.source_ids[rows], self.genomes[rows], present)

    def members(self, slots: Sequence[int]) -> "Teams":
        """Return the same teams with only the members in these slots."""
        present = None if self.present is None else self.present[:, slots]
        return Teams(self.ids, self.source_ids[:, slots], self.genomes[:, slots], present)

    def __add__(self, other: "Teams") -> "Teams":
        present = self.present if other.present is None else other.present
        if present is not None:
            everyone = [np.ones((len(x), present.shape[1]), bool) for x in (self, other)]
            pairs = zip((self.present, other.present), everyone, strict=True)
            present = np.concatenate([whole if own is None else own for own, whole in pairs])
        return Teams(
            np.concatenate([self.ids, other.ids]),
            np.concatenate([self.source_ids, other.source_ids]),
            np.concatenate([self.genomes, other.genomes]),
            present,
        )

    def compute_digest(self, row: int) -> bytes:
        """Return a hash of one team's weights and make-up, whatever its id."""
        parts = [
            x[row].tobytes() for x in (self.source_ids, self.genomes, self.present) if x is not None
        ]
        return hashlib.sha256(b"".join(parts)).digest()

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds, with `prefix` before their names."""
        named = zip(_SAVED, vars(self).values(), strict=True)
        return {f"{prefix}.{name}": array for name, array in named if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        """Undo `to_arrays`."""
        ids, source_ids, genomes = (arrays[f"{prefix}.{name}"] for name in _SAVED[:3])
        return cls(ids, source_ids, genomes, arrays.get(f"{prefix}.{_SAVED[3]}"))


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
