"""A selection rule: SPEA2 (Zitzler, Laumanns and Thiele 2001), in place of NSGA-II's.

algatross train examples/search/spea2.yml
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

import algatross


class SPEA2(algatross.Selection):
    """Ranks a team by the strength of those that dominate it, and then by how crowded it is.

    Args:
        k: Crowding is measured by the distance to the k-th nearest team. The default is the square
            root of the number of teams, as in the paper.
    """

    def __init__(self, k: Annotated[int, Field(ge=1)] | None = None) -> None:
        self.k = k

    def rank(self, scores: np.ndarray, n_elites: int, rng: np.random.Generator) -> np.ndarray:
        # dominates[i, j] says whether team i dominates team j.
        dominates = (scores[:, None] >= scores).all(2) & (scores[:, None] > scores).any(2)
        raw_fitness = dominates.sum(1) @ dominates

        scaled = scores / np.maximum(np.ptp(scores, axis=0), 1e-12)
        distances = cdist(scaled, scaled)
        k = min(self.k or int(np.sqrt(len(scores))), len(scores) - 1)
        density = 1 / (np.sort(distances, axis=1)[:, k] + 2)
        order = np.argsort(raw_fitness + density, kind="stable")

        # If too many teams are non-dominated, drop the one nearest to the others, one at a time.
        kept, dropped = [row for row in order if raw_fitness[row] == 0], []
        while len(kept) > n_elites:
            nearest_first = np.sort(distances[np.ix_(kept, kept)], axis=1)
            dropped.insert(0, kept.pop(np.lexsort(nearest_first.T[::-1])[0]))
        return np.array([*kept, *dropped, *order[len(kept) + len(dropped) :]])
