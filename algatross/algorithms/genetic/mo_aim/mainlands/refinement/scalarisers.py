"""What refinement rewards: each team's own scalarisation of the mainland's objectives."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mainlands import MainlandTask
from algatross.core.rollout import Rollout
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.objectives import measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.pareto.dominance import SignedScores

_SHARPNESS = 4.0
"""How fast weight shifts to the objective that lags, per range of the front."""
_MEMORY = 0.7
"""The share of the running means that outlasts a rollout."""


@dataclass(frozen=True)
class Courses:
    weights: SignedScores
    """(N, M), per unit of each of M objectives."""
    targets: SignedScores
    """(N, M), signed so that more is better. NaN for a team that has none."""
    steady: bool


class Aims:
    """Every step pays a team's weighted sum of the objectives' utilities.

    A team with a target maximises the Chebyshev value M·minⱼ wⱼ·(scoreⱼ − targetⱼ) instead, which
    is greatest in line with the target, on a concave front too. On a steady task, each episode's
    last step makes its pay up to that value. Elsewhere an episode's scores say little, so the
    weights shift between rollouts toward the objective whose mean lags.
    """

    def __init__(
        self,
        task: MainlandTask,
        envs: VecEnvCache,
        match: RolloutSpec,
        courses: Courses,
        pooling: str,
    ) -> None:
        weights, targets = courses.weights, courses.targets

        def by_world(values: SignedScores) -> Tensor:
            own = torch.tensor(values, dtype=torch.float32, device=envs.device)
            return own.repeat_interleave(match.episodes, -1)

        spec, self._measures = envs.spec, task.objective_specs
        units = [
            (len(each.positions) if each.agents == "sum" else 1)
            / (1 if each.time == "sum" else spec.max_steps)
            for each in task.objective_specs
        ]
        self._team, self._shares = (
            torch.tensor(task.reward_shares(len(spec.agents), x), device=envs.device)
            for x in ("mean", "own" if pooling == "own" else "mean")
        )
        self._rates = by_world((weights * units).T)[:, None]
        self._weights = by_world((weights * task.signs).T)
        self._marks = by_world(np.nan_to_num(weights * targets).T)
        self._balanced, self._longest = by_world(~np.isnan(targets[:, 0])) > 0, spec.max_steps
        self._aimed, self._steady = not np.isnan(targets).all(), courses.steady
        self._episodes = match.episodes
        self._earlier: list[Tensor] = []
        """The last steps' utilities, presence and pay, and whether their episode is still open."""
        self._sums: Tensor | float = 0.0
        """Running sums of each objective's pay, then of finished episodes."""

    def rewards(self, rollout: Rollout) -> Tensor:
        """(T, A, B), for rollouts in their order."""
        parts = self._shares @ rollout.utilities * self._rates
        if not self._aimed:
            return parts.sum(1)
        pay = (self._team[:, :1] @ rollout.utilities * self._rates)[:, :, 0]
        if not self._steady:
            return (parts * self._emphases(rollout, pay).where(self._balanced, 1)[:, None]).sum(1)
        pay = pay.sum(1)
        pay = pay + self._shortfalls(rollout, pay).where(rollout.done, 0)
        return pay[:, None].where(self._balanced, parts.sum(1))

    def _emphases(self, rollout: Rollout, pay: Tensor) -> Tensor:
        """(M, B): the slopes of a soft minimum, at each team's recent mean."""
        sums = torch.cat([pay, rollout.done[:, None]], 1).sum(0).unflatten(1, (-1, self._episodes))
        self._sums = sums = _MEMORY * self._sums + sums.sum(2)
        means = (sums[:-1] / sums[-1].clamp_min(1)).repeat_interleave(self._episodes, 1)
        return len(means) * (_SHARPNESS * (self._marks - means)).softmax(0)

    def _shortfalls(self, rollout: Rollout, pay: Tensor) -> Tensor:
        parts = [rollout.utilities, rollout.present, pay, torch.ones_like(rollout.done)]
        if self._earlier:
            parts = [torch.cat(pair) for pair in zip(self._earlier, parts, strict=True)]
        shortfalls, before = torch.zeros_like(pay), len(parts[0]) - len(pay)
        for t in (rollout.done & self._balanced).any(1).nonzero().flatten().tolist():
            stop = before + t + 1
            values, present, paid, live = (x[max(stop - self._longest, 0) : stop] for x in parts)
            scores = [
                measure_objective(m, values[:, j], present, live)
                for j, m in enumerate(self._measures)
            ]
            worst = (torch.stack(scores) * self._weights - self._marks).amin(0)
            shortfalls[t] = len(scores) * worst - paid.where(live, 0).sum(0)
            live &= ~rollout.done[t]
        self._earlier = [x[-self._longest :] for x in parts]
        return shortfalls
