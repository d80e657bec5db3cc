"""Solves a table of two sides' payoffs for a mixture of each side's teams."""

from collections.abc import Sequence
from itertools import starmap

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from algatross.core.errors import RunError
from algatross.policies.mixture import Chances

Matrix = NDArray[np.float64]
_RECENCY = 1e-4
"""Among equilibria that are equally good, this reward makes the solver prefer later teams."""
_NEGLIGIBLE, _LEAST_SHRINKAGE = 1e-6, 0.02
_RECENT_TEAMS = 8
_ENGAGED = 0.5
"""Opponents teach enough if they spread the teams by this share of what the telling ones do."""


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


def solve_noisy(tables: Sequence[tuple[Matrix, Matrix]]) -> tuple[Chances, Chances]:
    """Return both sides' chances, given the pairs of payoffs of several resamplings of one table.

    The solution of one noisy table stakes everything on the teams that have been lucky. So this
    takes the mean of the solutions, and moves it toward even chances, by more the less the tables
    can tell the two apart. With one table, it is that table's solution.
    """
    rows, columns = (np.mean(each, 0) for each in zip(*starmap(solve, tables), strict=True))
    if len(tables) == 1:
        return rows, columns
    even = [np.full(len(each), 1 / len(each)) for each in (rows, columns)]
    regrets = [[_measure_regret(*x, *own) for x in tables] for own in ((rows, columns), even)]
    noise, at_even_chances = np.mean(regrets, 1).tolist()
    excess = max(at_even_chances - noise, 0)
    noise *= 2  # The resampled tables share the table's own error, which they therefore hide.
    share = noise**2 / (noise**2 + excess**2 or 1)
    share *= share > _LEAST_SHRINKAGE
    return rows + share * (even[0] - rows), columns + share * (even[1] - columns)


def _measure_regret(first: Matrix, second: Matrix, rows: Chances, columns: Chances) -> float:
    """Return what both sides could gain with their best teams, in shares of their ranges."""
    own, theirs = first @ columns / (np.ptp(first) or 1), rows @ second / (np.ptp(second) or 1)
    return own.max() - own @ rows + theirs.max() - theirs @ columns


def prioritise(payoffs: Matrix) -> Chances:
    """Return chances for the C opponents that favour those against which the last row does worst.

    This is the rule of Vinyals et al. (2019), with the table's range in place of a win rate.
    """
    losses = np.square((payoffs.max() - payoffs[-1]) / (np.ptp(payoffs) or 1)) + _NEGLIGIBLE
    return losses / losses.sum()


def add_exploration(chances: Chances, payoffs: Matrix, least: float) -> Chances:
    """Move a share of the opponents' chances to those that tell a side's recent teams apart.

    A learner gets no gradient from an opponent against which it scores the same whatever it does.
    So the share is `least`, or more if `chances` favours such opponents.

    Args:
        chances: The chances of C opponents.
        payoffs: The (R, C, K) payoffs of R teams, with the newest last, in K sets of episodes.
        least: The least share.
    """
    spreads = np.sqrt(payoffs[-_RECENT_TEAMS:].var(0).mean(1))
    if not spreads.any():
        return (1 - least) * chances + least / len(chances)
    telling = spreads / spreads.sum()
    share = max(least, 1 - np.square((chances @ spreads) / (_ENGAGED * telling @ spreads)))
    return (1 - share) * chances + share * telling


def find_contested(scores: Matrix) -> Chances:
    """Return 1 for the objective of whose variance the opponents cause the greatest share, else 0.

    `scores` is (teams, opponents, M). Objectives that tie divide the 1 between them.
    """
    total = scores.var((0, 1))
    shares = scores.var(1).mean(0) / np.where(total > 0, total, 1)
    is_most = np.isclose(shares, shares.max())
    return is_most / is_most.sum()
