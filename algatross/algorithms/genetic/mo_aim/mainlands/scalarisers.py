"""Scalarisers say how much each objective counts in the reward of a team that trains."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import SearchComponent
from algatross.config.base import Positive

Matrix = NDArray[np.float64]
_FADE = 0.25
"""A weight fades to 0 as its preference falls from this share of an even one to 0."""


class Scalariser(SearchComponent, ABC):
    """Weighs the objectives for teams in training. Subclass it, and name it under `scalariser`.

    A team is paid the weighted sum of its objectives, each in units of its range. The weights are
    asked for again as the team's scores change.

    Example:
        class WorstObjective(algatross.Scalariser):
            def weigh(self, preferences, scores):
                return np.eye(scores.shape[1])[(scores - preferences).argmin(1)]
    """

    slot = "scalariser"

    @abstractmethod
    def weigh(self, preferences: Matrix, scores: Matrix) -> Matrix:
        """Return the (N, M) weights of N teams for M objectives.

        Args:
            preferences: The (N, M) place on the front that each team is for. A row sums to 1.
            scores: The (N, M) mean scores that the teams are expected to have now. Each objective
                is scaled so that about 0 is its worst value and 1 is its best.
        """


class LinearScalariser(Scalariser):
    """Uses the preferences as weights. That reaches only the convex parts of a front."""

    def weigh(self, preferences: Matrix, scores: Matrix) -> Matrix:
        return preferences


class TchebycheffScalariser(Scalariser):
    """Shifts weight to the objectives that lag behind the ray through a team's preference.

    The weights are the slopes of a smooth minimum, as in Lin et al. (2024), so they reach flat and
    concave parts of a front too. Since they depend on mean scores, noise does not bias them.

    Args:
        smoothing: The lag, as a share of the range, that multiplies an objective's weight by e.
    """

    unsaved = ("smoothing",)

    def __init__(self, smoothing: Positive = 0.1) -> None:
        self.smoothing = smoothing

    def weigh(self, preferences: Matrix, scores: Matrix) -> Matrix:
        lengths = [np.linalg.norm(x, axis=1, keepdims=True) for x in (scores, preferences)]
        lags = (preferences * lengths[0] / lengths[1] - scores) / self.smoothing
        fades = (preferences * preferences.shape[1] / _FADE).clip(1e-9, 1)
        weights = fades * np.exp((lags - lags.max(1, keepdims=True)).clip(-50))
        return weights / weights.sum(1, keepdims=True)
