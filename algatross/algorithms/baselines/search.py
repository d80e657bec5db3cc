"""Plays the epochs of a baseline whose mainlands have no islands."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray

from algatross.algorithms.baselines.search_plan import Lineup, SearchPlan
from algatross.config.goals import Reference
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import TapeMachineRunner, Worlds
from algatross.evaluation.ledger import Ledger
from algatross.evaluation.matches import Match, Side
from algatross.evaluation.objectives import TeamScores, score_teams
from algatross.evaluation.rules import Measure
from algatross.policies.teams import Teams
from algatross.runs.snapshot import EpochReport, Record, Snapshot, Table


@dataclass(frozen=True)
class Population:
    """One mainland's search, between epochs."""

    teams: Teams
    """With one genome for each policy."""
    elites: int
    """So many of the first teams are offered to the front, and play against other mainlands."""
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Whatever else the search carries on with."""


class Search(ABC):
    """Improves one mainland's teams. It keeps nothing from one epoch to the next."""

    def __init__(self, plan: SearchPlan, mainland: Lineup, worlds: Worlds) -> None:
        self.config, self.mainland, self.worlds = plan.config, mainland, worlds
        self._judge = mainland.judge(plan, worlds)
        self._runner = TapeMachineRunner(worlds, plan.config.seed, mainland.name)
        self._others: Mapping[int, Side] = {}
        self.env_steps = 0
        """Taken in the present epoch."""
        self.metrics: dict[str, float] = {}

    @abstractmethod
    def found(self) -> Population:
        """Epoch 0."""

    @abstractmethod
    def improve(self, population: Population, last: Snapshot) -> Population:
        """The epoch after `last`."""

    def evolve(self, last: Snapshot | None, others: Mapping[int, Side]) -> Record:
        record = last.mainlands[self.mainland.name] if last else None
        self._runner.position = record.state["position"] if record else 0
        self._others, self.env_steps, self.metrics = others, 0, {}
        population = self.improve(_population(record), last) if last and record else self.found()
        offered = self.mainland.fielded(population.teams[: population.elites])
        ledger, steps = self._judge.offer(Ledger.from_record(record) if record else None, offered)
        self.env_steps += steps
        self.metrics = ledger.metrics() | self.metrics
        record = ledger.to_record()
        own = {f"search.{name}": array for name, array in population.arrays.items()}
        return replace(
            record,
            state={**record.state, "elites": population.elites, "position": self._runner.position},
            arrays={**record.arrays, **population.teams.to_arrays("teams"), **own},
        )

    def advance(self) -> int:
        """The next key of the mainland's tape."""
        return self._runner.advance()

    def match(self, episodes: int, key: int) -> Match:
        """Against the opponents of this epoch's start."""
        return Match(self.worlds, self.mainland.seats, self._others, episodes, key)

    def score(self, match: Match, teams: Teams | None, measures: Sequence[Measure]) -> TeamScores:
        """Of `teams`, or else of random play. The steps count."""
        if teams is None:
            scores = score_teams(match.at_random(), None, measures)
        else:
            scores = score_teams(match, self.mainland.fielded(teams).bench, measures)
        self.env_steps += scores.env_steps
        return scores


def _population(record: Record) -> Population:
    arrays = record.arrays
    own = {n.removeprefix("search."): x for n, x in arrays.items() if n.startswith("search.")}
    return Population(Teams.from_arrays(arrays, "teams"), record.state["elites"], own)


class SearchServer:
    """Evolves the mainlands in turn, as a Ray actor or inline. Its state is the last snapshot."""

    def __init__(self, plan: SearchPlan, device: str) -> None:
        self.plan, self.device = plan, torch.device(device)
        self._last: Snapshot | None = None
        self._searches: list[Search] = []

    @cached_property
    def _worlds(self) -> Worlds:
        self.plan.surroundings.adopt()
        return Worlds(open_environment(self.plan.config.env, self.plan.config.plugins), self.device)

    def restore(self, snapshot: Snapshot | None) -> None:
        self._searches = [self.plan.search(each, self._worlds) for each in self.plan.mainlands]
        self._last = snapshot

    def evolve(self) -> EpochReport:
        last, records = self._last, {}
        metrics: dict[str, float] = {}
        benches = {label: front.bench for label, front in self.plan.guests.items()}
        for mainland in self.plan.mainlands if last else ():
            assert last is not None
            population = _population(last.mainlands[mainland.name])
            elites = mainland.fielded(population.teams[: population.elites])
            benches[Reference(mainland=mainland.name).label] = elites.bench
        for search in self._searches:
            name, opponents = search.mainland.name, search.mainland.opponents
            others: dict[int, Side] = {
                a: each.policy or benches.get(each.label, "random") for a, each in opponents.items()
            }
            records[name] = search.evolve(last, others)
            metrics |= {f"{name}/{metric}": x for metric, x in search.metrics.items()}
        epoch, steps = (last.epoch + 1, last.env_steps) if last else (0, 0)
        steps += sum(search.env_steps for search in self._searches)
        self._last = Snapshot(epoch, steps, {}, records, Table(["mainland", "island"], []))
        return EpochReport(self._last, metrics)

    def close(self) -> None:
        if "_worlds" in vars(self):
            self._worlds.close()
