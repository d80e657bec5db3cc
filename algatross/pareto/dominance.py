"""Non-dominated sorting and crowding distance, as in NSGA-II (Deb et al. 2002).

Throughout, `scores` has the shape (N, objectives), and is signed so that more is better.
"""

import moocore
import numpy as np
from numpy.typing import NDArray

SignedScores = NDArray[np.float64]
"""Objective values in which those to be minimised are negated, so that more is always better."""
Indices = NDArray[np.int64]


def front_ranks(scores: SignedScores) -> Indices:
    """Return the Pareto rank of each row.

    Non-dominated rows have rank 0, rows that only those dominate have rank 1, and so on.
    """
    if scores.shape[1] == 1:
        return np.unique(-scores[:, 0], return_inverse=True)[1]
    ranks = moocore.pareto_rank(scores, maximise=True)
    return (ranks - ranks.min()).astype(np.int64)


def objective_ranges(scores: SignedScores) -> NDArray[np.float64]:
    """Return each objective's range over the rows, or 1 if it is constant, for use as a divisor."""
    span = np.ptp(scores, axis=0)
    return np.where(span > 0, span, 1)


def crowding_distance(scores: SignedScores) -> NDArray[np.float64]:
    """Return the crowding distance of each row of one front. It is infinite at the extremes."""
    distance = np.zeros(len(scores))
    for column in scores.T:
        order = np.argsort(-column, kind="stable")
        if span := np.ptp(column):
            distance[order[1:-1]] += (column[order[:-2]] - column[order[2:]]) / span
            distance[order[[0, -1]]] = np.inf
    return distance


def sort_best_first(scores: SignedScores) -> Indices:
    """Return the row indices sorted by Pareto rank, and then by falling crowding distance.

    Among identical rows only the first has a crowding distance. Its duplicates come last in their
    front.
    """
    ranks = front_ranks(scores)
    distance = np.full(len(scores), -1.0)
    distinct = np.sort(np.unique(scores, axis=0, return_index=True)[1])
    distinct = distinct[np.argsort(ranks[distinct], kind="stable")]
    for rows in np.split(distinct, np.flatnonzero(np.diff(ranks[distinct])) + 1):
        distance[rows] = crowding_distance(scores[rows])
    return np.lexsort((-distance, ranks))


def non_dominated_rows(scores: SignedScores, limit: int | None = None) -> Indices:
    """Return the indices of the distinct non-dominated rows, in rising order.

    While there are more than `limit`, the row with the least crowding distance is dropped.
    """
    rows = np.sort(np.unique(scores, axis=0, return_index=True)[1])
    rows = rows[front_ranks(scores[rows]) == 0]
    while limit and len(rows) > limit:
        last_most_crowded = -1 - crowding_distance(scores[rows])[::-1].argmin()
        rows = np.delete(rows, last_most_crowded)
    return rows
