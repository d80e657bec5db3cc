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
from algatross.core.seeding import SeedStream
from algatross.core.snapshot import EpochReport, Record, Snapshot, Table
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.evaluation.rollout_spec import Opponent, RolloutSpec
from algatross.evaluation.task import EvalResult, EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.teams import Teams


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

    def __init__(self, plan: SearchPlan, mainland: Lineup, worlds: VecEnvCache) -> None:
        self.config, self.mainland, self.worlds = plan.config, mainland, worlds
        self._judge = mainland.judge(plan, worlds)
        self._runner = SeedStream(plan.config.seed, mainland.name)
        self._others: Mapping[int, Opponent] = {}
        self.env_steps = 0
        """Taken in the present epoch."""
        self.metrics: dict[str, float] = {}

    @abstractmethod
    def found(self) -> Population:
        """Epoch 0."""

    @abstractmethod
    def improve(self, population: Population, last: Snapshot) -> Population:
        """The epoch after `last`."""

    def evolve(self, last: Snapshot | None, others: Mapping[int, Opponent]) -> Record:
        record = last.mainlands[self.mainland.name] if last else None
        self._runner.position = record.state["position"] if record else 0
        self._others, self.env_steps, self.metrics = others, 0, {}
        population = self.improve(_population(record), last) if last and record else self.found()
        offered = self.mainland.fielded(population.teams[: population.elites])
        pareto_archive, steps = self._judge.add(
            ParetoArchive.from_record(record) if record else None, offered
        )
        self.env_steps += steps
        self.metrics = pareto_archive.metrics() | self.metrics
        record = pareto_archive.to_record()
        own = {f"search.{name}": array for name, array in population.arrays.items()}
        return replace(
            record,
            state={**record.state, "elites": population.elites, "position": self._runner.position},
            arrays={**record.arrays, **population.teams.to_arrays("teams"), **own},
        )

    def next_seed(self) -> int:
        """The next key of the mainland's tape."""
        return self._runner.next_seed()

    def match(self, episodes: int, key: int) -> RolloutSpec:
        """Against the opponents of this epoch's start."""
        return RolloutSpec(self.mainland.seats, self._others, episodes, key)

    def score(
        self, match: RolloutSpec, teams: Teams | None, objective_specs: Sequence[ObjectiveSpec]
    ) -> EvalResult:
        """Of `teams`, or else of random play. The steps count."""
        pool = None if teams is None else self.mainland.fielded(teams).policy_pool
        scores = EvalTask(match, objective_specs, pool).run(self.worlds)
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
    def _worlds(self) -> VecEnvCache:
        self.plan.worker_context.apply()
        return VecEnvCache(
            open_environment(self.plan.config.env, self.plan.config.plugins), self.device
        )

    def restore(self, snapshot: Snapshot | None) -> None:
        self._searches = [self.plan.search(each, self._worlds) for each in self.plan.mainlands]
        self._last = snapshot

    def evolve(self) -> EpochReport:
        last, records = self._last, {}
        metrics: dict[str, float] = {}
        policy_pools = {
            label: front.policy_pool for label, front in self.plan.external_teams.items()
        }
        for mainland in self.plan.mainlands if last else ():
            assert last is not None
            population = _population(last.mainlands[mainland.name])
            elites = mainland.fielded(population.teams[: population.elites])
            policy_pools[Reference(mainland=mainland.name).label] = elites.policy_pool
        for search in self._searches:
            name, opponents = search.mainland.name, search.mainland.opponents
            others: dict[int, Opponent] = {
                a: each.policy or policy_pools.get(each.label, "random")
                for a, each in opponents.items()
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
