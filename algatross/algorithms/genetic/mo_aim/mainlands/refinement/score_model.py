"""Predicts the mean scores that a conditioned policy has at each preference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.preferences import to_preferences
from algatross.pareto.dominance import SignedScores

Matrix = NDArray[np.float64]
_FEATURES, _PROBES = 32, 256
_MEMORY = 64
"""The fit weighs about this many of the latest episodes for each objective."""
_RANGE_RATE = 0.1
_RESIDUALS, _BANDWIDTH, _PRIOR = 256, 0.02, 3
"""So many residuals are kept, smoothed over this distance, and shrunk as if by so many zeros."""


class ScoreModel:
    """A ridge regression of episodes' signed scores on their preferences, which forgets old ones.

    Its features are random cosines (Rahimi and Recht 2007), which are the same in every run.
    They are smooth, so recent residuals at nearby preferences are added to a prediction. Otherwise
    a policy could alternate between two ends of a concave front, and pass for their mean.

    Args:
        reference: The (M,) signed reference point.
        constraints: The number of constraints, whose values follow the M objectives in any scores.
    """

    def __init__(self, reference: SignedScores, constraints: int) -> None:
        count, rng = len(reference), np.random.default_rng(0)
        self._reference = reference
        frequency = (count * (count + 1) / max(count - 1, 1)) ** 0.5
        self._waves = rng.normal(0, frequency, (count, _FEATURES))
        self._phases = rng.uniform(0, 2 * np.pi, _FEATURES)
        self.probes = to_preferences(torch.tensor(rng.random((count, _PROBES)))).numpy().T
        """Some fixed preferences, as rows, which cover the simplex."""
        self._probes = self._expand(self.probes)
        size = self._probes.shape[1]
        self._arrays = {
            "products": np.zeros((size, size)),
            "moments": np.zeros((size, count + constraints)),
            "coefficients": np.zeros((size, count + constraints)),
            "errors": np.zeros(size),
            "variances": np.zeros(size),
            "ends": np.zeros(count),
            "limits": np.zeros((2, count)),
            "residuals": np.zeros((0, 2 * count)),
        }

    @property
    def is_fitted(self) -> bool:
        """Whether any episode has ended yet."""
        return bool(self._arrays["products"].any())

    @property
    def end_episodes(self) -> Matrix:
        """The (M,) number of episodes so far whose preference was for one objective alone."""
        return self._arrays["ends"]

    def add(self, preferences: Matrix, scores: SignedScores) -> None:
        """Fit again, with the (N, M) preferences and scores of episodes that have just ended."""
        if not len(scores):
            return
        arrays, features = self._arrays, self._expand(preferences)
        rate = _RANGE_RATE if self.is_fitted else 1
        kept = np.exp(-len(scores) / (_MEMORY * preferences.shape[1]))
        arrays["products"] = products = kept * arrays["products"] + features.T @ features
        arrays["moments"] = kept * arrays["moments"] + features.T @ scores
        penalties = np.diag(np.arange(len(products)) > 0)  # The constant is not shrunk.
        arrays["coefficients"] = np.linalg.solve(products + penalties, arrays["moments"])
        predicted = self._probes @ arrays["coefficients"][:, : len(self._reference)]
        limits = np.stack([predicted.min(0), predicted.max(0)])
        arrays["limits"] = arrays["limits"] + rate * (limits - arrays["limits"])
        arrays["ends"] = arrays["ends"] + (preferences == 1).sum(0)
        errors = (scores - features @ arrays["coefficients"])[:, : preferences.shape[1]]
        inner = np.concatenate([preferences, errors], 1)[preferences.max(1) < 1]
        arrays["residuals"] = np.concatenate([arrays["residuals"], inner])[-_RESIDUALS:]
        errors = (errors * preferences / self.measure_ranges()).sum(1)
        arrays["errors"] = kept * arrays["errors"] + features.T @ np.square(errors)
        arrays["variances"] = np.linalg.solve(products + penalties, arrays["errors"])

    def predict_variance(self, preferences: Matrix) -> Matrix:
        """Return the (N,) variance between episodes of the scaled scores' weighted sum."""
        return (self._expand(preferences) @ self._arrays["variances"]).clip(0)

    def measure_ranges(self) -> SignedScores:
        """Return each objective's (M,) range over the preferences.

        It is at least the distance from the best score to the reference point. A range that
        followed the policy all the way down would give ever more weight to an objective that every
        preference has mastered, such as a cost that is avoided by idling.
        """
        worst, best = self._arrays["limits"]
        ranges = np.maximum(best - worst, np.abs(best - self._reference))
        return np.where(ranges > 0, ranges, 1)

    def predict(self, preferences: Matrix) -> SignedScores:
        """Return the (N, M) mean scores at (N, M) preferences."""
        smooth = self._expand(preferences) @ self._arrays["coefficients"][:, : len(self._reference)]
        places, residuals = np.split(self._arrays["residuals"], 2, 1)
        near = np.exp((cdist(preferences, places, "sqeuclidean") / (-2 * _BANDWIDTH**2)).clip(-50))
        return smooth + near @ residuals / (near.sum(1, keepdims=True) + _PRIOR)

    def predict_scaled(self, preferences: Matrix) -> Matrix:
        """Return those scores, scaled so that each objective's range runs from 0 to 1."""
        return 1 + (self.predict(preferences) - self._arrays["limits"][1]) / self.measure_ranges()

    def predict_constraints(self) -> Matrix:
        """Return the mean of each constraint at each of the `probes`."""
        return self._probes @ self._arrays["coefficients"][:, len(self._reference) :]

    def state(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds."""
        return {f"scores.{name}": array for name, array in self._arrays.items()}

    def load_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Undo `state`."""
        self._arrays = {k: state.get(f"scores.{k}", blank) for k, blank in self._arrays.items()}

    def _expand(self, preferences: Matrix) -> Matrix:
        waves = np.cos(preferences @ self._waves + self._phases) * (2 / _FEATURES) ** 0.5
        linear = preferences * preferences.shape[1] - 1
        return np.concatenate([np.ones((len(preferences), 1)), linear, waves], 1)
