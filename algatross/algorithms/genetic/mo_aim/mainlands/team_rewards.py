"""What the teams of a mainland are paid in training."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.genetic.mo_aim.problem import Problem, shape_utilities, shapes_rewards
from algatross.core.rollout import Rollout
from algatross.core.spec import EnvSpec
from algatross.evaluation.rewards import ObjectiveRewards, Payments, is_additive


class TeamRewards:
    """Pays each of a mainland's objectives for one phase of training, signed so more is better.

    Its constraints are paid likewise, in their own signs, as further columns after the objectives.

    Args:
        plan: The mainland.
        spec: Its environment.
        problem: Its problem, which may shape the utilities that are paid but not the scores.
        own_rewards: Whether an agent is paid its own utility where an objective is a sum.
        per_objective: Whether the learner has a discount for each objective, rather than only
            `learner.gamma`. That is then the objective's own `discount`, if it has one. Otherwise
            it is `learner.gamma` for a sum, and 1 for any other form.
    """

    def __init__(
        self,
        plan: MainlandPlan,
        spec: EnvSpec,
        problem: Problem,
        own_rewards: bool,
        per_objective: bool,
    ) -> None:
        length, objectives = (
            spec.max_steps if spec.fixed_length else None,
            plan.front_task.objectives,
        )
        gamma, self.are_additive = (
            plan.config.learner.gamma,
            [is_additive(x, length) for x in objectives],
        )
        self.gammas = [
            (each.discount or (gamma if is_sum else 1.0)) if per_objective else gamma
            for each, is_sum in zip(objectives, self.are_additive, strict=True)
        ]
        self._rewards = ObjectiveRewards(objectives, self.gammas, own_rewards, length)
        self._problem, self._signs = problem, [*plan.signs, *[1] * len(plan.constraint_specs)]
        self._objectives, shaping = (
            len(plan.objective_specs),
            {
                kind: x
                for kind, x in plan.config.shaping.items()
                if kind in {s.type for s in plan.slots}
            },
        )
        shaped = list(dict.fromkeys(name for weights in shaping.values() for name in weights))
        self._shaping = np.zeros((len(shaped), len(spec.agents), 1))
        for kind, weights in shaping.items():
            for name, weight in weights.items():
                self._shaping[shaped.index(name), list(spec.types[kind])] = weight
        self.utilities = [*self._rewards.utilities, *problem.utilities, *shaped]
        """The utilities that a rollout must record."""
        self.reads_features = shapes_rewards(problem)

    def __call__(self, rollout: Rollout) -> Payments:
        """Return the payments of the phase's next rollout."""
        count = len(self.utilities) - len(self._shaping)
        own = replace(rollout, utilities=rollout.utilities[:, :count])
        payments = self._rewards(own, shape_utilities(self._problem, self._rewards.utilities, own))
        signs = torch.tensor(self._signs).to(payments.rewards)[:, None]
        rewards = payments.rewards * signs[..., None]
        if len(self._shaping):
            added = rollout.utilities[:, count:] * torch.tensor(self._shaping).to(rewards)
            rewards[:, : self._objectives] += added.sum(1, keepdim=True)
        return Payments(rewards, payments.scores * signs)


@dataclass(frozen=True)
class WeightedRewards:
    """Pays each of N teams its weighted sum of the objectives, in its own block of worlds."""

    rewards: TeamRewards
    weights: NDArray[np.float64]
    """The weight that each of the N teams gives to a unit of each objective and constraint."""

    def __call__(self, rollout: Rollout) -> Tensor:
        rewards = self.rewards(rollout).rewards
        weights = torch.tensor(self.weights.T).to(rewards)
        by_world = weights.repeat_interleave(rewards.shape[3] // len(self.weights), 1)
        return (rewards * by_world[:, None]).sum(1)
