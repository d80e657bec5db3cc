"""PPO (Schulman et al. 2017) in one file, in the style of CleanRL (Huang et al. 2022).

It has its own storage, distributions, advantages and loss on purpose: it is there to be read from
top to bottom, to be changed, and to check the stacked learners against. The shared runner plays the
worlds. Shapes put time first and entries last, and N counts one policy's agents times its worlds.
"""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.base import Learner, LearnerMetrics
from algatross.algorithms.learners.on_policy.batches import check_minibatches
from algatross.algorithms.learners.on_policy.experience import Experience, take_experience
from algatross.config.learning import SCHEDULE, LearnerConfig, Rates
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.policies.stacked import StackedPolicy

METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


class Agent(nn.Module):
    """An actor, a critic and their optimiser. The parameters live in `genome`, which is saved."""

    def __init__(self, policy: StackedPolicy, genome: Tensor) -> None:
        super().__init__()
        self.actor = deepcopy(policy.actor).requires_grad_()
        self.critic = deepcopy(policy.critic).requires_grad_()
        self.log_std = nn.Parameter(genome.new_zeros(policy.actions.continuous))
        self.choices = policy.actions.choices

        actor, critic = [*self.actor.parameters(), self.log_std], [*self.critic.parameters()]
        nn.utils.vector_to_parameters(genome[: policy.trained_size], actor + critic)
        self.optimiser = torch.optim.Adam([{"params": actor}, {"params": critic}], eps=1e-5)
        for parameter in actor + critic:  # Adam would make these at its first step.
            self.optimiser.state[parameter] = {
                "step": torch.zeros(()),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def value(self, observations: Tensor) -> Tensor:
        """Return the critic's values, of shape (...), for observations of shape (..., O)."""
        return self.critic(observations.flatten(0, -2)).view(observations.shape[:-1])

    def log_prob_and_entropy(
        self, observations: Tensor, masks: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the (N,) log-probabilities of `actions`, and the (N,) entropies.

        An action is some Gaussian numbers followed by an index for each discrete choice. Either
        part may be empty.
        """
        outputs, numbers = self.actor(observations), len(self.log_std)
        normal = Normal(outputs[:, :numbers], self.log_std.exp(), validate_args=False)
        log_prob, entropy = normal.log_prob(actions[:, :numbers]).sum(1), normal.entropy().sum(1)
        logits = outputs[:, numbers:].masked_fill(~masks, -1e9)
        for entry, options in enumerate(logits.split(self.choices, 1) if self.choices else ()):
            choice = Categorical(logits=options, validate_args=False)
            log_prob = log_prob + choice.log_prob(actions[:, numbers + entry])
            entropy = entropy + choice.entropy()
        return log_prob, entropy


@dataclass(frozen=True)
class Storage:
    """One policy's part of a rollout."""

    observations: Tensor  # (T, N, O), normalised
    next_observations: Tensor  # (T, N, O): what truly came next, never a reset's
    masks: Tensor  # (T, N, M)
    actions: Tensor  # (T, N, D), as sampled: neither scaled nor clipped
    rewards: Tensor  # (T, N)
    acting: Tensor  # (T, N): false for an agent that is dead, or waits for its turn
    terminated: Tensor  # (T, N)
    truncated: Tensor  # (T, N)
    acting_next: Tensor  # (N,): in the step after the last


def estimate_advantages(
    storage: Storage, values: Tensor, next_values: Tensor, gamma: float, lam: float
) -> tuple[Tensor, Tensor]:
    """Return GAE advantages (Schulman et al. 2016), and which steps are samples. Both are (T, N).

    A decision earns every reward up to the agent's next one. If the rollout ends before that, the
    decision is not a sample. For agents that act at every step, this is the usual backward
    recursion.
    """
    advantages, samples = torch.zeros_like(values), torch.zeros_like(storage.acting)
    next_value, known = next_values[-1], storage.acting_next
    next_advantage = earned = torch.zeros_like(next_value)
    for t in reversed(range(len(values))):
        # Nothing passes back over an ending, except that a truncated trajectory is bootstrapped.
        ended = storage.terminated[t] | storage.truncated[t]
        next_value = torch.where(ended, next_values[t] * ~storage.terminated[t], next_value)
        next_advantage, earned = next_advantage * ~ended, earned * ~ended + storage.rewards[t]

        acting = storage.acting[t]
        samples[t] = acting & (known | ended)
        delta = earned + gamma * next_value - values[t]
        advantages[t] = (delta + gamma * lam * next_advantage) * samples[t]

        next_value = torch.where(acting, values[t], next_value)
        next_advantage = torch.where(acting, advantages[t], next_advantage)
        earned, known = earned * ~acting, known | ended | acting
    return advantages, samples


def train(agent: Agent, storage: Storage, config: LearnerConfig, rates: Rates, seed: int) -> Tensor:
    """Run one PPO update, and return the `METRICS`, averaged over the last pass."""
    # Evaluate the rollout with the networks that played it, and flatten it into samples.
    with torch.no_grad():
        values = agent.value(storage.observations)
        next_values = agent.value(storage.next_observations)
        advantages, samples = estimate_advantages(
            storage, values, next_values, config.gamma, config.gae_lambda
        )
        if not samples.any():
            return values.new_zeros(len(METRICS))
        returns, advantages = (advantages + values)[samples], advantages[samples]
        observations, masks = storage.observations[samples], storage.masks[samples]
        actions = storage.actions[samples]
        old_log_probs, _ = agent.log_prob_and_entropy(observations, masks, actions)

    for group, rate in zip(agent.optimiser.param_groups, (rates.actor, rates.critic), strict=True):
        group["lr"] = rate

    shuffle = torch.Generator().manual_seed(seed)
    for _ in range(config.sgd_epochs):
        measured = []
        order = torch.randperm(len(returns), generator=shuffle).to(returns.device)
        for batch in order.tensor_split(min(config.minibatches, len(order))):
            log_probs, entropies = agent.log_prob_and_entropy(
                observations[batch], masks[batch], actions[batch]
            )
            log_ratio = log_probs - old_log_probs[batch]
            ratio = log_ratio.exp()

            advantage = advantages[batch]
            if len(batch) > 1:
                advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

            clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
            policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
            value_loss = 0.5 * (agent.value(observations[batch]) - returns[batch]).square().mean()
            entropy = entropies.mean()
            loss = policy_loss + value_loss - rates.entropy * entropy

            agent.optimiser.zero_grad()
            loss.backward()
            for group in agent.optimiser.param_groups:
                nn.utils.clip_grad_norm_(group["params"], config.max_grad_norm)
            agent.optimiser.step()

            with torch.no_grad():
                kl, clip_fraction = (
                    (ratio - 1 - log_ratio).mean(),
                    (ratio != clipped).float().mean(),
                )
                measured.append(torch.stack([policy_loss, value_loss, entropy, kl, clip_fraction]))
    return torch.stack(measured).mean(0)


class CleanRLPPO(Learner):
    """The learner that gives each policy an `Agent`, and trains it on the shared rollouts."""

    recurrent = False
    local_critic = True
    settings: ClassVar[Collection[str]] = (
        *SCHEDULE,
        "lr",
        "critic_lr",
        "gamma",
        "gae_lambda",
        "clip",
        "entropy_coef",
        "final_entropy_coef",
        "max_grad_norm",
        "sgd_epochs",
        "minibatches",
    )

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        self.agents = {
            name: [Agent(policy, genome) for genome in self.genomes[name]]
            for name, policy in self.policies.items()
        }
        """An agent for each of the P copies of each policy. A single-team run has one copy."""

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        config, fewest = (
            assignment.learner,
            min(len(policy.agents) for policy in assignment.policies),
        )
        check_minibatches(config, fewest * config.num_envs * config.rollout_steps)

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        rates, metrics = self.config.rates_at(env_steps), {}
        for name, agents in self.agents.items():
            if name not in frozen:
                experience = take_experience(self.controllers[name], rollout, rewards)
                measured = [
                    train(
                        agent,
                        self.store(name, copy, experience),
                        self.config,
                        rates,
                        derive(seed, name),
                    )
                    for copy, agent in enumerate(agents)
                ]
                metrics[name] = dict(zip(METRICS, torch.stack(measured, 1), strict=True))
        return metrics

    def store(self, name: str, copy: int, experience: Experience) -> Storage:
        """Take one copy of a policy out of its experience, and update its normaliser."""
        assert experience.raw_actions is not None
        policy, genome = self.policies[name], self.genomes[name][copy : copy + 1]

        def select(values: Tensor) -> Tensor:  # (P, ·, T, N) to (T, ·, N)
            return values[copy].transpose(0, 1).contiguous()

        features, acting = select(experience.features), experience.acting[:, copy].contiguous()
        next_features = features.roll(-1, 0)
        for t, final in experience.finals.items():
            next_features[t] = final[copy]
        masks = acting.new_ones(len(features), policy.actions.mask_size, acting.shape[1])
        if experience.mask is not None:
            masks = select(experience.mask)

        normalise = policy.input_scaling(genome)
        storage = Storage(
            observations=normalise(features).mT,
            next_observations=normalise(next_features).mT,
            masks=masks.mT,
            actions=select(experience.raw_actions).mT,
            rewards=experience.rewards[:, copy],
            acting=acting,
            terminated=experience.terminated[:, copy],
            truncated=experience.truncated[:, copy],
            acting_next=experience.acting_next[copy],
        )
        policy.observe(
            genome, features.transpose(0, 1).flatten(1)[None], acting.view(1, 1, -1).float()
        )
        return storage

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}.{copy}.{parameter_name}.{key}": tensor
            for name, agents in self.agents.items()
            for copy, agent in enumerate(agents)
            for parameter_name, parameter in agent.named_parameters()
            for key, tensor in agent.optimiser.state[parameter].items()
        }
