"""The task that scores teams. The search, kept fronts, `evaluate` and studies all use it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.environments.runners import VecEnvCache
from algatross.evaluation.objectives import measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.teams import PolicyPool


@dataclass(frozen=True)
class EvalResult:
    """What N teams scored in E episodes on M objectives, in the objectives' own units and signs."""

    episodes: NDArray[np.float64]
    """The (N, E, M) score of each episode."""
    env_steps: int
    """The number of world steps that the episodes took."""

    @property
    def means(self) -> NDArray[np.float64]:
        """The (N, M) mean over the episodes."""
        return self.episodes.mean(1)


@dataclass(frozen=True)
class EvalTask:
    """Teams to be scored. The task and its result are plain data, so any process can run it."""

    rollout: RolloutSpec
    objectives: Sequence[ObjectiveSpec]
    teams: PolicyPool | None = None
    """The teams that play. With none, one team plays at random."""

    def run(self, envs: VecEnvCache) -> EvalResult:
        """Play the episodes in `envs`, and measure every objective in each."""
        episodes, count = self.rollout.episodes, len(self.objectives)
        if self.teams and not len(self.teams.teams):
            return EvalResult(np.zeros((0, episodes, count)), 0)
        utilities = list(dict.fromkeys(objective.utility for objective in self.objectives))
        scores, steps = [], 0
        for teams, rollout, live in self.rollout.play(envs, self.teams, utilities):
            values = dict(zip(utilities, rollout.utilities.unbind(1), strict=True))
            columns = [
                measure_objective(objective, values[objective.utility], rollout.present, live)
                for objective in self.objectives
            ]
            scores.append(torch.stack(columns, 1).view(-1, episodes, count)[:teams])
            steps += int(live[:, : teams * episodes].sum())
        return EvalResult(torch.cat(scores).cpu().numpy().astype(np.float64), steps)
