"""Lagrange multipliers, which make learners keep within a mainland's constraints."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.pareto.constraints import Matrix, measure_shortfalls

_PROPORTIONAL, _GREATEST = 2.0, 20.0
_SCALE_MEMORY = 0.9
_TRAINING_MARGIN = 1.5
"""Learners aim this many standard errors inside a bound. Greedy play often adds to that."""


class Multipliers:
    """Prices each bound of C constraints for each of N learners or preferences.

    A multiplier follows its shortfall by proportional and integral control (Stooke et al. 2020).
    Shortfalls are in units of the episodes' typical distance from the bound.

    Args:
        bounds: The (2, C) least and greatest mean of each constraint.
        count: The number of learners or preferences, N.
        episodes: The number of episodes on which the front will judge a team, which sets a margin.
        progress: How far the run has got, from 0 to 1. Below 0.5 the multipliers are held low,
            since a learner that is made to be feasible at once often stops exploring for good.
    """

    def __init__(self, bounds: Matrix, count: int, episodes: int, progress: float = 1) -> None:
        self._limit = _GREATEST ** min(4 * progress - 1, 1)
        self._bounds, self._margin = bounds, _TRAINING_MARGIN / episodes**0.5
        self._integrals, self._values = np.zeros((2, 2, count, bounds.shape[1]))
        self._scales = np.zeros(bounds.shape[1])

    def update(self, means: Matrix, episodes: Matrix, rate: float) -> None:
        """Take the (N, C) mean values that are expected now, and those of some (E, C) episodes."""
        distances = np.abs(measure_shortfalls(episodes, self._bounds)).min(0)
        kept = _SCALE_MEMORY * (self._scales > 0)
        self._scales = kept * self._scales + (1 - kept) * np.sqrt(np.square(distances).mean(0))
        shortfalls = measure_shortfalls(means, self._bounds) + self._margin * episodes.std(0)
        shortfalls = (shortfalls / np.where(self._scales > 0, self._scales, 1)).clip(-1, 1)
        self._integrals = (self._integrals + rate * shortfalls).clip(0, self._limit)
        self._values = (self._integrals + _PROPORTIONAL * shortfalls).clip(0, self._limit)

    def add_prices(self, weights: Matrix, rows: NDArray[np.int64] | slice = slice(None)) -> Matrix:
        """Extend the (N, M) weights of these rows by the reward for a unit of each constraint."""
        signed = (self._values[0] - self._values[1])[rows]
        prices = signed / np.where(self._scales > 0, self._scales, 1)
        return np.concatenate([weights, prices], 1) / (1 + np.abs(signed).sum(1, keepdims=True))

    def state(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds. Without constraints there are none."""
        own = {"integrals": self._integrals, "values": self._values, "scales": self._scales}
        return {f"multipliers.{name}": x for name, x in own.items() if x.size}

    def load_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Undo `state`, unless that was saved for another number of constraints."""
        if np.shape(state.get("multipliers.values", ())) == self._values.shape:
            self._integrals, self._values, self._scales = (state[name] for name in self.state())
