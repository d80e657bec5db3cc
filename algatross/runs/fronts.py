"""A saved front: what every algorithm writes, and all that inference reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Objective, Selector
from algatross.errors import FIXED_ON_RESUME, ConfigError, InputError, Key, unknown
from algatross.policies.teams import Bench, PolicySpec, Teams
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.snapshot import Record, Table

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Home:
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

    def check_same(self, new: "Home", own_settings: Collection[str], unit: Key) -> None:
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
    homes: Sequence[Home]
    objectives: Mapping[str, Objective]
    teams: Teams
    scores: NDArray[np.float64]

    @property
    def bench(self) -> Bench:
        types, agents = [s.type for s in self.slots], [s.agent for s in self.slots]
        return Bench(self.teams, types, [home.policy for home in self.homes], agents)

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
            "homes": [home.to_json() for home in self.homes],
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
            [Home.from_json(home) for home in state["homes"]],
            {name: Objective.model_validate(o) for name, o in state["objectives"].items()},
            Teams.from_arrays(record.arrays, "front"),
            record.arrays["front.scores"],
        )


def mainland_name(checkpoint: Checkpoint, wanted: str | None) -> str:
    names = checkpoint.units["mainlands"]
    if wanted is None and len(names) > 1:
        raise InputError(f"The run has several mainlands. Name one of: {', '.join(names)}.")
    if wanted is not None and wanted not in names:
        raise InputError(unknown("mainland", wanted, names))
    return wanted or names[0]


def read_front(checkpoint: Checkpoint, mainland: str | None) -> Front:
    return Front.from_record(checkpoint.record("mainlands", mainland_name(checkpoint, mainland)))


def read_island(checkpoint: Checkpoint, name: str) -> Front:
    """Its members, fittest first, each as a team of one with no scores."""
    if name not in checkpoint.units["islands"]:
        raise InputError(unknown("island", name, checkpoint.units["islands"]))
    record = checkpoint.record("islands", name)
    genomes = record.arrays["members.genomes"]
    ids = record.arrays.get("members.ids", np.arange(len(genomes)))
    teams = Teams(ids, np.zeros((len(ids), 1), np.int64), genomes[:, None])
    slot, home = Slot(name, record.state["type"]), Home.from_json(record.state["home"])
    return Front([slot], [home], {}, teams, np.zeros((len(ids), 0)))


def chosen_fronts(checkpoint: Checkpoint, selector: Selector) -> dict[str, Front]:
    """Every team that the selector leaves: all of all mainlands, or one if it has a preference."""
    narrowed = (selector.mainland, selector.team, selector.where, selector.preference)
    names = checkpoint.units["mainlands"]
    if any(each is not None for each in narrowed):
        names = [mainland_name(checkpoint, selector.mainland)]
    fronts = {name: read_front(checkpoint, name) for name in names}
    return {
        name: select(front, selector)
        if selector.preference
        else front.only(within(front, selector))
        for name, front in fronts.items()
    }


def within(front: Front, selector: Selector, among: Mask | None = None) -> Mask:
    """Which teams, of those in `among`, pass the selector's `team` and `where`."""
    names = list(front.objectives)
    for name in [*(selector.where or ()), *(selector.preference or ())]:
        if name not in names:
            raise InputError(unknown("objective", name, names))
    ids = front.teams.ids.astype(str)
    among = np.ones(len(ids), bool) if among is None else among
    kept = among & [selector.team in (None, each) for each in ids]
    if not kept.any():
        listed = ", ".join(ids[among])
        raise InputError(f"This front has no team {selector.team}. Its teams: {listed}.")
    for name, bounds in (selector.where or {}).items():
        column = front.scores[:, names.index(name)]
        before = column[kept]
        kept &= column >= (-np.inf if bounds.min is None else bounds.min)
        kept &= column <= (np.inf if bounds.max is None else bounds.max)
        if not kept.any():
            raise InputError(
                f"No team is within the bounds on '{name}': it runs from {before.min():.6g} to "
                f"{before.max():.6g}. Widen them."
            )
    return kept


def select(front: Front, selector: Selector, among: Mask | None = None) -> Front:
    """The one team nearest the best corner, by weighted Chebyshev distance."""
    rows = np.flatnonzero(within(front, selector, among))
    preference = (
        dict.fromkeys(front.objectives, 1.0) if selector.preference is None else selector.preference
    )
    weights = np.array([preference.get(name, 0.0) for name in front.objectives])
    if not weights.any():
        raise InputError("A preference needs a weight above 0 for at least one objective.")
    gains = front.scores * front.signs
    span = np.ptp(gains, axis=0)
    shortfall = ((gains.max(0) - gains) / np.where(span > 0, span, 1))[rows]
    weighted = shortfall * weights
    order = np.lexsort((shortfall.sum(1), weighted.sum(1), weighted.max(1)))
    return front.only(rows[order[:1]])
