"""Descriptors place policies in the space in which an archive keeps them apart."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from algatross.config.base import Count, OneOrMany
from algatross.policies.teams import Floats

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Behaviours:
    """How N policies played the same E episodes."""

    trajectories: Floats
    """(N, E, 8, F): the observation and the action, at eight evenly spaced decisions."""
    utilities: Mapping[str, Matrix]
    """The (N, E) episode sums of each utility that the descriptor or the problem names."""
    step_utilities: Mapping[str, Floats] = field(default_factory=dict)
    """The (N, E, T) values of those utilities, in up to 64 evenly spaced steps of each episode."""

    def __getitem__(self, rows: Any) -> "Behaviours":
        parts = self.utilities, self.step_utilities
        sums, steps = ({name: x[rows] for name, x in part.items()} for part in parts)
        return Behaviours(self.trajectories[rows], sums, steps)

    def __add__(self, other: "Behaviours") -> "Behaviours":
        def join(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
            return {name: np.concatenate([x, second[name]]) for name, x in first.items()}

        return Behaviours(
            np.concatenate([self.trajectories, other.trajectories]),
            join(self.utilities, other.utilities),
            join(self.step_utilities, other.step_utilities),
        )


class Descriptor(ABC):
    """Places policies by how they behave. Subclass it, and name it under `descriptor`.

    Attributes that are numbers or arrays are saved with the run.

    Example:
        class Effort(algatross.Descriptor):
            dimensions, utilities = 1, ("effort",)

            def describe(self, behaviours):
                return behaviours.utilities["effort"].mean(1, keepdims=True)
    """

    dimensions: int
    """The number of values that describe one policy."""
    utilities: Sequence[str] = ()
    """The utilities that `describe` reads."""

    @abstractmethod
    def describe(self, behaviours: Behaviours) -> Matrix:
        """Return (N, dimensions) values, for an archive's members and newcomers together.

        Nothing is kept of earlier results, so a descriptor may refit itself at every call.
        """


class PCADescriptor(Descriptor):
    """Projects the mean of a policy's episodes on the principal components of all episodes.

    Each dimension has unit deviation over the policies, so that a threshold keeps its meaning.
    """

    def __init__(self, dimensions: Count = 4) -> None:
        self.dimensions = dimensions
        self.components: Matrix | None = None

    def describe(self, behaviours: Behaviours) -> Matrix:
        return self._project(behaviours.trajectories)

    def _project(self, episodes_data: Floats) -> Matrix:
        from sklearn.decomposition import PCA

        count, episodes = episodes_data.shape[:2]
        rows = episodes_data.reshape(count, episodes, -1).astype(np.float64)
        # What all policies share in an episode tells of its start, not of them.
        rows = _standardise((rows - rows.mean(0)).reshape(count * episodes, -1), rows)
        components = np.zeros((self.dimensions, rows.shape[1]))
        if rows.any():
            fitted = min(self.dimensions, (count - 1) * episodes, rows.shape[1])
            solver = "covariance_eigh" if len(rows) >= rows.shape[1] else "full"
            components[:fitted] = PCA(fitted, svd_solver=solver).fit(rows).components_
        if self.components is not None and self.components.shape == components.shape:
            components[(components * self.components).sum(1) < 0] *= -1  # So that plots stay put.
        self.components = components
        return _standardise(rows.reshape(count, episodes, -1).mean(1) @ components.T, np.ones(1))


class StepPCADescriptor(PCADescriptor):
    """Takes the principal components of some utilities' values in each step, as the paper does.

    By default they are those whose names end in `distance`, or else those of the island's reward.
    """

    def __init__(
        self, utilities: Annotated[tuple[str, ...], OneOrMany] = (), dimensions: Count = 4
    ) -> None:
        super().__init__(dimensions)
        self.utilities = utilities

    def describe(self, behaviours: Behaviours) -> Matrix:
        return self._project(np.stack([behaviours.step_utilities[x] for x in self.utilities], 2))


class UtilityDescriptor(Descriptor):
    """Takes the mean episode sums of named utilities, standardised over the policies or not."""

    def __init__(
        self,
        utilities: Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)],
        standardise: bool = True,
    ) -> None:
        self.utilities, self.dimensions = utilities, len(utilities)
        self.standardise = standardise

    def describe(self, behaviours: Behaviours) -> Matrix:
        means = np.stack([behaviours.utilities[name].mean(1) for name in self.utilities], 1)
        return _standardise(means - means.mean(0), means) if self.standardise else means


def _standardise(centred: Matrix, original: Matrix) -> Matrix:
    """Scale columns to unit deviation. One that varies only by rounding becomes 0."""
    deviation = centred.std(0)
    size = np.abs(original).reshape(-1, original.shape[-1]).max(0)
    return centred / np.where(deviation > 1e-6 * size, deviation, np.inf)
