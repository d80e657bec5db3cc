"""Chooses the few rows of a front that hold most of its hypervolume, for any number of objectives.

A hypervolume is proportional to the mean, over directions from the reference point, of the M-th
power of how far the front reaches in each (Deng and Zhang 2019). With fixed directions, the cost of
an estimate grows only linearly with the number of objectives, M.

Throughout, `scores` has the shape (N, M), and is signed so that more is better.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from algatross.pareto.dominance import Indices, SignedScores, non_dominated_rows

_DIRECTIONS = 4096
_MARGIN = 0.1
"""A row below the reference point is taken to lie this share of the range above the corner."""


def measure_reach(scores: SignedScores, reference: SignedScores) -> NDArray[np.float64]:
    """Return the (N, directions) volume that each row dominates along each direction.

    The mean of the columns' maxima is proportional to the rows' hypervolume. The corner is
    `reference`, but is lowered for any objective in which some row is not above it.
    """
    lowest = scores.min(0)
    width = np.maximum(scores.max(0), reference) - np.minimum(lowest, reference)
    width = np.where(width > 0, width, 1)
    corner = np.where(lowest > reference, reference, lowest - _MARGIN * width)
    points = (scores - corner) / (scores.max(0) - corner)
    lengths = np.full((len(scores), _DIRECTIONS), np.inf)
    for column, direction in zip(points.T, _make_directions(len(reference)).T, strict=True):
        np.minimum(lengths, column[:, None] / direction, out=lengths)
    return lengths ** len(reference)


def measure_gain(before: SignedScores, after: SignedScores, reference: SignedScores) -> float:
    """Estimate the share of the hypervolume of `after` that `before` lacks."""
    if not len(after):
        return 0.0
    old, new = np.split(measure_reach(np.concatenate([before, after]), reference), [len(before)])
    return max(1 - float(old.max(0, initial=0).mean() / new.max(0).mean()), 0.0)


def choose_additions(
    scores: SignedScores, front: SignedScores, reference: SignedScores, count: int
) -> Indices:
    """Return up to `count` rows of `scores` that no row of `front` dominates or equals.

    They come in the order in which each adds most to the hypervolume of `front` and of those before
    it. A row that would extend the range of an objective comes first.
    """
    joined = np.concatenate([front, scores])
    rows = non_dominated_rows(joined)
    reach, is_new = measure_reach(joined[rows], reference), rows >= len(front)
    covered = reach[~is_new].max(0, initial=0)
    is_end = np.isin(np.arange(len(rows)), joined[rows].argmax(0))
    chosen: list[int] = []
    while is_new.any() and len(chosen) < count:
        gains = (reach - covered).clip(0).mean(1)
        best = int(np.lexsort((gains, is_end, is_new))[-1])
        chosen.append(rows[best] - len(front))
        covered, is_new[best] = np.maximum(covered, reach[best]), False
    return np.array(chosen, np.int64)


def thin_front(scores: SignedScores, reference: SignedScores, limit: int) -> Indices:
    """Return at most `limit` of the distinct non-dominated rows, in rising order.

    While there are too many, the row that adds least hypervolume is dropped. The best row on each
    objective is dropped last.
    """
    rows = non_dominated_rows(scores)
    if len(rows) <= limit:
        return rows
    reach, is_kept = measure_reach(scores[rows], reference), np.ones(len(rows), bool)
    is_end, volumes = np.isin(np.arange(len(rows)), scores[rows].argmax(0)), reach.mean(1)
    # For each direction, the row that reaches second farthest, and the one that reaches farthest.
    leaders, columns = np.argpartition(reach, -2, axis=0)[-2:], np.arange(_DIRECTIONS)
    for _ in range(len(rows) - limit):
        leads = reach[leaders[1], columns] - reach[leaders[0], columns]
        contributions = np.bincount(leaders[1], leads, len(rows))
        least = np.lexsort((volumes, contributions, is_end, ~is_kept))[0]
        is_kept[least], reach[least], changed = False, 0, (leaders == least).any(0)
        leaders[:, changed] = np.argpartition(reach[:, changed], -2, axis=0)[-2:]
    return rows[is_kept]


@cache
def _make_directions(objectives: int) -> NDArray[np.float64]:
    """Return (directions, M) unit vectors that are spread uniformly over the positive orthant."""
    if objectives == 2:
        angles = (np.arange(_DIRECTIONS) + 0.5) * np.pi / 2 / _DIRECTIONS
        return np.stack([np.cos(angles), np.sin(angles)], 1)
    normals = np.abs(np.random.default_rng(0).standard_normal((_DIRECTIONS, objectives)))
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)
