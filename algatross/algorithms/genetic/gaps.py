"""Where a front has most to gain. `gains` are (N, objectives), and more is better."""

import numpy as np
from numpy.typing import NDArray

from algatross.analysis.dominance import Gains, Indices
from algatross.analysis.indicators import hypervolume

_MARGIN = 0.1
_NUDGE = 0.02


def ascents(gains: Gains, reference: Gains, count: int) -> tuple[Indices, Gains]:
    """`count` rows that together cover much hypervolume, and its gradient at each of them.

    A gradient is per unit of each objective, so their scales do not matter. Where there are too
    few rows, the first come again, each leaning toward one objective.
    """
    objectives = gains.shape[1]
    # Every row must lie beyond the corner to have a gradient.
    width = np.maximum(gains.max(0) - np.minimum(reference, gains.min(0)), 0)
    width = np.where(width > 0, width, 1)
    points = (gains - np.minimum(reference, gains.min(0) - _MARGIN * width)) / width

    def volume(some: Gains) -> float:
        return hypervolume(some, np.zeros(objectives), np.ones(objectives))

    rows: list[int] = []
    while len(rows) < min(count, len(points)):
        others = [row for row in range(len(points)) if row not in rows]
        rows.append(max(others, key=lambda row: volume(points[[*rows, row]])))
    nudges = _NUDGE * np.eye(len(rows) * objectives).reshape(-1, len(rows), objectives)
    slopes = np.array(
        [volume(points[rows] + each) - volume(points[rows] - each) for each in nudges]
    )
    slopes = np.resize(slopes, (count, objectives)) + 1e-12
    for extra in range(len(rows), count):
        slopes[extra, extra % objectives] *= 4
    return np.resize(rows, count), slopes / slopes.sum(1, keepdims=True) / width


def bridges(
    gains: Gains, count: int, rng: np.random.Generator
) -> tuple[Indices, NDArray[np.float64]]:
    """(count, 2) neighbouring rows, and a share of the way between them, evenly along the front."""
    span = np.ptp(gains, axis=0)
    points = gains / np.where(span > 0, span, 1)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    joined, pairs = [0], []
    while len(joined) < len(points):  # The minimum spanning tree, by Prim's method.
        outward = distances[joined]
        outward[:, joined] = np.inf
        inside, new = np.unravel_index(outward.argmin(), outward.shape)
        pairs.append((joined[inside], new))
        joined.append(int(new))
    edges = np.array(pairs)
    lengths = distances[*edges.T] ** 2
    marks = (np.arange(count) + rng.random(count)) / count * lengths.sum()
    chosen = np.searchsorted(lengths.cumsum(), marks).clip(max=len(edges) - 1)
    return edges[chosen], rng.uniform(0.1, 0.9, count)
