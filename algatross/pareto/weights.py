"""Chooses the weight vectors of a weighted-sum sweep: evenly, or by optimistic linear support.

Throughout, `scores` has the shape (N, objectives), and is signed so that more is better.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
_TOLERANCE = 1e-5  # Corners are rounded, so a smaller improvement may be a rounding error.


def uniform_weights(objectives: int, count: int) -> Matrix:
    """Return `count` evenly spread weight vectors, but at least one for each objective.

    Each row sums to 1, and the first rows each weight one objective alone. The result is the
    simplex lattice of Das and Dennis (1998) if one has exactly `count` points. Otherwise the centre
    comes next, and then points of the next finer lattice, each the farthest from those chosen.
    """
    chosen = np.eye(objectives)
    if count <= objectives:
        return chosen
    parts = next(n for n in itertools.count(1) if math.comb(n + objectives - 1, n) >= count)
    shares = itertools.combinations_with_replacement(range(objectives), parts)
    points = np.array([np.bincount(each, minlength=objectives) for each in shares]) / parts
    if len(points) == count:
        return np.concatenate([chosen, points[points.max(1) < 1]])
    chosen = np.concatenate([chosen, np.full((1, objectives), 1 / objectives)])
    while len(chosen) < count:
        nearest = distances(points, chosen).min(1).round(9)
        chosen = np.concatenate([chosen, points[[nearest.argmax()]]])
    return chosen


def distances(first: Matrix, second: Matrix) -> Matrix:
    """Return the Euclidean distance from each row of `first` to each row of `second`."""
    return np.linalg.norm(first[:, None] - second, axis=2)


def corner_weights(scores: Matrix) -> Matrix:
    """Return the corner weights of `scores`, sorted, including those of one objective alone.

    They are the vertices of the piecewise linear surface max(w·v) over the rows v of `scores`,
    which is where the best row changes.
    """
    from scipy.spatial import HalfspaceIntersection

    free = scores.shape[1] - 1
    # A point holds all the weights but the last, and then a height. Each row of `halfspaces` is
    # the constraint row·(point, 1) ≤ 0.
    last, ceiling = scores[:, -1:], scores.max() + 2
    halfspaces = np.block(
        [
            [scores[:, :-1] - last, -np.ones_like(last), last],
            [-np.eye(free), np.zeros((free, 2))],
            [np.ones((1, free)), np.array([[0, -1]])],
            [np.zeros((1, free)), np.array([[1, -ceiling]])],
        ]
    )
    inside = np.append(np.full(free, 1 / (free + 1)), ceiling - 1)
    vertices = HalfspaceIntersection(halfspaces, inside, qhull_options="QJ Pp").intersections
    weights = vertices[:, :-1].clip(0, 1)
    weights = np.column_stack([weights, (1 - weights.sum(1)).clip(0)])
    return np.unique(weights.round(6), axis=0)


def optimistic_improvement(weight: Matrix, scores: Matrix, tried: Matrix) -> float:
    """Return the most by which a new solution could beat `scores` at `weight`.

    The bound assumes that no solution beats them at the weights already `tried`, which must
    include those of each objective alone.
    """
    from scipy.optimize import linprog

    best = linprog(-weight, tried, (tried @ scores.T).max(1), bounds=(None, None))
    return float(-best.fun - (scores @ weight).max())


def promising_corners(scores: Matrix, tried: Matrix) -> Matrix:
    """Return the untried corner weights at which `scores` could be beaten, most promising first.

    This is the priority queue of optimistic linear support (Roijers et al. 2015).
    """
    corners = corner_weights(scores)
    corners = corners[distances(corners, tried).min(1) > 1e-4]
    improvements = np.array([optimistic_improvement(corner, scores, tried) for corner in corners])
    order = np.argsort(-improvements.round(9), kind="stable")
    return corners[order[improvements[order] > _TOLERANCE]]
