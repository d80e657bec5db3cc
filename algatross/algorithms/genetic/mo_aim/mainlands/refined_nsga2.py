"""The default algorithm of a mainland in MO-AIM."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from algatross.algorithms.genetic.component import State
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.nsga2 import NSGA2
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.improver import (
    FrontImprover,
    count_refined_teams,
    list_islands_without_critics,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scheduler import RefinementScheduler
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.on_policy.batches import check_minibatches
from algatross.algorithms.memory import Need, UnitMemory
from algatross.config.schema import Config
from algatross.core.errors import ConfigError


class RefinedNSGA2(NSGA2):
    """Runs NSGA-II, and also trains some teams of the kept front with PPO and blends others.

    In each epoch the refined teams join the population first. After selection, the front is offered
    those teams and the new elites, and then blends of its own teams.
    """

    islands = "needed"
    unsaved = ("scheduler", "low_noise")
    scheduler: RefinementScheduler | None = None
    low_noise = False

    def evolve(self, mainland: Mainland, population: Population) -> Population:
        improver = FrontImprover(mainland, self.scheduler, self.low_noise)
        is_first, inherited = mainland.front.archive is None, mainland.plan.inherited
        steps: dict[str, float] = {}

        def count_steps(stage: str) -> None:
            steps[f"steps/{stage}"] = mainland.env_steps - sum(steps.values())

        refined = improver.refine() or population.elites[:0]
        count_steps("refinement")
        result = super().evolve(
            mainland, Population(population.elites, population.offspring + refined)
        )
        count_steps("selection")

        offered_before = population.elites.ids[: 0 if is_first else None]
        new = result.elites[~np.isin(result.elites.ids, [*offered_before, *refined.ids])]
        ids = np.concatenate([population.elites.ids, population.offspring.ids])
        migrants = ids[len(ids) - population.n_migrants :]
        if is_first and inherited:  # A warm start offers all of its teams, and not only the elites.
            new, migrants = inherited + new[~np.isin(new.ids, inherited.ids)], ids
        operators = np.where(np.isin(new.ids, migrants), "migrants", "children").tolist()
        improver.offer(refined + new, ["refined"] * len(refined) + operators)
        count_steps("front")
        improver.blend()
        count_steps("blends")

        mainland.metrics |= improver.count_kept() | steps
        self.scheduler, self.low_noise = improver.update_scheduler(), improver.low_noise
        return result

    def state(self) -> dict[str, Any]:
        scheduler = self.scheduler.to_arrays() if self.scheduler else {}
        return super().state() | {"steady": self.low_noise} | scheduler

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.scheduler, self.low_noise = RefinementScheduler.from_arrays(state), state["steady"]

    def check(self, plan: MainlandPlan) -> None:
        learner = plan.config.learner
        if plan.config.refinement.teams and (lacking := list_islands_without_critics(plan)):
            raise ConfigError(
                f"refinement needs each member's own critic, and those of '{lacking[0]}' have "
                "none. Train that island with ippo, or set this to 0.",
                plan.locate("refinement", "teams"),
            )
        try:
            if count_refined_teams(plan):
                check_minibatches(learner, learner.num_envs * learner.rollout_steps)
        except ConfigError as error:
            raise ConfigError(str(error), plan.locate(*error.key)) from error

    def list_settings(self, plan: MainlandPlan) -> set[str]:
        if count_refined_teams(plan):
            return {*self.settings, "refinement", "scalariser", "learner"}
        return {*self.settings, "refinement.teams", "refinement.blends"}

    @classmethod
    def estimate_memory(cls, unit: UnitMemory, config: Config) -> Iterator[Need]:
        yield from super().estimate_memory(unit, config)
        refinement = unit.settings.refinement
        if refinement.teams != 0:
            yield from unit.estimate_training(refinement.teams or 1, "refinement.teams")
        yield unit.estimate_genomes("blends", refinement.blends, "refinement.blends")
