"""Scalarisers turn a mainland's objectives into the one reward that a gradient learner needs."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.core.rollout import Rollout
from algatross.evaluation.objectives import measure_objective
from algatross.pareto.dominance import SignedScores

_SHARPNESS = 4.0
"""How fast weight shifts to the objective that lags, per range of the front."""
_MEMORY = 0.7
"""The share of the running means that outlasts a rollout."""


class Preferences:
    """The place on the front toward which each of N teams trains, in a batch of B worlds.

    Team n plays in the `episodes` worlds from n·`episodes` on.

    Attributes:
        weights: The (N, M) weight that each team gives to a unit of each objective.
        targets: The (N, M) scores that each team aims at, signed so that more is better. A team
            that only maximises its weighted sum has NaN.
        episodes: The number of worlds that each team has.
        low_noise: Whether a team's scores hardly vary from one episode to the next.
    """

    def __init__(
        self,
        plan: MainlandPlan,
        weights: NDArray[np.float64],
        targets: SignedScores | None,
        low_noise: bool,
        scales: NDArray[np.float64],
        shares: Tensor,
    ) -> None:
        """`scales` turn a step's utility into an objective's units. `shares` pool agents."""
        self.plan, self.weights, self.low_noise = plan, weights, low_noise
        self.targets = np.full_like(weights, np.nan) if targets is None else targets
        self.episodes, self._shares = plan.config.learner.num_envs, shares
        self.rates = self.by_world(weights * scales)[:, None]

    def by_world(self, values: NDArray[np.generic]) -> Tensor:
        """Turn (N, M) values for each team into an (M, B) tensor with a column for each world."""
        columns = torch.tensor(values.T, dtype=torch.float32, device=self._shares.device)
        return columns.repeat_interleave(self.episodes, -1)

    def weigh(self, rollout: Rollout) -> Tensor:
        """Return each agent's (T, M, A, B) reward for each objective, signed and weighted."""
        return self._shares @ rollout.utilities * self.rates


class Scalariser(SearchComponent, ABC):
    """Says what a team is paid in training. Subclass it, and name it under `scalariser`.

    Example:
        class WorstObjective(algatross.Scalariser):
            def scalarise(self, rollout, preferences):
                return preferences.weigh(rollout).amin(1)
    """

    slot = "scalariser"

    def start(self, preferences: Preferences) -> None:
        """Prepare for a phase of training, in which all worlds start afresh."""

    @abstractmethod
    def scalarise(self, rollout: Rollout, preferences: Preferences) -> Tensor:
        """Return the (T, A, B) reward of each agent. A phase's rollouts come in their order.

        Args:
            rollout: T steps of B worlds. Its `utilities` are those of the M objectives, in order.
            preferences: Where each team is heading.
        """


class LinearScalariser(Scalariser):
    """Pays each team its weighted sum of the objectives' utilities, and ignores any target."""

    def scalarise(self, rollout: Rollout, preferences: Preferences) -> Tensor:
        return preferences.weigh(rollout).sum(1)


class AdaptiveScalariser(Scalariser):
    """Pays a weighted sum, but steers a team that has a target by the Chebyshev value.

    That value is M·minⱼ wⱼ·(scoreⱼ − targetⱼ). It is greatest in line with the target, on a concave
    front too. On a low-noise task, the last step of each episode gets a correction, so that the
    episode's rewards add up to that value. Elsewhere one episode's scores say little, so the
    weights shift between rollouts toward the objective whose mean lags.
    """

    unsaved = ("_team", "_weights", "_marks", "_has_target", "_earlier", "_sums")

    def start(self, preferences: Preferences) -> None:
        plan, weights, targets = preferences.plan, preferences.weights, preferences.targets
        self._weights = preferences.by_world(weights * plan.signs)
        self._marks = preferences.by_world(np.nan_to_num(weights * targets))
        self._has_target = preferences.by_world(~np.isnan(targets[:, 0])) > 0
        self._team = share_rewards(plan, "mean", self._weights.device)[:, :1]
        self._earlier: list[Tensor] = []
        """The last steps' utilities, presence and rewards, and whether their episode is open."""
        self._sums: Tensor | float = 0.0
        """Running sums of each objective's reward, and then of finished episodes."""

    def scalarise(self, rollout: Rollout, preferences: Preferences) -> Tensor:
        parts = preferences.weigh(rollout)
        if np.isnan(preferences.targets).all():
            return parts.sum(1)
        team = (self._team @ rollout.utilities * preferences.rates)[:, :, 0]
        if not preferences.low_noise:
            factors = self._adapt_weights(rollout, team, preferences.episodes)
            return (parts * factors.where(self._has_target, 1)[:, None]).sum(1)
        team = team.sum(1)
        team = team + self._correct_endings(rollout, team, preferences.plan).where(rollout.done, 0)
        return team[:, None].where(self._has_target, parts.sum(1))

    def _adapt_weights(self, rollout: Rollout, rewards: Tensor, episodes: int) -> Tensor:
        """Return the (M, B) slopes of a soft minimum, at each team's recent mean."""
        sums = torch.cat([rewards, rollout.done[:, None]], 1).sum(0).unflatten(1, (-1, episodes))
        self._sums = sums = _MEMORY * self._sums + sums.sum(2)
        means = (sums[:-1] / sums[-1].clamp_min(1)).repeat_interleave(episodes, 1)
        return len(means) * (_SHARPNESS * (self._marks - means)).softmax(0)

    def _correct_endings(self, rollout: Rollout, rewards: Tensor, plan: MainlandPlan) -> Tensor:
        """Return the (T, B) amount by which each episode's rewards fall short of its value."""
        parts = [rollout.utilities, rollout.present, rewards, torch.ones_like(rollout.done)]
        if self._earlier:
            parts = [torch.cat(pair) for pair in zip(self._earlier, parts, strict=True)]
        corrections, before = torch.zeros_like(rewards), len(parts[0]) - len(rewards)
        for t in (rollout.done & self._has_target).any(1).nonzero().flatten().tolist():
            stop = before + t + 1
            values, present, paid, live = (x[max(stop - plan.max_steps, 0) : stop] for x in parts)
            scores = [
                measure_objective(objective, values[:, j], present, live)
                for j, objective in enumerate(plan.objective_specs)
            ]
            worst = (torch.stack(scores) * self._weights - self._marks).amin(0)
            corrections[t] = len(scores) * worst - paid.where(live, 0).sum(0)
            live &= ~rollout.done[t]
        self._earlier = [x[-plan.max_steps :] for x in parts]
        return corrections


def share_rewards(plan: MainlandPlan, pooling: str, device: torch.device) -> Tensor:
    """Return the (M, A, A) signed share of each agent's utility that each agent is paid."""
    agents = len(plan.seats) + len(plan.opponents)
    shares = np.zeros((len(plan.objective_specs), agents, agents), np.float32)
    for share, objective, sign in zip(shares, plan.objective_specs, plan.signs, strict=True):
        measured = list(objective.positions)
        share[:, measured] = sign if pooling == "sum" else sign / len(measured)
        if pooling == "own":
            share[measured] = sign * np.eye(agents)[measured]
    return torch.tensor(shares, device=device)
