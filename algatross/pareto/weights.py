"""Weight vectors for a sweep. `values` are (N, objectives), and more is better."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
_TOLERANCE = 1e-5  # Corners are rounded, so a smaller gain may be none.


def uniform_weights(objectives: int, count: int) -> Matrix:
    """`count` rows that sum to 1: each objective alone, then an even spread between them.

    It is the simplex lattice of Das and Dennis (1998) if one has `count` points. Otherwise the
    centre and the points of the next finer lattice are taken in turn, the loneliest first.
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
        room = distances(points, chosen).min(1).round(9)
        chosen = np.concatenate([chosen, points[[room.argmax()]]])
    return chosen


def distances(first: Matrix, second: Matrix) -> Matrix:
    return np.linalg.norm(first[:, None] - second, axis=2)


def corner_weights(values: Matrix) -> Matrix:
    """The weights at the vertices of max over `values` of w·v, in order, with the extremes."""
    from scipy.spatial import HalfspaceIntersection

    free = values.shape[1] - 1
    # A point is all weights but the last, then a height. Each row says: row·(point, 1) ≤ 0.
    last, lid = values[:, -1:], values.max() + 2
    halfspaces = np.block(
        [
            [values[:, :-1] - last, -np.ones_like(last), last],
            [-np.eye(free), np.zeros((free, 2))],
            [np.ones((1, free)), np.array([[0, -1]])],
            [np.zeros((1, free)), np.array([[1, -lid]])],
        ]
    )
    inside = np.append(np.full(free, 1 / (free + 1)), lid - 1)
    vertices = HalfspaceIntersection(halfspaces, inside, qhull_options="QJ Pp").intersections
    weights = vertices[:, :-1].clip(0, 1)
    weights = np.column_stack([weights, (1 - weights.sum(1)).clip(0)])
    return np.unique(weights.round(6), axis=0)


def optimistic_gain(weight: Matrix, values: Matrix, tried: Matrix) -> float:
    """The most by which a new solution could beat `values` at `weight`.

    That supposes that none beats them at the weights that have been `tried`, which must include
    the extremes.
    """
    from scipy.optimize import linprog

    best = linprog(-weight, tried, (tried @ values.T).max(1), bounds=(None, None))
    return float(-best.fun - (values @ weight).max())


def promising_corners(values: Matrix, tried: Matrix) -> Matrix:
    """Optimistic linear support (Roijers et al. 2015): the corners with most to gain, first."""
    corners = corner_weights(values)
    corners = corners[distances(corners, tried).min(1) > 1e-4]
    gains = np.array([optimistic_gain(corner, values, tried) for corner in corners])
    order = np.argsort(-gains.round(9), kind="stable")
    return corners[order[gains[order] > _TOLERANCE]]
