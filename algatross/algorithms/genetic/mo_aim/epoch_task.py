"""What the driver sends to a server for one epoch of one unit, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Reference
from algatross.evaluation.rollout_spec import Opponent
from algatross.policies.front import Front
from algatross.policies.teams import PolicyPool

UnitState = TypeVar("UnitState")


@dataclass(frozen=True)
class EpochTask(Generic[UnitState]):
    """Everything that a unit's epoch depends on, besides the plan."""

    epoch: int
    env_steps: int
    """The world steps that the whole run took before this epoch."""
    iterations: int
    state: UnitState
    pools: Mapping[str, PolicyPool]
    """The other units that it plays with or against, by the label of their reference."""
    allowance: int | None = None
    """The world steps that a mainland should take, if the run has `epoch_steps`."""

    def resolve_opponents(
        self, references: Mapping[int, Reference], external_teams: Mapping[str, Front]
    ) -> dict[int, Opponent]:
        """Return who plays each agent. A unit that has no policies yet plays at random."""
        pools = {**{label: x.policy_pool for label, x in external_teams.items()}, **self.pools}
        return {a: each.policy or pools.get(each.label, "random") for a, each in references.items()}


@dataclass(frozen=True)
class EpochResult(Generic[UnitState]):
    """What one unit did in an epoch."""

    state: UnitState
    env_steps: int
    metrics: Mapping[str, float]
    credit: NDArray[np.float64] | None = None
    """How well each island's members did, if the unit is a mainland that islands feed."""


def to_numbers(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return an algorithm's metrics as Python's own numbers, which JSON can hold."""
    return {name: x if isinstance(x, int) else float(x) for name, x in metrics.items()}
