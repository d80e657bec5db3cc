"""Quality indicators, each of which sums up a Pareto front in one number.

Here `scores` has the shape (N, objectives) and is in the user's units. `signs` holds 1 for an
objective that is maximised and −1 for one that is minimised. Only hypervolume and cardinality rank
fronts the same way in any units, so `normalise` the scores before using the other indicators.
"""

from functools import cache

import moocore
import numpy as np
from numpy.typing import ArrayLike, NDArray

from algatross.core.errors import InputError
from algatross.pareto.dominance import non_dominated_rows

Doubles = NDArray[np.float64]
# The default reference point is worse than random play's mean by this many times its magnitude.
_REFERENCE_MARGIN = 1.1
# Expected utility is averaged over 2 ** 12 weight vectors.
_LOG2_WEIGHTS = 12
# Each pair holds the most objectives for which hypervolume is computed exactly, and the number of
# directions along which it is estimated when there are more.
_FINE, _ROUGH = (7, 2**16), (4, 2**8)


def hypervolume(
    scores: ArrayLike, reference: ArrayLike, signs: ArrayLike, rough: bool = False
) -> float:
    """Return the volume that `scores` dominate, measured from the point `reference`.

    The exact cost grows steeply with the number of objectives, so with eight or more the volume is
    estimated along fixed directions. A search needs thousands of hypervolumes and may set `rough`,
    which estimates from five objectives on, along fewer directions.
    """
    points, corner = np.asarray(scores, float), np.asarray(reference, float)
    if corner.shape != points.shape[1:]:
        raise InputError(
            f"The reference has {corner.size} values for {points.shape[1]} objectives."
        )
    signed = (points - corner) * np.asarray(signs)
    signed = signed[(signed > 0).all(1)]
    if not len(signed) or signed.shape[1] == 1:
        return float(signed.max(initial=0))
    most_exact, directions = _ROUGH if rough else _FINE
    origin, best = np.zeros(signed.shape[1]), signed.max(0)
    if signed.shape[1] <= most_exact:
        return float(moocore.hypervolume(signed, ref=origin, maximise=True))
    share = moocore.hv_approx(signed / best, ref=origin, maximise=True, nsamples=directions)
    return float(share * best.prod())


def expected_utility(scores: ArrayLike, signs: ArrayLike) -> float:
    """Return the best weighted sum of any row, averaged over uniform weights on the simplex."""
    signed = _apply_signs(scores, signs)
    return float((_simplex_weights(signed.shape[1]) @ signed.T).max(1).mean())


def igd_plus(scores: ArrayLike, target: ArrayLike, signs: ArrayLike) -> float:
    """Return IGD+ (Ishibuchi et al. 2015), for which lower is better.

    It is the mean distance from a point of `target` to the region that `scores` dominate.
    """
    return float(moocore.igd_plus(-_apply_signs(scores, signs), ref=-_apply_signs(target, signs)))


def cardinality(scores: ArrayLike, signs: ArrayLike) -> int:
    """Return the number of distinct non-dominated points."""
    return len(non_dominated_rows(_apply_signs(scores, signs)))


def sparsity(scores: ArrayLike, signs: ArrayLike) -> float:
    """Return the mean squared gap between neighbours on the front, summed over objectives.

    A front of one point has no gaps, and scores 0.
    """
    signed = _apply_signs(scores, signs)
    gaps = np.diff(np.sort(signed[non_dominated_rows(signed)], axis=0), axis=0)
    return float(np.square(gaps).sum() / max(len(gaps), 1))


def normalise(scores: ArrayLike, reference: Doubles, ideal: Doubles) -> Doubles:
    """Map `reference` to 0 and `ideal` to 1, so that more is better in every objective."""
    return (np.asarray(scores, float) - reference) / (ideal - reference)


def derive_reference_point(random_play: ArrayLike, signs: ArrayLike) -> Doubles:
    """Return a reference point, given random play's scores of shape (episodes, objectives).

    Random play may be the best there is at an objective, so the point is well worse than its mean:
    a gain may fall to nothing, and a cost may double. For an objective that was 0 in every
    episode, the point is worse by 1.
    """
    episodes = np.asarray(random_play, float)
    size = np.maximum(np.abs(episodes.mean(0)), episodes.std(0))
    return episodes.mean(0) - np.where(size > 0, _REFERENCE_MARGIN * size, 1) * np.asarray(signs)


def _apply_signs(scores: ArrayLike, signs: ArrayLike) -> Doubles:
    return np.asarray(scores, float) * np.asarray(signs)


@cache
def _simplex_weights(objectives: int) -> Doubles:
    """Return weight vectors that cover the simplex evenly.

    They are the gaps between the sorted coordinates of Sobol points, since the gaps between sorted
    uniform numbers are uniform on the simplex.
    """
    if objectives == 1:
        return np.ones((1, 1))
    from scipy.stats.qmc import Sobol

    cuts = Sobol(objectives - 1, scramble=False).random_base2(_LOG2_WEIGHTS)
    return np.diff(np.sort(cuts + 0.5 / len(cuts)), prepend=0, append=1)
