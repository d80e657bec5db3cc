"""Numbers that sum up a front.

`scores` are (N, objectives). `signs` are 1 for an objective that is maximised and −1 for one that
is minimised. Only hypervolume and cardinality rank fronts alike in any units; give the others
scores that are `scaled`.
"""

from functools import cache

import moocore
import numpy as np
from numpy.typing import ArrayLike, NDArray

from algatross.core.errors import InputError
from algatross.pareto.dominance import non_dominated_rows

Floats = NDArray[np.float64]
# The default reference point lies this many times random play's size below its mean.
_REACH = 1.1
_LOG2_WEIGHTS = 12
# The most objectives whose hypervolume is exact, and the directions that estimate it for more.
_FINE, _ROUGH = (7, 2**16), (4, 2**8)


def hypervolume(
    scores: ArrayLike, reference: ArrayLike, signs: ArrayLike, rough: bool = False
) -> float:
    """The volume that `scores` dominate, beyond `reference`.

    Its cost explodes with the objectives, so from eight on it is estimated along fixed directions.
    A search, which needs thousands, may ask for a `rough` one: that is from five on, with fewer.
    """
    points, corner = np.asarray(scores, float), np.asarray(reference, float)
    if corner.shape != points.shape[1:]:
        raise InputError(
            f"The reference has {corner.size} values for {points.shape[1]} objectives."
        )
    gains = (points - corner) * np.asarray(signs)
    gains = gains[(gains > 0).all(1)]
    if not len(gains) or gains.shape[1] == 1:
        return float(gains.max(initial=0))
    exact, directions = _ROUGH if rough else _FINE
    origin, best = np.zeros(gains.shape[1]), gains.max(0)
    if gains.shape[1] <= exact:
        return float(moocore.hypervolume(gains, ref=origin, maximise=True))
    share = moocore.hv_approx(gains / best, ref=origin, maximise=True, nsamples=directions)
    return float(share * best.prod())


def expected_utility(scores: ArrayLike, signs: ArrayLike) -> float:
    """The best weighted sum, averaged over weights that are uniform on the simplex."""
    gains = _gains(scores, signs)
    return float((_weights(gains.shape[1]) @ gains.T).max(1).mean())


def igd_plus(scores: ArrayLike, target: ArrayLike, signs: ArrayLike) -> float:
    """How far, on average, a point of `target` is from being matched (Ishibuchi et al. 2015)."""
    return float(moocore.igd_plus(-_gains(scores, signs), ref=-_gains(target, signs)))


def cardinality(scores: ArrayLike, signs: ArrayLike) -> int:
    """The distinct points that none dominates."""
    return len(non_dominated_rows(_gains(scores, signs)))


def sparsity(scores: ArrayLike, signs: ArrayLike) -> float:
    """The mean squared gap between neighbours on the front, summed over objectives.

    A front of one point has no gaps, and scores 0.
    """
    gains = _gains(scores, signs)
    gaps = np.diff(np.sort(gains[non_dominated_rows(gains)], axis=0), axis=0)
    return float(np.square(gaps).sum() / max(len(gaps), 1))


def scaled(scores: ArrayLike, reference: Floats, ideal: Floats) -> Floats:
    """0 at `reference` and 1 at `ideal`, so that more is better in every objective."""
    return (np.asarray(scores, float) - reference) / (ideal - reference)


def derive_reference_point(random_play: ArrayLike, signs: ArrayLike) -> Floats:
    """A reference point from (episodes, objectives) of random play.

    Random play may be the best there is at an objective, so the point lies well below it: a gain
    may fall to nothing, and a cost may double. An objective that was always 0 gets one unit.
    """
    episodes = np.asarray(random_play, float)
    size = np.maximum(np.abs(episodes.mean(0)), episodes.std(0))
    return episodes.mean(0) - np.where(size > 0, _REACH * size, 1) * np.asarray(signs)


def _gains(scores: ArrayLike, signs: ArrayLike) -> Floats:
    return np.asarray(scores, float) * np.asarray(signs)


@cache
def _weights(objectives: int) -> Floats:
    """The gaps between sorted uniform numbers are uniform on the simplex."""
    if objectives == 1:
        return np.ones((1, 1))
    from scipy.stats.qmc import Sobol

    cuts = Sobol(objectives - 1, scramble=False).random_base2(_LOG2_WEIGHTS)
    return np.diff(np.sort(cuts + 0.5 / len(cuts)), prepend=0, append=1)
