"""From utilities, step by step, to a number per team and objective."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.evaluation.matches import Match
from algatross.evaluation.rules import Measure
from algatross.policies.teams import Bench


@dataclass(frozen=True)
class TeamScores:
    episodes: NDArray[np.float64]
    """(N, E, measures)"""
    env_steps: int

    @property
    def means(self) -> NDArray[np.float64]:
        return self.episodes.mean(1)


def reduce(values: Tensor, counted: Tensor, how: str) -> Tensor:
    """Over the first axis, where `counted`. With nothing counted the result is 0."""
    if how == "last":
        counted = counted & (counted.cumsum(0) == counted.sum(0))
    if how in ("min", "max"):
        sign = 1 if how == "max" else -1
        return sign * (sign * values).where(counted, -torch.inf).amax(0).where(counted.any(0), 0)
    total = values.where(counted, 0).sum(0)
    return total / counted.sum(0).clamp_min(1) if how == "mean" else total


def measured(measure: Measure, values: Tensor, present: Tensor, live: Tensor) -> Tensor:
    """(T, A, B) values of the measure's utility to (B,)."""
    agents = list(measure.positions)
    present = present[:, agents] & live[:, None]
    # A sum also takes what an agent is paid after it has left, such as its team's victory.
    counted = live[:, None].expand_as(present) if measure.time == "sum" else present
    return reduce(reduce(values[:, agents], counted, measure.time), present.any(0), measure.agents)


def score_teams(match: Match, bench: Bench | None, measures: Sequence[Measure]) -> TeamScores:
    utilities = list(dict.fromkeys(measure.utility for measure in measures))
    scores, steps = [], 0
    for lanes, rollout, live in match.play(bench, utilities):
        columns = [
            measured(m, rollout.utilities[:, utilities.index(m.utility)], rollout.present, live)
            for m in measures
        ]
        scores.append(torch.stack(columns, 1).view(-1, match.episodes, len(measures))[:lanes])
        steps += int(live[:, : lanes * match.episodes].sum())
    return TeamScores(torch.cat(scores).cpu().numpy().astype(np.float64), steps)
