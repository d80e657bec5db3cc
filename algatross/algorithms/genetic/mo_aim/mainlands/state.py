"""One mainland's state between epochs, as plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from algatross.algorithms.genetic.component import State, split_state
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.genetic.mo_aim.slots import merge_states
from algatross.core.errors import RunError
from algatross.core.snapshot import Record
from algatross.evaluation.fixed_scores import FixedScores
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.policies.teams import Teams
from algatross.runs.fronts import LEAGUE

_PROGRESS = f"{LEAGUE}.progress"


@dataclass(frozen=True)
class Population:
    """A mainland's teams between one epoch and the next."""

    elites: Teams
    """The teams that stay, of which there is at least one. Other units play with or against them,
    and their members go back to the islands."""
    offspring: Teams
    """The teams that have not been scored yet. Migrants replace the last of them."""
    n_migrants: int = 0
    """How many of the last teams have just come from the islands."""

    @property
    def teams(self) -> Teams:
        """The elites, followed by the offspring."""
        return self.elites + self.offspring


@dataclass(frozen=True)
class MainlandState:
    """All that a mainland carries from one epoch to the next. Before epoch 0 it is empty."""

    population: Population | None = None
    next_id: int = 0
    position: int = 0
    """The position of the mainland's stream of seeds."""
    archive: ParetoArchive | None = None
    search_state: State | None = None
    """What the UDA, the UDP, selection, variation and the scalariser have saved."""
    migration_state: State | None = None
    """What the topology and the migration rule have saved."""
    island_share: float | None = None
    """The share of the next epoch that its algorithm wants the islands to have, if it says."""
    progress: FixedScores | None = None
    """The front's scores against the `eval_opponents`, if it is kept against others."""

    def to_record(self, plan: MainlandPlan) -> Record:
        """Return the files of the mainland's folder."""
        assert self.archive is not None
        assert self.population is not None
        front, population = self.archive.to_record(), self.population
        own: dict[str, Any] = {"elites": len(population.elites), "position": self.position}
        if plan.islands or plan.is_in_league:
            own |= {"next_id": self.next_id, "migrants": population.n_migrants}
        if self.island_share is not None:
            own["island_share"] = self.island_share
        own |= self.progress.to_arrays(_PROGRESS) if self.progress else {}
        own |= {**front.state, **front.arrays, **population.teams.to_arrays("teams")}
        entries = merge_states(plan.name, own, self.search_state or {}, self.migration_state or {})
        return Record(*split_state(entries), front.table)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo `to_record`."""
        state, archive = record.state, ParetoArchive.from_record(record)
        teams, elites = Teams.from_arrays(record.arrays, "teams"), state["elites"]
        population = Population(teams[:elites], teams[elites:], state.get("migrants", 0))
        own = ("teams.", "front.", "reserve.", f"{LEAGUE}.")
        saved = {**state, **{k: x for k, x in record.arrays.items() if not k.startswith(own)}}
        next_id = state.get("next_id") or find_next_id(population, archive)
        share = saved.pop("island_share", None)
        progress = FixedScores.from_arrays(record.arrays, _PROGRESS)
        return cls(population, next_id, state["position"], archive, saved, saved, share, progress)


def find_next_id(population: Population, archive: ParetoArchive) -> int:
    """Return the id after the highest one in use. A mainland with no islands saves no counter."""
    parts = (population.elites, population.offspring, archive.kept.teams)
    return 1 + int(np.concatenate([teams.ids for teams in parts]).max())


def check_teams(plan: MainlandPlan, teams: object, origin: Callable[..., Any] | str) -> Teams:
    """Return teams that a component has made, or raise RunError if they do not fit.

    A make-up that is outside the mainland's `composition` is brought within it.
    """
    if plan.islands:
        allowed = [plan.source_islands[slot.type] for slot in plan.slots]
        width = max(len(plan.islands[i].initial_genome) for each in allowed for i in each)
    else:
        allowed = [[number] for number in range(len(plan.policies))]
        width = max(source.size for source in plan.sources)
    if not isinstance(teams, Teams):
        problem = f"a {type(teams).__name__} in place of algatross.Teams"
    elif (np.shape(teams.genomes), np.shape(teams.source_ids)) != (
        (len(teams), len(allowed), width),
        (len(teams), len(allowed)),
    ):
        problem = (
            f"{len(teams)} ids with genomes of shape {np.shape(teams.genomes)} and source ids of "
            f"shape {np.shape(teams.source_ids)}, where a team is {len(allowed)} genomes of {width}"
        )
    elif not all(
        {*ids.tolist()} <= {*x} for ids, x in zip(teams.source_ids.T, allowed, strict=True)
    ):
        problem = f"a member in a slot of another type. The slots take the source ids {allowed}"
    elif teams.present is not None and np.shape(teams.present) != (len(teams), len(plan.slots)):
        problem = f"`present` flags of shape {np.shape(teams.present)} for {len(plan.slots)} agents"
    elif not np.isfinite(teams.genomes).all():
        problem = "weights that are not finite"
    else:
        ids, source_ids = (np.asarray(each, np.int64) for each in (teams.ids, teams.source_ids))
        present = None
        if plan.composition:
            given = np.ones((len(ids), len(plan.slots))) if teams.present is None else teams.present
            present = plan.composition.repair_flags(np.asarray(given, bool))
        return Teams(ids, source_ids, np.asarray(teams.genomes, np.float32), present)
    name = origin if isinstance(origin, str) else origin.__qualname__
    raise RunError(f"On '{plan.name}', {name} has given {problem}.")
