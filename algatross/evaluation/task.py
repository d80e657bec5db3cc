"""The task that scores teams. The search, kept fronts, `evaluate` and studies all use it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.spec import EnvSpec
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.objectives import list_utilities, measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.mixture import varies
from algatross.policies.teams import PolicyPool

_PROBED_ENTRIES = 64


def fit_episodes(wanted: int, steps: float | None, length: float, least: int = 2) -> int:
    """Return how many of the `wanted` episodes of this mean `length` fit in `steps`, if given."""
    return min(wanted, max(int(steps / length), least)) if steps and length else wanted


def fill_in_means(episodes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each NaN in (..., E, M) scores by the mean over the other episodes, or else by 0."""
    has_value = ~np.isnan(episodes)
    counts = np.maximum(has_value.sum(-2, keepdims=True), 1)
    return np.where(has_value, episodes, np.nansum(episodes, -2, keepdims=True) / counts)


@dataclass(frozen=True)
class EvalResult:
    """What N teams scored in E episodes on M objectives, in the objectives' own units and signs."""

    episodes: NDArray[np.float64]
    """The (N, E, M) score of each episode. One that has no value is given its team's mean."""
    env_steps: int
    """The number of world steps that the episodes took."""
    is_noisy: bool = True
    """Whether any team's episodes were seen to differ from each other."""
    episode_steps: float = 0.0
    """The mean length of the episodes."""
    has_value: NDArray[np.bool_] | None = None
    """(N, E, M) flags for the scores that were measured, or None if all were."""

    @property
    def measured(self) -> NDArray[np.float64]:
        """The (N, E, M) score of each episode, or NaN where it has no value."""
        return np.where(True if self.has_value is None else self.has_value, self.episodes, np.nan)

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
    probe_seed: int | None = None
    """With a seed, each team first plays two episodes of it. If the two go alike for every team,
    the task is taken to have no chance in it, and those episodes stand for all."""
    step_limit: float | None = None
    """After such a probe, teams play only as many episodes as fit in this many steps for each."""

    def may_overrun(self, spec: EnvSpec) -> bool:
        """Return whether its episodes could take far more steps than `step_limit`, if unprobed."""
        longest = self.rollout.episodes * spec.max_steps
        return bool(self.step_limit and not spec.fixed_length and longest > 2 * self.step_limit)

    def run(self, envs: VecEnvCache) -> EvalResult:
        """Play the episodes in `envs`, and measure every objective in each."""
        episodes = self.rollout.episodes
        if self.teams and not len(self.teams.teams):
            return EvalResult(np.zeros((0, episodes, len(self.objectives))), 0, False)
        if self.probe_seed is None or episodes <= 2:
            return self._play(envs, self.rollout, None)
        size = envs.spec.observation_size
        entries = torch.arange(0, size, -(-size // _PROBED_ENTRIES), device=envs.device)
        probe = self._play(envs, replace(self.rollout, episodes=2, seed=self.probe_seed), entries)
        if not (probe.is_noisy or any(map(varies, self.rollout.opponents.values()))):
            return replace(
                probe, episodes=probe.episodes[:, :1].repeat(episodes, 1), has_value=None
            )
        if (
            self.step_limit
            and self.step_limit < 4 * probe.episode_steps
            and probe.has_value is None
        ):
            return replace(probe, is_noisy=True)  # There is no room for two more episodes.
        episodes = fit_episodes(episodes, self.step_limit, probe.episode_steps)
        result = self._play(envs, replace(self.rollout, episodes=episodes), None)
        return replace(result, env_steps=probe.env_steps + result.env_steps, is_noisy=True)

    def _play(self, envs: VecEnvCache, spec: RolloutSpec, compared: Tensor | None) -> EvalResult:
        """`compared` holds the observation entries in which episodes may differ, beside scores."""
        utilities, scores, steps, is_noisy = list_utilities(self.objectives), [], 0, False
        for _, rollout, live in spec.play(envs, self.teams, utilities, compared):
            values = dict(zip(utilities, rollout.utilities.unbind(1), strict=True))
            columns = [
                measure_objective(objective, values, rollout.present, live)
                for objective in self.objectives
            ]
            scores.append(torch.stack(columns, 1).view(-1, spec.episodes, len(columns)))
            steps += int(live.sum())
            if rollout.features is not None:
                seen = rollout.features.where(live[:, None, None], 0).unflatten(3, (-1, 2))
                is_noisy |= not torch.allclose(*seen.unbind(4))
        episodes = torch.cat(scores).cpu().numpy().astype(np.float64)
        is_noisy |= not np.allclose(episodes, episodes[:, :1], atol=0, equal_nan=True)
        length, has_value = steps / len(episodes) / spec.episodes, ~np.isnan(episodes)
        if has_value.all():
            return EvalResult(episodes, steps, is_noisy, length)
        # Two episodes that both lack an agent do not show that every episode does.
        is_noisy |= not (self.teams and self.teams.teams.present is not None)
        return EvalResult(fill_in_means(episodes), steps, is_noisy, length, has_value)
