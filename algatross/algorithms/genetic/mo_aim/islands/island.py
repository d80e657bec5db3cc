"""The user-defined island (UDI): an algorithm and a problem, which together can `evolve`."""

from typing import Any

from algatross.algorithms.genetic.mo_aim.islands.algorithm import NSGA2, QualityDiversityPPO
from algatross.algorithms.genetic.mo_aim.islands.problem import IslandProblem, MainlandProblem
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import Opponent


class Island:
    """An island or a mainland. It keeps nothing from one epoch to the next."""

    def __init__(self, plan: ArchipelagoPlan, name: str, worlds: VecEnvCache) -> None:
        self.unit = unit = plan.units[name]
        self._external_teams = {
            label: front.policy_pool for label, front in plan.external_teams.items()
        }
        self.algorithm: Any
        self.problem: IslandProblem | MainlandProblem
        if isinstance(unit, IslandPlan):
            self.algorithm, self.problem = (
                QualityDiversityPPO(unit),
                IslandProblem(plan, unit, worlds),
            )
        else:
            self.algorithm, self.problem = NSGA2(plan, unit), MainlandProblem(plan, unit, worlds)

    def evolve(self, population: PopulationServer, iterations: int) -> None:
        opponents = self.unit.opponents
        labels = sorted({each.label for each in opponents.values() if each.evolves})
        policy_pools = self._external_teams | population.published(labels)
        others: dict[int, Opponent] = {
            a: each.policy or policy_pools.get(each.label, "random")
            for a, each in opponents.items()
        }
        outcome = self.algorithm.evolve(population, self.problem, others, iterations)
        population.report(self.unit.name, outcome)
