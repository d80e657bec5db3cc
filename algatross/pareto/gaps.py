"""Where a front has most to gain. `gains` are (N, objectives), and more is better."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from algatross.pareto.dominance import Indices, SignedScores, non_dominated_rows, spans
from algatross.pareto.indicators import hypervolume

_MARGIN = 0.1
_NUDGE = 0.02
_CHASM, _PAIRED = 1.25, 10
_HINT = 1e-3
"""The weight of a point's own box, which decides where hypervolume does not."""


@dataclass(frozen=True)
class ObjectiveBounds:
    """From the reference point to the best values. Within it, objectives' scales do not matter."""

    corner: SignedScores
    width: SignedScores

    @classmethod
    def around(cls, gains: SignedScores, reference: SignedScores) -> Self:
        """The corner gives way where it must, since a row beyond it would count for nothing."""
        width = gains.max(0) - np.minimum(reference, gains.min(0))
        width = np.where(width > 0, width, 1)
        return cls(np.minimum(reference, gains.min(0) - _MARGIN * width), width)

    def volume(self, *parts: SignedScores) -> float:
        points = (np.concatenate(parts) - self.corner) / self.width
        return hypervolume(points, np.zeros(len(self.width)), np.ones(len(self.width)), rough=True)

    def best_additions(
        self, gains: SignedScores, fixed: SignedScores, count: int
    ) -> tuple[Indices, SignedScores]:
        """Rows that in turn add most hypervolume to `fixed`, and what each adds."""
        rows: list[int] = []
        volumes = [self.volume(fixed)]
        hints = _HINT**3 * ((gains - self.corner) / self.width).prod(1)
        left = list(range(len(gains)))
        while left and len(rows) < count:
            with_each = np.array([self.volume(fixed, gains[[*rows, row]]) for row in left])
            best = int((with_each + hints[left]).argmax())
            rows.append(left.pop(best))
            volumes.append(with_each[best])
        return np.array(rows, np.int64), np.diff(volumes)

    def hypervolume_gradient(self, gains: SignedScores, fixed: SignedScores) -> SignedScores:
        """At each row, the gradient of the hypervolume of all, per unit of each objective."""
        nudges = _NUDGE * np.eye(gains.size).reshape(gains.size, *gains.shape) * self.width
        rises = [self.volume(fixed, gains + x) - self.volume(fixed, gains - x) for x in nudges]
        slopes = np.reshape(rises, gains.shape) / (2 * _NUDGE)
        slopes = slopes + _HINT * self.width / (gains - self.corner)
        return slopes / slopes.sum(1, keepdims=True) / self.width


def sample_gaps(gains: SignedScores, count: int, rng: np.random.Generator) -> Indices:
    """(count, 2) neighbouring rows of a front, drawn by the square of the distance between them."""
    points = gains / spans(gains)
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
    return edges[np.searchsorted(lengths.cumsum(), marks).clip(max=len(edges) - 1)]


def find_largest_gap(gains: SignedScores, reference: SignedScores) -> Indices | None:
    """The two rows whose mean would add most hypervolume, if that is over a quarter.

    Where episodes differ, a team can reach that mean by playing as one or the other.
    """
    corner, signs = np.minimum(reference, gains.min(0)), np.ones(len(reference))
    pairs = np.array([*combinations(non_dominated_rows(gains, _PAIRED), 2)])
    volumes = [hypervolume([*gains, gains[pair].mean(0)], corner, signs, True) for pair in pairs]
    wide = volumes and max(volumes) > _CHASM * hypervolume(gains, corner, signs, True)
    return pairs[np.argmax(volumes)] if wide else None
