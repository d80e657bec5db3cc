"""NSGA-II (Deb et al. 2002) on the weights of teams."""

from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population


class NSGA2(MainlandAlgorithm):
    """Scores every team, keeps the elites, and replaces the rest by their children."""

    def evolve(self, mainland: Mainland, population: Population) -> Population:
        if not mainland.epoch and mainland.plan.inherited:
            mainland.front.add(mainland.plan.inherited)  # A warm start loses none of its teams.
            mainland.front.was_offered = False
        # The new elites are offered to the front last, at about the cost of one more generation.
        cost, generations = 0, 0
        while generations < 1 or (
            generations < mainland.iterations
            if mainland.allowance is None
            else mainland.env_steps + 1.5 * cost <= mainland.allowance
        ):
            teams, before = population.teams, mainland.env_steps
            population = mainland.next_generation(teams, mainland.evaluate(teams))
            cost, generations = max(mainland.env_steps - before, 1), generations + 1
        return population
