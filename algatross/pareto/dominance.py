"""NSGA-II's ordering (Deb et al. 2002). `gains` are (N, objectives), and more is better."""

import moocore
import numpy as np
from numpy.typing import NDArray

SignedScores = NDArray[np.float64]
Indices = NDArray[np.int64]


def front_ranks(gains: SignedScores) -> Indices:
    """0 for the non-dominated rows, 1 for those that only they dominate, and so on."""
    if gains.shape[1] == 1:
        return np.unique(-gains[:, 0], return_inverse=True)[1]
    ranks = moocore.pareto_rank(gains, maximise=True)
    return (ranks - ranks.min()).astype(np.int64)


def spans(gains: SignedScores) -> NDArray[np.float64]:
    """Each objective's range, or 1 if it has none."""
    span = np.ptp(gains, axis=0)
    return np.where(span > 0, span, 1)


def crowding(gains: SignedScores) -> NDArray[np.float64]:
    """The room round each row of one front. Its ends have infinite room."""
    room = np.zeros(len(gains))
    for column in gains.T:
        order = np.argsort(-column, kind="stable")
        if span := np.ptp(column):
            room[order[1:-1]] += (column[order[:-2]] - column[order[2:]]) / span
            room[order[[0, -1]]] = np.inf
    return room


def best_first(gains: SignedScores) -> Indices:
    """Rows by front, then by room. Of equal rows the first gets the room, and copies come last."""
    ranks = front_ranks(gains)
    room = np.full(len(gains), -1.0)
    distinct = np.sort(np.unique(gains, axis=0, return_index=True)[1])
    distinct = distinct[np.argsort(ranks[distinct], kind="stable")]
    for rows in np.split(distinct, np.flatnonzero(np.diff(ranks[distinct])) + 1):
        room[rows] = crowding(gains[rows])
    return np.lexsort((-room, ranks))


def non_dominated_rows(gains: SignedScores, limit: int | None = None) -> Indices:
    """The distinct rows that none dominates, in order, thinned where they are most crowded."""
    rows = np.sort(np.unique(gains, axis=0, return_index=True)[1])
    rows = rows[front_ranks(gains[rows]) == 0]
    while limit and len(rows) > limit:
        last_most_crowded = -1 - crowding(gains[rows])[::-1].argmin()
        rows = np.delete(rows, last_most_crowded)
    return rows
