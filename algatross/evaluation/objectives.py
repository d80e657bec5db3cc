"""Reduces the utilities of each step and agent to one score for each episode."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from algatross.evaluation.functions import apply_function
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


def list_utilities(objectives: Iterable[ObjectiveSpec]) -> list[str]:
    """Return the utilities that a rollout must record for these objectives, each once."""
    return list(dict.fromkeys(name for each in objectives for name in each.utilities))


def measure_objective(
    objective: ObjectiveSpec, utilities: Mapping[str, Tensor], present: Tensor, live: Tensor
) -> Tensor:
    """Return the (B,) score of the episode in each world.

    If none of the measured agents takes part, a sum over time is 0, and any other score is NaN.

    Args:
        objective: The agents to measure, and how to reduce over time and over them.
        utilities: The (T, A, B) values of each utility, from the episodes' first step on.
        present: The (T, A, B) flags for whether each agent is in the episode.
        live: The (T, B) flags for the steps that belong to the episode.
    """
    agents = list(objective.positions)
    present = present[:, agents] & live[:, None]
    # A sum also takes what an agent is paid after it has left, such as its team's victory.
    counted = live[:, None].expand_as(present) if objective.time == "sum" else present
    totals = []
    for name in objective.utilities:
        values = utilities[name][:, agents]
        if objective.discount is not None:
            steps = torch.arange(len(values), device=values.device)
            values = values * (objective.discount**steps)[:, None, None]
        by_agent = reduce(values, counted, objective.time)
        totals.append(reduce(by_agent, present.any(0), objective.agents))
    scores = totals[0]
    if objective.inputs:
        scores = apply_function(objective.utility, objective.inputs, torch.stack(totals))
    return scores if objective.time == "sum" else scores.where(present.any(0).any(0), torch.nan)
