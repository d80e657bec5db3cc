"""What the driver sends to a server for one epoch of one unit, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Reference
from algatross.evaluation.validation import resolve_opponents
from algatross.policies.front import Front
from algatross.policies.mixture import Opponent
from algatross.policies.teams import Teams

UnitState = TypeVar("UnitState")


@dataclass(frozen=True)
class Standing:
    """A mainland's payoff, and the opponents against which its front is kept."""

    preference: NDArray[np.float64]
    """The share of each objective in the payoff."""
    rates: NDArray[np.float64]
    """The payoff for a unit of each signed objective."""
    panel: Mapping[int, Opponent]
    """Who plays some agents for the front, in place of the `eval_opponents`."""
    against: Mapping[str, int]
    """The mainlands of those opponents, each with the epoch at which they were drawn."""


@dataclass(frozen=True)
class EpochTask(Generic[UnitState]):
    """Everything that a unit's epoch depends on, besides the plan."""

    epoch: int
    env_steps: int
    """The world steps that the whole run took before this epoch."""
    iterations: int
    state: UnitState
    pools: Mapping[str, Opponent]
    """The other units that it plays with or against, by the label of their reference."""
    allowance: int | None = None
    """The world steps that a mainland should take, if the run has `epoch_steps`."""
    standing: Standing | None = None
    """What a mainland needs to know of its league, if it is in one."""

    def resolve_opponents(
        self, references: Mapping[int, Reference], external_teams: Mapping[str, Front]
    ) -> dict[int, Opponent]:
        """Return who plays each agent. A unit that has no policies yet plays at random."""
        return resolve_opponents(references, external_teams, self.pools)


@dataclass(frozen=True)
class EpochResult(Generic[UnitState]):
    """What one unit did in an epoch."""

    state: UnitState
    env_steps: int
    metrics: Mapping[str, float]
    credit: NDArray[np.float64] | None = None
    """How well each island's members did, if the unit is a mainland that islands feed."""
    entrants: Teams | None = None
    """The teams that a mainland puts forward for its hall of fame, with a member in each slot."""


def to_numbers(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return an algorithm's metrics as Python's own numbers, which JSON can hold."""
    return {name: x if isinstance(x, int) else float(x) for name, x in metrics.items()}
