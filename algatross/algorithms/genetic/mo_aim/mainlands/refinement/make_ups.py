"""Predicts how a conditioned team's scores depend on its make-up, from its training episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix
from algatross.policies.composition import Composition
from algatross.policies.teams import Integers

_MEMORY = 0.7
"""The share of the evidence that outlasts a phase of training."""
_PENALTY = 0.1


class MakeUpModel:
    """A quadratic ridge regression on the counts, of what the score model leaves unexplained.

    Each phase's episodes are centred, so that the team's progress is not put down to its make-up.

    Args:
        composition: The make-ups that there can be.
        objectives: The number of objectives, M.
        state: The conditioned team's arrays, which include this model's once it has trained.
    """

    def __init__(
        self, composition: Composition, objectives: int, state: Mapping[str, NDArray[Any]]
    ) -> None:
        self._composition = composition
        size = self._expand(composition.even[None]).shape[1]
        shapes = {"products": (size, size), "moments": (size, objectives), "centre": (size,)}
        self._arrays = {k: state.get(f"make_ups.{k}", np.zeros(x)) for k, x in shapes.items()}

    def add(self, counts: Integers, residuals: Matrix) -> None:
        """Take the (N, K) make-ups and the (N, M) residuals of one phase's episodes."""
        features, arrays = self._expand(counts), self._arrays
        arrays["centre"] = features.mean(0)
        features -= arrays["centre"]
        arrays["products"] = _MEMORY * arrays["products"] + features.T @ features
        arrays["moments"] = _MEMORY * arrays["moments"] + features.T @ residuals

    def predict(self, counts: Integers) -> Matrix:
        """Return what each of (N, K) make-ups adds to the M scores of the last phase's mean."""
        products = self._arrays["products"]
        penalties = _PENALTY * np.eye(len(products))
        coefficients = np.linalg.solve(products + penalties, self._arrays["moments"])
        return (self._expand(counts) - self._arrays["centre"]) @ coefficients

    def state(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds."""
        return {f"make_ups.{name}": array for name, array in self._arrays.items()}

    def _expand(self, counts: Integers) -> Matrix:
        own = self._composition
        scaled = (counts - own.even) / np.maximum(own.most - own.least, 1)
        first, second = np.triu_indices(len(own.types))
        return np.concatenate([scaled, scaled[:, first] * scaled[:, second]], 1)
