"""Numbers that sum up a front."""

import moocore
import numpy as np
from numpy.typing import ArrayLike

from algatross.errors import InputError


def hypervolume(scores: ArrayLike, reference: ArrayLike, signs: ArrayLike) -> float:
    """The volume that (N, objectives) `scores` dominate, beyond `reference`.

    `signs` are 1 for an objective that is maximised and −1 for one that is minimised.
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
    return float(moocore.hypervolume(gains, ref=np.zeros(gains.shape[1]), maximise=True))
