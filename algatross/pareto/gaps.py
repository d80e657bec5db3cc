"""Finds the gaps between neighbours on a Pareto front.

Throughout, `scores` has the shape (N, objectives), and is signed so that more is better.
"""

import numpy as np

from algatross.pareto.dominance import Indices, SignedScores, objective_ranges


def sample_gaps(scores: SignedScores, count: int, rng: np.random.Generator) -> Indices:
    """Draw `count` pairs of neighbouring rows of a front, as indices of shape (count, 2).

    Neighbours are the edges of the front's minimum spanning tree. The draws are stratified, and an
    edge's chance is proportional to its squared length.
    """
    points = scores / objective_ranges(scores)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    in_tree, pairs = [0], []
    while len(in_tree) < len(points):  # Grow the tree by Prim's algorithm.
        outward = distances[in_tree]
        outward[:, in_tree] = np.inf
        inside, new = np.unravel_index(outward.argmin(), outward.shape)
        pairs.append((in_tree[inside], new))
        in_tree.append(int(new))
    edges = np.array(pairs)
    lengths = distances[*edges.T] ** 2
    draws = (np.arange(count) + rng.random(count)) / count * lengths.sum()
    return edges[np.searchsorted(lengths.cumsum(), draws).clip(max=len(edges) - 1)]
