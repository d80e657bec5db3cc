"""Measures how far teams are from keeping within the bounds of C constraints.

Throughout, `bounds` has the shape (2, C). It holds the least and the greatest mean that each
constraint allows, and is infinite where there is no bound.
"""

import numpy as np
from numpy.typing import NDArray

from algatross.pareto.dominance import SignedScores, objective_ranges

Matrix = NDArray[np.float64]
MARGIN = 2.0
"""A team is kept only if it is within its bounds by this many standard errors."""
_ROUNDING = 1e-6


def measure_shortfalls(means: Matrix, bounds: Matrix) -> Matrix:
    """Return by how much (N, C) means miss each bound, as (2, N, C). Slack is negative."""
    return np.stack([bounds[0] - means, means - bounds[1]])


def measure_violations(means: Matrix, bounds: Matrix, margins: Matrix | float = 0.0) -> Matrix:
    """Return how far (N, C) means lie outside the bounds, once those are tightened by `margins`."""
    missed = measure_shortfalls(means, bounds).max(0) + margins
    return np.where(missed > _ROUNDING * np.abs(means), missed, 0)


def sum_violations(violations: Matrix, bounds: Matrix) -> Matrix:
    """Add up each team's (N, C) violations, with each as a share of its bound unless that is 0."""
    sizes = np.abs(np.where(np.isfinite(bounds), bounds, 0)).max(0)
    return (violations / np.where(sizes > 0, sizes, 1)).sum(1)


def estimate_violation(episodes: Matrix, bounds: Matrix) -> Matrix:
    """Return each team's total violation from its (N, E, C) episodes, allowing for their noise."""
    margins = MARGIN * episodes.std(1) / max(episodes.shape[1] - 1, 1) ** 0.5
    return sum_violations(measure_violations(episodes.mean(1), bounds, margins), bounds)


def find_most_feasible(violation: Matrix) -> NDArray[np.int64]:
    """Return the rows whose total violation is 0, or if there are none, the one with the least."""
    return np.flatnonzero(violation == 0) if not violation.all() else np.array([violation.argmin()])


def penalise(scores: SignedScores, violation: Matrix) -> SignedScores:
    """Return scores under which a team dominates every team whose violation is greater.

    Any selection rule then follows the constrained domination of Deb et al. (2002).
    """
    if not violation.any():
        return scores
    penalised = scores.min(0) - (1 + violation[:, None]) * objective_ranges(scores)
    return np.where(violation[:, None] > 0, penalised, scores)
