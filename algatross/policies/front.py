"""A front: teams with their scores. Every algorithm writes one, and inference reads no more."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Constraint, Objective
from algatross.core.errors import FIXED_ON_RESUME, ConfigError, Key
from algatross.core.snapshot import Record, Table
from algatross.pareto.constraints import measure_violations
from algatross.policies.mixture import Chances, Mixture, Opponent
from algatross.policies.teams import PolicyPool, PolicySpec, Teams


@dataclass(frozen=True)
class PolicySource:
    """An island or a policy that members come from, which says how their genomes are laid out."""

    name: str
    policy: PolicySpec
    layout: Mapping[str, Sequence[int]]
    """The shape of each named part of a genome, in order."""

    @property
    def size(self) -> int:
        """The number of genes."""
        return sum(map(math.prod, self.layout.values()))

    @property
    def has_critic(self) -> bool:
        """Whether a genome holds a critic beside its actor."""
        return self.policy.to_json()["parts"] == "both"

    def to_json(self) -> dict[str, Any]:
        """Return the JSON that a run folder holds."""
        layout = {name: list(shape) for name, shape in self.layout.items()}
        return {"name": self.name, **self.policy.to_json(), "layout": layout}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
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
    """N teams with their (N, objectives) scores, in the user's own units and signs."""

    slots: Sequence[Slot]
    sources: Sequence[PolicySource]
    objectives: Mapping[str, Objective]
    teams: Teams
    scores: NDArray[np.float64]
    constraints: Mapping[str, Constraint] = field(default_factory=dict)
    constraint_scores: NDArray[np.float64] | None = None
    """The (N, constraints) means of what the constraints measure, if there are any."""
    chances: Chances | None = None
    """If the teams stand for one mixture, the (N,) chance that an episode draws each."""
    against: Mapping[str, int] = field(default_factory=dict)
    """The mainlands against whose halls of fame it was scored, each with the epoch of that hall.
    It is empty if the opponents were the `eval_opponents`."""

    @property
    def policy_pool(self) -> PolicyPool:
        """The teams, ready to play."""
        types, agents = [s.type for s in self.slots], [s.agent for s in self.slots]
        return PolicyPool(self.teams, types, [source.policy for source in self.sources], agents)

    @property
    def population(self) -> PolicyPool | None:
        """The teams that each play every episode. A mixture has none, since it plays as one."""
        return self.policy_pool if self.chances is None else None

    def to_opponent(self, name: str) -> Opponent:
        """Return the teams as a pool, or as a mixture of this name if they have `chances`."""
        if self.chances is None:
            return self.policy_pool
        return Mixture.of_teams(self.policy_pool, self.chances, name)

    @property
    def signs(self) -> NDArray[np.int64]:
        """For each objective, 1 if it is maximised and otherwise -1."""
        return np.array([objective.sign for objective in self.objectives.values()])

    @property
    def all_scores(self) -> NDArray[np.float64]:
        """The scores on the objectives, followed by those on the constraints."""
        if self.constraint_scores is None:
            return self.scores
        return np.concatenate([self.scores, self.constraint_scores], 1)

    @property
    def counts(self) -> dict[str, NDArray[Any]]:
        """With `composition`, each team's number of members of each type. Otherwise it is empty."""
        if (present := self.teams.present) is None:
            return {}
        types = np.array([slot.type for slot in self.slots])
        return {kind: present[:, types == kind].sum(1) for kind in dict.fromkeys(types.tolist())}

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns of `front.csv`. An objective that is also a constraint has only one."""
        scores = dict(zip([*self.objectives, *self.constraints], self.all_scores.T, strict=True))
        return scores | {f"count/{kind}": counts for kind, counts in self.counts.items()}

    @property
    def violations(self) -> NDArray[np.float64]:
        """The (N, constraints) amounts by which teams miss their bounds, which are 0 if met."""
        means = self.all_scores[:, len(self.objectives) :]
        return measure_violations(means, stack_bounds(self.constraints))

    def describe_infeasibility(self) -> str | None:
        """Say by how much the first team misses its bounds, unless some team is feasible."""
        if not self.violations.any(1).all():
            return None
        missed = [
            f"'{name}' is {self.columns[name][0]:.6g}, which misses its bound by {amount:.3g}"
            for name, amount in zip(self.constraints, self.violations[0], strict=True)
            if amount
        ]
        return f"The nearest is team {self.teams.ids[0]}, whose {', and whose '.join(missed)}."

    def only(self, rows: Any) -> Self:
        """Return the front with these rows alone."""
        chances = None if self.chances is None else self.chances[rows]
        return replace(self, teams=self.teams[rows], chances=chances).scored(self.all_scores[rows])

    def keep_slots(self, slots: Sequence[int]) -> Self:
        """Return the front with only the members in these slots."""
        return replace(self, slots=[self.slots[s] for s in slots], teams=self.teams.members(slots))

    def drop_absent(self) -> Self:
        """Return the front without the slots that none of its teams fills."""
        present = self.teams.present
        return self if present is None else self.keep_slots(np.flatnonzero(present.any(0)).tolist())

    def scored(self, scores: NDArray[np.float64]) -> Self:
        """Return the front with other scores, given as `all_scores` gives them."""
        own, constrained = np.split(scores, [len(self.objectives)], 1)
        return replace(
            self, scores=own, constraint_scores=constrained if self.constraints else None
        )

    def to_record(self) -> Record:
        """Return the files of a mainland's folder."""
        state: dict[str, Any] = {
            "slots": [{**vars(slot), "members": list(slot.members)} for slot in self.slots],
            "objectives": {name: o.model_dump(mode="json") for name, o in self.objectives.items()},
            "homes": [source.to_json() for source in self.sources],
        }
        arrays = {**self.teams.to_arrays("front"), "front.scores": self.scores}
        if self.constraint_scores is not None:
            arrays["front.constraints"] = self.constraint_scores
            state["constraints"] = {
                k: x.model_dump(mode="json") for k, x in self.constraints.items()
            }
        if self.chances is not None:
            arrays["front.chances"] = self.chances
        columns = {"team": self.teams.ids, **self.columns}
        for name, epoch in self.against.items():
            columns[f"against/{name}/hall_of_fame_epoch"] = np.full(len(self.teams), epoch)
            state["against"] = dict(self.against)
        rows = [list(row) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]
        return Record(state, arrays, Table(list(columns), rows))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo `to_record`."""
        state = record.state
        return cls(
            [Slot(**slot) for slot in state["slots"]],
            [PolicySource.from_json(source) for source in state["homes"]],
            {name: Objective.model_validate(o) for name, o in state["objectives"].items()},
            Teams.from_arrays(record.arrays, "front"),
            record.arrays["front.scores"],
            {k: Constraint.model_validate(x) for k, x in state.get("constraints", {}).items()},
            record.arrays.get("front.constraints"),
            record.arrays.get("front.chances"),
            state.get("against", {}),
        )


def stack_bounds(constraints: Mapping[str, Constraint]) -> NDArray[np.float64]:
    """Return the (2, constraints) least and greatest means allowed, which may be infinite."""
    lower = [-np.inf if each.min is None else each.min for each in constraints.values()]
    upper = [np.inf if each.max is None else each.max for each in constraints.values()]
    return np.array([lower, upper], np.float64)
