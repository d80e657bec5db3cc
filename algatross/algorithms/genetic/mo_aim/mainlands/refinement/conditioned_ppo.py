"""PPO for one agent type, whose one policy serves every preference and every role."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.schedule import Schedule
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.vector_critic import VectorCritic
from algatross.algorithms.learners.on_policy.batches import mean_over
from algatross.algorithms.learners.on_policy.entropy import restore_entropy
from algatross.algorithms.learners.on_policy.experience import (
    Experience,
    find_chosen_columns,
    take_vector_experience,
)
from algatross.algorithms.learners.on_policy.ppo import METRICS, AdvantageEstimate, StackedPPO
from algatross.config.learning import LearnerConfig, Rates
from algatross.core.controller import gather_cells
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout
from algatross.evaluation.rewards import sum_within_episodes
from algatross.policies.conditioned import ConditionedPolicy
from algatross.policies.controllers import NetworkController

_ENTROPY_GAIN = 0.5
"""How fast the log of the entropy bonus follows the shortfall in entropy."""
_BOUND_WEIGHT = 0.3
_LEAST_BONUS = 1e-3


class ConditionedPPO:
    """Trains a conditioned actor on its critic's advantages, weighted anew for each sample.

    `lifted` holds one genome that all members of the type share, or one for each of them.
    """

    def __init__(
        self, policy: ConditionedPolicy, lifted: Tensor, critic: VectorCritic, config: LearnerConfig
    ) -> None:
        self.policy, self.lifted, self._critic = policy, lifted, critic
        self._ppo = StackedPPO(policy.actor, lifted, config)
        self._bonus = torch.zeros(1)
        """The entropy bonus that is added to the learner's own, to keep the policy exploring."""
        self.must_explore = False
        """Whether the next update restores the policy's entropy, as the first one does."""

    def begin(self, cells: Tensor) -> NetworkController:
        """Return the controller that explores in the (members, B) `cells` of this type."""
        self._copies = len(cells) // len(self.lifted)
        self._drift: Tensor | int = 0
        self._controller = NetworkController(
            self.policy.actor, self.lifted, cells.view(len(self.lifted), -1), exploring=True
        )
        self._controller.late_rewards = LateRewards(self._critic.gammas)
        return self._controller

    def update(
        self,
        rollout: Rollout,
        rewards: Tensor,
        weigh: Callable[[Tensor], Tensor],
        rates: Rates,
        schedule: Schedule,
        seed: int,
    ) -> dict[str, float]:
        """Learn from one rollout, and return PPO's metrics.

        Args:
            rollout: T steps of B worlds.
            rewards: The (T, M, A, B) signed rewards.
            weigh: Turns the (M, T, B) drift of each episode's outlook into the (M, T, B) weight of
                a unit of each objective.
            rates: The learner's scheduled rates.
            schedule: Says how much entropy discrete choices should keep.
            seed: The seed of the minibatches.
        """
        ppo, actor, controller = self._ppo, self.policy.actor, self._controller
        experience = take_vector_experience(controller, rollout, rewards)
        columns = find_chosen_columns(rollout, controller.cells)
        own = slice(None) if columns is None else columns
        experience, scaling = experience.select_cells(columns), actor.input_scaling(self.lifted)
        batch, errors = self._critic.estimate(experience, experience.rewards, scaling)
        self._critic.start_training(batch, rates.critic, seed)
        counted, is_first = batch.weights, not ppo.adam.steps or self.must_explore
        self.must_explore = False
        weights = weigh(self._follow_drift(errors, own, rollout))
        weights = weights.repeat(1, 1, self._copies)[..., own].flatten(1)
        advantages = (batch.advantages * weights).sum(1, keepdim=True)
        advantages = advantages - mean_over(advantages, counted)[:, None, None]
        deviations = mean_over(advantages.square(), counted).sqrt()[:, None, None]
        advantages = (
            advantages / (deviations + 1e-8) - self._penalise_overshoot(experience)
        ) * counted

        ppo.rates = replace(rates, entropy=max(rates.entropy, float(self._bonus)))
        estimate = AdvantageEstimate(advantages, torch.zeros_like(counted), counted)
        measured = ppo.train(ppo.prepare(experience, estimate), seed).mean(1).tolist()
        metrics = dict(zip(METRICS, measured, strict=True))
        if is_first:  # The policy that it starts from may have stopped exploring.
            restore_entropy(ppo, experience)
        if most := sum(map(math.log, actor.actions.choices)):
            shortfall = schedule.least_entropy - metrics["entropy"] / most
            bonus = max(ppo.rates.entropy, _LEAST_BONUS) * math.exp(_ENTROPY_GAIN * shortfall)
            self._bonus.fill_(min(bonus, schedule.most_bonus) if bonus > _LEAST_BONUS else 0)
        acting = experience.acting.transpose(0, 1).flatten(1)[:, None].float()
        self.policy.observe(self.lifted, experience.features.flatten(2), acting)
        controller.load(self.lifted)
        return {name: metrics[name] for name in ("entropy", "kl")} | {
            "entropy_bonus": ppo.rates.entropy
        }

    def _follow_drift(self, errors: Tensor, columns: Tensor | slice, rollout: Rollout) -> Tensor:
        """Return by how much the members expect each episode to beat its outlook at the start.

        That is the sum of the critic's (T, P, M, N) errors before each step, as (M, T, B). The
        errors are those of some `columns` of this type's cells.
        """
        cells, done = self._controller.cells, rollout.done
        padded = errors.new_zeros(*errors.shape[:3], cells.shape[1])
        padded[..., columns] = errors
        errors = padded.unflatten(3, (self._copies, -1)).mean((1, 3))
        if rollout.chosen is not None:
            present = gather_cells(rollout.chosen, cells).view(-1, done.shape[1])
            errors = errors * len(present) / present.sum(0).clamp_min(1)
        sums = sum_within_episodes(errors, done[:, None], self._drift)
        self._drift = sums[-1] * ~done[-1]
        return (sums - errors).transpose(0, 1)

    def _penalise_overshoot(self, experience: Experience) -> Tensor | float:
        """Return (P, 1, T·N) penalties that draw the means of actions back within their bounds.

        Beyond a bound every sample is clipped alike, so no advantage could bring a mean back.
        """
        actor, outputs, raw = self.policy.actor, experience.outputs, experience.raw_actions
        if not (count := actor.head.continuous) or outputs is None or raw is None:
            return 0.0
        means, (middle, half_range, low, high) = outputs.flatten(2)[:, :count], actor.head.scaling
        actions = middle + half_range * means
        overshoot = (actions - actions.clamp(low, high)) / half_range.clamp_min(1e-12)
        log_std = actor.weights(self.lifted[:, : actor.trained_size]).log_std
        noise = (raw.flatten(2)[:, :count] - means) / log_std.exp()
        return _BOUND_WEIGHT * (overshoot.clamp(-1, 1) * noise).sum(1, keepdim=True)

    def state(self, name: str) -> dict[str, Tensor]:
        """Return all that changes in training, under keys that begin with `name`."""
        own = {f"{name}.genome": self.lifted, f"{name}.bonus": self._bonus}
        return own | self._ppo.state(name) | self._critic.state(f"{name}.critic")

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        """Undo `state`."""
        self.lifted.copy_(state[f"{name}.genome"])
        self._bonus.copy_(state[f"{name}.bonus"])
        self._ppo.load_state(name, state)
        self._critic.load_state(f"{name}.critic", state)
