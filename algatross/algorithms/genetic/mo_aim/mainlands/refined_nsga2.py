"""The default algorithm of a mainland in MO-AIM."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np

from algatross.algorithms.genetic.component import State
from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.island_share import Gains
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.improver import (
    FrontImprover,
    count_refined_teams,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.proposals import (
    OPERATORS,
    ProposalShares,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.team import ConditionedTeam
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.on_policy.batches import check_minibatches
from algatross.algorithms.memory import Need, UnitMemory
from algatross.config.schema import Config
from algatross.core.errors import ConfigError
from algatross.pareto.subsets import measure_gain
from algatross.policies.teams import Teams

_SELECTION_SHARE = 0.05
"""With `epoch_steps`, selection and its offers to the front take this share of the steps."""
_LATE = 0.8
_DENSE = 0.25
"""Objectives that each pay in more than this share of the steps are dense."""
_PREFIX, _ORIGIN = "conditioned.", "origin"


class RefinedNSGA2(MainlandAlgorithm):
    """Runs NSGA-II, and improves the kept front with a team that is trained for all preferences."""

    islands = "needed"
    unsaved = ("team", "shares", "selection_credit", "selection_cost", "conditions", "gains")

    def __init__(self) -> None:
        self.team: ConditionedTeam | None = None
        self.shares, self.selection_credit = ProposalShares(), 0.0
        self.selection_cost, self.gains = 0, Gains()
        self.conditions = 0
        """The hash of the objectives and the task that `team` has been trained for."""

    def evolve(self, mainland: Mainland, population: Population) -> Population:
        front = mainland.front
        steps: dict[str, int] = {}

        def count_steps(stage: str) -> None:
            steps[f"steps/{stage}"] = mainland.env_steps - sum(steps.values())

        origins: dict[int, str] = {}
        before = front.feasible_scores
        self.selection_credit += self._grant_selection(mainland)
        if self._is_selection_due(mainland):
            population, origins = self._select(mainland, population)
            self.selection_credit = min(self.selection_credit - mainland.env_steps, 0)
            self.selection_cost = mainland.env_steps
        count_steps("selection")
        if self.conditions != mainland.plan.config_hash:
            self.team, self.conditions = None, mainland.plan.config_hash
        if mainland.epoch:
            selected = front.feasible_scores
            if mainland.config.refinement.restart and {*front.ids.tolist()} <= origins.keys():
                self.team = None
            improver = FrontImprover(mainland, self.team, self.shares)
            improver.train()
            count_steps("refinement")
            improver.propose()
            count_steps("proposals")
            self.team, origins = improver.team, origins | improver.origins
            population = self._add_newcomers(mainland, population, improver.refined)
            self.gains.record(
                measure_gain(before, selected, front.reference_point),
                measure_gain(selected, front.feasible_scores, front.reference_point),
                bool(mainland.config.shaping) or mainland.metrics.get("paid_steps", 0) > _DENSE,
            )
        if _moves_steps(mainland.plan):
            mainland.island_share = mainland.metrics["island_share"] = self.gains.island_share
        kept = Counter(map(origins.get, front.teams.ids.tolist()))
        mainland.metrics |= {f"kept/{x}": kept[x] for x in ("migrants", "children", *OPERATORS)}
        mainland.metrics |= {"steps/refinement": 0, "steps/proposals": 0} | steps
        return population

    def _grant_selection(self, mainland: Mainland) -> float:
        """Return the steps that this epoch adds to selection's credit."""
        run, least = mainland.plan.run_config, _SELECTION_SHARE * (mainland.allowance or 0)
        if not (run.epoch_steps and mainland.epoch and _moves_steps(mainland.plan)):
            return least
        return max(self.gains.selection_share * run.epoch_steps / len(run.mainlands), least)

    def _is_selection_due(self, mainland: Mainland) -> bool:
        if mainland.allowance is None or not mainland.front.is_scored:
            return True
        # Near the end of a budget, no later epoch could make up for one that runs over.
        fits = mainland.progress < _LATE or self.selection_cost < mainland.allowance / 2
        return self.selection_credit > 0 and fits

    def _select(
        self, mainland: Mainland, population: Population
    ) -> tuple[Population, dict[int, str]]:
        """Breed, offer the new elites to the front, and say which are migrants or children."""
        teams, inherited = population.teams, mainland.plan.inherited
        migrants, is_first = teams.ids[len(teams) - population.n_migrants :], not mainland.epoch
        known = [] if is_first else [*population.elites.ids, *mainland.front.ids]
        for _ in range(mainland.iterations):
            scores = mainland.evaluate(population.teams)
            population = mainland.next_generation(population.teams, scores)
        if mainland.front.is_scored and mainland.is_tied(scores):
            return population, {}
        new = population.elites[~np.isin(population.elites.ids, known)]
        if is_first and inherited:  # A warm start offers all of its teams, and not only the elites.
            new, migrants = inherited + new[~np.isin(new.ids, inherited.ids)], teams.ids
        mainland.front.add(new)
        return population, {
            x: "migrants" if x in migrants else "children" for x in new.ids.tolist()
        }

    def _add_newcomers(
        self, mainland: Mainland, population: Population, teams: Teams | None
    ) -> Population:
        """Put some refined teams among the offspring, whether or not the front has kept them."""
        if teams is None:
            return population
        offspring, rows = population.offspring, mainland.next_rng().permutation(len(teams))
        new = teams[rows[: min(len(population.elites), len(offspring))]]
        return Population(population.elites, new + offspring[: len(offspring) - len(new)])

    def state(self) -> dict[str, Any]:
        own = {
            name: getattr(self, name)
            for name in ("selection_credit", "selection_cost", "conditions")
        }
        state: dict[str, Any] = {"refinement": own | asdict(self.shares)}
        state["gains"] = asdict(self.gains)
        if self.team:
            arrays = {**self.team.arrays, **self.team.origin.to_arrays(_ORIGIN)}
            state |= {_PREFIX + name: array for name, array in arrays.items()}
        return super().state() | state

    def load_state(self, state: State) -> None:
        """The first release saved no conditioned team, so one is started from its front."""
        super().load_state(state)
        if saved := deepcopy(state.get("refinement")):
            self.selection_credit = saved.pop("selection_credit")
            self.selection_cost = saved.pop("selection_cost")
            self.conditions, self.shares = saved.pop("conditions"), ProposalShares(**saved)
        self.gains = Gains(**state.get("gains", {}))
        arrays = {k.removeprefix(_PREFIX): x for k, x in state.items() if k.startswith(_PREFIX)}
        own = {name: array for name, array in arrays.items() if not name.startswith(_ORIGIN)}
        self.team = ConditionedTeam(Teams.from_arrays(arrays, _ORIGIN), own) if own else None

    def check(self, plan: MainlandPlan) -> None:
        learner = plan.config.learner
        try:
            if count := count_refined_teams(plan):
                check_minibatches(learner, count * learner.num_envs * learner.rollout_steps)
        except ConfigError as error:
            raise ConfigError(str(error), plan.locate(*error.key)) from error

    def list_settings(self, plan: MainlandPlan) -> set[str]:
        if count_refined_teams(plan):
            return {*self.settings, "refinement", "scalariser", "learner", "policy.share"}
        return {*self.settings, "refinement.teams", "refinement.blends"}

    @classmethod
    def estimate_memory(cls, unit: UnitMemory, config: Config) -> Iterator[Need]:
        yield from super().estimate_memory(unit, config)
        refinement = unit.settings.refinement
        if refinement.teams != 0:
            yield from unit.estimate_training(refinement.teams or 1, "refinement.teams")
        yield unit.estimate_genomes("blends", refinement.blends, "refinement.blends")


def _moves_steps(plan: MainlandPlan) -> bool:
    """Return whether the islands' share follows their gains."""
    run = plan.run_config
    return bool(run.epoch_steps and not run.island_share and count_refined_teams(plan))
