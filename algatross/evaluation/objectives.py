"""From utilities, step by step, to a number per team and objective."""

import torch
from torch import Tensor

from algatross.evaluation.validation import ObjectiveSpec


def reduce(values: Tensor, counted: Tensor, how: str) -> Tensor:
    """Over the first axis, where `counted`. With nothing counted the result is 0."""
    if how == "last":
        counted = counted & (counted.cumsum(0) == counted.sum(0))
    if how in ("min", "max"):
        sign = 1 if how == "max" else -1
        return sign * (sign * values).where(counted, -torch.inf).amax(0).where(counted.any(0), 0)
    total = values.where(counted, 0).sum(0)
    return total / counted.sum(0).clamp_min(1) if how == "mean" else total


def measure_objective(
    objective_spec: ObjectiveSpec, values: Tensor, present: Tensor, live: Tensor
) -> Tensor:
    """(T, A, B) values of the measure's utility to (B,)."""
    agents = list(objective_spec.positions)
    present = present[:, agents] & live[:, None]
    # A sum also takes what an agent is paid after it has left, such as its team's victory.
    counted = live[:, None].expand_as(present) if objective_spec.time == "sum" else present
    return reduce(
        reduce(values[:, agents], counted, objective_spec.time),
        present.any(0),
        objective_spec.agents,
    )
