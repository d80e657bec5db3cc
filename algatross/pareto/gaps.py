"""Finds where a Pareto front has the most hypervolume to gain.

Throughout, `scores` has the shape (N, objectives), and is signed so that more is better.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from algatross.pareto.dominance import Indices, SignedScores, non_dominated_rows, objective_ranges
from algatross.pareto.indicators import hypervolume

_MARGIN = 0.1
"""The least distance from the lower corner of the bounds to any row, as a share of their width."""
_STEP = 0.02
"""The step of the finite differences, as a share of the bounds' width."""
_GAP_RATIO = 1.25
"""A gap counts as large if its midpoint would multiply the hypervolume by more than this."""
_MOST_PAIRED_ROWS = 10
"""The front is thinned to this many rows before all its pairs are tried as gaps."""
_TIE_BREAK = 1e-3
"""The weight of the volume that a point would have alone. It matters where hypervolume is flat."""


@dataclass(frozen=True)
class ObjectiveBounds:
    """A lower corner and a width for each objective, which normalise scores.

    The bounds reach from the reference point to the best scores. Hypervolumes are measured in
    units of `width`, so the objectives' own scales do not matter.
    """

    corner: SignedScores
    width: SignedScores

    @classmethod
    def from_scores(cls, scores: SignedScores, reference: SignedScores) -> Self:
        """Return bounds that hold every row of `scores`.

        The corner is `reference`, but is lowered where needed to lie a margin below every row,
        since a row below the corner would add no hypervolume.
        """
        width = scores.max(0) - np.minimum(reference, scores.min(0))
        width = np.where(width > 0, width, 1)
        return cls(np.minimum(reference, scores.min(0) - _MARGIN * width), width)

    def volume(self, *parts: SignedScores) -> float:
        """Return the normalised hypervolume of all the rows of `parts` together."""
        points = (np.concatenate(parts) - self.corner) / self.width
        return hypervolume(points, np.zeros(len(self.width)), np.ones(len(self.width)), rough=True)

    def best_additions(
        self, scores: SignedScores, fixed: SignedScores, count: int
    ) -> tuple[Indices, SignedScores]:
        """Greedily pick up to `count` rows of `scores` that add the most hypervolume to `fixed`.

        Return their indices in the order picked, and the normalised hypervolume that each adds.
        """
        rows: list[int] = []
        volumes = [self.volume(fixed)]
        tie_breaks = _TIE_BREAK**3 * ((scores - self.corner) / self.width).prod(1)
        remaining = list(range(len(scores)))
        while remaining and len(rows) < count:
            totals = np.array([self.volume(fixed, scores[[*rows, row]]) for row in remaining])
            best = int((totals + tie_breaks[remaining]).argmax())
            rows.append(remaining.pop(best))
            volumes.append(totals[best])
        return np.array(rows, np.int64), np.diff(volumes)

    def hypervolume_gradient(self, scores: SignedScores, fixed: SignedScores) -> SignedScores:
        """Return, for each row of `scores`, the direction in which hypervolume rises fastest.

        The hypervolume is that of `scores` and `fixed` together, and its gradient is taken by
        central differences. The result has the shape of `scores`. Each row is scaled to sum to 1
        and then divided by `width`, so that it can weight objectives in their own units.
        """
        steps = _STEP * np.eye(scores.size).reshape(scores.size, *scores.shape) * self.width
        differences = [
            self.volume(fixed, scores + step) - self.volume(fixed, scores - step) for step in steps
        ]
        slopes = np.reshape(differences, scores.shape) / (2 * _STEP)
        slopes = slopes + _TIE_BREAK * self.width / (scores - self.corner)
        return slopes / slopes.sum(1, keepdims=True) / self.width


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


def find_largest_gap(scores: SignedScores, reference: SignedScores) -> Indices | None:
    """Return the indices of the two rows whose midpoint would add the most hypervolume.

    Return None unless it would add over a quarter. Where episodes differ, a team can reach the
    midpoint by playing like one of the two in some episodes, and like the other in the rest.
    """
    corner, signs = np.minimum(reference, scores.min(0)), np.ones(len(reference))
    pairs = np.array([*combinations(non_dominated_rows(scores, _MOST_PAIRED_ROWS), 2)])
    volumes = [hypervolume([*scores, scores[pair].mean(0)], corner, signs, True) for pair in pairs]
    is_large = volumes and max(volumes) > _GAP_RATIO * hypervolume(scores, corner, signs, True)
    return pairs[np.argmax(volumes)] if is_large else None
