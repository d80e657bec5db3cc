"""A mainland algorithm: MOEA/D (Zhang and Li 2007), which decomposes the front by weight vectors.

algatross train examples/search/moead.yml
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist
from scipy.stats import qmc

import algatross


class MOEAD(algatross.MainlandAlgorithm):
    """Keeps one team for each weight vector, and breeds it with those of neighbouring vectors.

    Args:
        neighbours: The size of each vector's neighbourhood, in which it mates and competes.
        replacements: The most teams that one child may replace.
    """

    settings = ("n_teams", "mainland_iterations", "selection.episodes", "variation")

    def __init__(
        self,
        neighbours: Annotated[int, Field(ge=2)] = 4,
        replacements: Annotated[int, Field(ge=1)] = 2,
    ) -> None:
        self.neighbours, self.replacements = neighbours, replacements
        self.ideal = -np.inf  # The best score so far on each objective. It is saved with the run.

    def evolve(
        self, mainland: algatross.Mainland, population: algatross.Population
    ) -> algatross.Population:
        count, rng = mainland.config.n_teams, mainland.next_rng()
        cuts = np.sort(qmc.Halton(mainland.n_objectives - 1, scramble=False).random(count))
        weights = np.diff(cuts, prepend=0, append=1) + 1e-3  # They spread evenly over the simplex.
        near = np.argsort(cdist(weights, weights), kind="stable")[:, : self.neighbours]

        teams = population.teams  # The first `count` belong to the vectors, and the rest are new.
        for _ in range(mainland.iterations):
            scores = mainland.evaluate(teams)
            self.ideal = np.maximum(self.ideal, scores.max(0))
            shortfall = (self.ideal - scores) / np.maximum(self.ideal - scores.min(0), 1e-12)
            costs = (weights[:, None] * shortfall).max(2)  # Chebyshev, by vector and team.

            best = np.arange(count) % len(teams)
            for child in rng.permutation(np.arange(count, len(teams))):
                vectors = rng.permutation(near[child % count])
                beaten = vectors[costs[vectors, child] < costs[vectors, best[vectors]]]
                best[beaten[: self.replacements]] = child
            elites = teams[best]
            parents, mates = rng.permuted(near, axis=1)[:, :2].T
            teams = elites + mainland.breed(elites[parents], elites[mates], rng)
        return algatross.Population(teams[:count], teams[count:])
