"""Sorts rows by reference directions, as NSGA-III does (Deb and Jain 2014).

Crowding distance stops telling rows apart beyond three objectives. Here each row belongs to the
nearest of some evenly spread directions, and the directions take turns.
"""

import numpy as np

from algatross.pareto.dominance import Indices, SignedScores, front_ranks, objective_ranges
from algatross.pareto.weights import uniform_weights


def sort_by_directions(scores: SignedScores, count: int, rng: np.random.Generator) -> Indices:
    """Return the row indices by Pareto rank, and within a rank by turns of `count` directions.

    The next turn goes to the direction that has had fewest rows so far, which takes its nearest
    row. Directions run from the best value of every objective, in units of the objectives' ranges.

    Args:
        scores: The (N, M) scores, signed so that more is better.
        count: The number of directions. There is at least one for each objective.
        rng: Breaks ties between directions.
    """
    directions = uniform_weights(scores.shape[1], count)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    points = (scores.max(0) - scores) / objective_ranges(scores)
    offsets = np.square(points).sum(1)[:, None] - np.square(points @ directions.T)
    niches, ranks = offsets.argmin(1), front_ranks(scores)
    # A row's turn is the number of rows that its direction takes before it.
    order, turns = np.lexsort((offsets.min(1), ranks, niches)), np.empty(len(scores), np.int64)
    turns[order] = np.arange(len(order)) - np.searchsorted(niches[order], niches[order])
    return np.lexsort((rng.permutation(len(directions))[niches], turns, ranks))
