"""NSGA-II (Deb et al. 2002) on the weights of teams."""

from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population


class NSGA2(MainlandAlgorithm):
    """Scores every team, keeps the elites, and replaces the rest by their children."""

    def evolve(self, mainland: Mainland, population: Population) -> Population:
        for _ in range(mainland.iterations):
            teams = population.teams
            population = mainland.next_generation(teams, mainland.evaluate(teams))
        return population
