"""A front: teams with their scores. Every algorithm writes one, and inference reads no more."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Objective
from algatross.core.errors import FIXED_ON_RESUME, ConfigError, Key
from algatross.core.snapshot import Record, Table
from algatross.policies.teams import PolicyPool, PolicySpec, Teams


@dataclass(frozen=True)
class PolicySource:
    """Where members come from, and so how their genomes are laid out."""

    name: str
    policy: PolicySpec
    layout: Mapping[str, Sequence[int]]

    def to_json(self) -> dict[str, Any]:
        layout = {name: list(shape) for name, shape in self.layout.items()}
        return {"name": self.name, **self.policy.to_json(), "layout": layout}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        policy = {key: value for key, value in data.items() if key not in ("name", "layout")}
        return cls(data["name"], PolicySpec.from_json(policy), data["layout"])

    def check_same(self, new: "PolicySource", own_settings: Collection[str], unit: Key) -> None:
        """Refuse a resume that would give these genomes another meaning."""
        cure = FIXED_ON_RESUME
        before, after = self.policy.to_json(), new.policy.to_json()
        for name, value in before["policy"].items():
            if after["policy"][name] != value:
                key = (*(unit if name in own_settings else ()), "policy", name)
                raise ConfigError(f"the networks of '{self.name}' have {value}. {cure}", key)
        if before != after:
            raise ConfigError(f"'{self.name}' has been trained on other spaces. {cure}", ("env",))
        if self.to_json()["layout"] != new.to_json()["layout"]:
            message = f"the networks of '{self.name}' had other parameters. {cure}"
            raise ConfigError(message, ("policy",))


@dataclass(frozen=True)
class Slot:
    """One agent of a team."""

    agent: str
    type: str
    members: Sequence[str] = ()
    """The environment's own agents, if this one is a group of them."""
    masks_in_info: bool = False


@dataclass(frozen=True)
class Front:
    """Teams with their scores, (N, objectives) in the user's units and signs."""

    slots: Sequence[Slot]
    sources: Sequence[PolicySource]
    objectives: Mapping[str, Objective]
    teams: Teams
    scores: NDArray[np.float64]

    @property
    def policy_pool(self) -> PolicyPool:
        types, agents = [s.type for s in self.slots], [s.agent for s in self.slots]
        return PolicyPool(
            self.teams, types, [policy_source.policy for policy_source in self.sources], agents
        )

    @property
    def signs(self) -> NDArray[np.int64]:
        return np.array([objective.sign for objective in self.objectives.values()])

    def only(self, rows: Any) -> Self:
        return replace(self, teams=self.teams[rows], scores=self.scores[rows])

    def scored(self, scores: NDArray[np.float64]) -> Self:
        return replace(self, scores=scores)

    def to_record(self) -> Record:
        state = {
            "slots": [{**vars(slot), "members": list(slot.members)} for slot in self.slots],
            "objectives": {name: o.model_dump(mode="json") for name, o in self.objectives.items()},
            "homes": [policy_source.to_json() for policy_source in self.sources],
        }
        rows = [
            [i, *row] for i, row in zip(self.teams.ids.tolist(), self.scores.tolist(), strict=True)
        ]
        arrays = {**self.teams.to_arrays("front"), "front.scores": self.scores}
        return Record(state, arrays, Table(["team", *self.objectives], rows))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        state = record.state
        return cls(
            [Slot(**slot) for slot in state["slots"]],
            [PolicySource.from_json(policy_source) for policy_source in state["homes"]],
            {name: Objective.model_validate(o) for name, o in state["objectives"].items()},
            Teams.from_arrays(record.arrays, "front"),
            record.arrays["front.scores"],
        )
