"""Solves a table of two sides' payoffs for a mixture of each side's teams."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from algatross.core.errors import RunError
from algatross.policies.mixture import Chances

Matrix = NDArray[np.float64]
_RECENCY = 1e-4
"""Among equilibria that are equally good, this reward makes the solver prefer later teams."""
_NEGLIGIBLE = 1e-6
_RECENT_TEAMS = 4
_ENGAGED = 0.5
"""Opponents teach enough if the payoff's variance against them is this share of what it can be."""


def solve(first: Matrix, second: Matrix) -> tuple[Chances, Chances]:
    """Return the chances of the R rows and of the C columns, given each side's (R, C) payoffs.

    They are the marginals of the coarse correlated equilibrium with the greatest joint payoff, as
    in Marris et al. (2021). That is a Nash equilibrium if the game is zero-sum, and the best pair
    of teams if the sides' interests are the same. It takes one linear program in any case.
    """
    rows, columns = first.shape
    first, second = ((x - x.mean()) / (np.ptp(x) or 1) for x in (first, second))
    # Neither side may gain by always playing one of its teams in place of the one that is drawn.
    gains = [first[:, None] - first, second.T[..., None] - second]
    lateness = np.add.outer(np.arange(rows) / rows, np.arange(columns) / columns)
    result = linprog(
        -(first + second + _RECENCY * lateness).ravel(),
        np.concatenate(gains).reshape(rows + columns, -1),
        np.zeros(rows + columns),
        np.ones((1, first.size)),
        [1],
    )
    if not result.success:
        raise RunError(f"The payoff table could not be solved: {result.message}")
    joint = np.where(result.x > _NEGLIGIBLE, result.x, 0).reshape(rows, columns)
    return joint.sum(1) / joint.sum(), joint.sum(0) / joint.sum()


def prioritise(payoffs: Matrix) -> Chances:
    """Return chances for the C opponents that favour those against which the last row does worst.

    This is the rule of Vinyals et al. (2019), with the table's range in place of a win rate.
    """
    losses = np.square((payoffs.max() - payoffs[-1]) / (np.ptp(payoffs) or 1)) + _NEGLIGIBLE
    return losses / losses.sum()


def add_exploration(chances: Chances, variances: Matrix, least: float) -> Chances:
    """Move a share of the opponents' chances to those against which the payoff varies most.

    A learner gets no gradient from an opponent that it never scores against. So the share is
    `least`, or more if the payoff hardly varies against the opponents that `chances` favours.

    Args:
        chances: The chances of C opponents.
        variances: The (R, C) variance of the payoff between episodes, with the newest team last.
        least: The least share.
    """
    recent = variances[-_RECENT_TEAMS:].mean(0)
    if not recent.any():
        return (1 - least) * chances + least / len(chances)
    varying = recent / recent.sum()
    share = max(least, 1 - (chances @ recent) / (_ENGAGED * varying @ recent))
    return (1 - share) * chances + share * varying


def measure_contention(scores: Matrix) -> Chances:
    """Return shares for the M objectives, by how much of their variance the opponents cause.

    `scores` is (teams, opponents, M). The shares are even if no opponent makes a difference.
    """
    total = scores.var((0, 1))
    shares = np.square(scores.var(1).mean(0) / np.where(total > 0, total, 1)) + _NEGLIGIBLE
    return shares / shares.sum()
