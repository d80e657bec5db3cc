"""Reduces the utilities of each step and agent to one score for each episode."""

import torch
from torch import Tensor

from algatross.evaluation.validation import ObjectiveSpec


def reduce(values: Tensor, counted: Tensor, how: str) -> Tensor:
    """Reduce the first axis by `how`, using only the `counted` entries.

    The result is 0 where nothing is counted. `how` is one of `sum`, `mean`, `last`, `min` and
    `max`.
    """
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
    """Return the (B,) score of the episode in each world.

    Args:
        objective_spec: The agents to measure, and how to reduce over time and over them.
        values: The (T, A, B) values of the objective's utility.
        present: The (T, A, B) flags for whether each agent is in the episode.
        live: The (T, B) flags for the steps that belong to the episode.
    """
    agents = list(objective_spec.positions)
    present = present[:, agents] & live[:, None]
    # A sum also takes what an agent is paid after it has left, such as its team's victory.
    counted = live[:, None].expand_as(present) if objective_spec.time == "sum" else present
    return reduce(
        reduce(values[:, agents], counted, objective_spec.time),
        present.any(0),
        objective_spec.agents,
    )
