"""IPPO, MAPPO (Yu et al. 2022), and HAPPO, HATRPO and HAA2C (Zhong et al. 2024)."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.base import Learner, LearnerMetrics
from algatross.algorithms.learners.on_policy.batches import check_minibatches
from algatross.algorithms.learners.on_policy.critics import TeamCritic
from algatross.algorithms.learners.on_policy.entropy import copy_choices, restore_entropy
from algatross.algorithms.learners.on_policy.experience import (
    Experience,
    find_chosen_columns,
    take_experience,
)
from algatross.algorithms.learners.on_policy.ppo import (
    METRICS,
    AdvantageEstimate,
    StackedA2C,
    StackedPPO,
)
from algatross.algorithms.learners.on_policy.trpo import StackedTRPO
from algatross.config.learning import SCHEDULE
from algatross.core.errors import ConfigError
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive, generator
from algatross.core.spec import EnvSpec
from algatross.distributed.helpers import get_pool
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy

_CRITIC = (
    *SCHEDULE,
    "lr",
    "critic_lr",
    "gamma",
    "gae_lambda",
    "max_grad_norm",
    "sgd_epochs",
    "minibatches",
    "precision",
)
_A2C = (*_CRITIC, "entropy_coef", "final_entropy_coef", "kl_coef", "kl_target")


class OnPolicyLearner(Learner):
    """The base of the built-in on-policy learners, which give each network a stacked trainer."""

    settings: ClassVar[Collection[str]] = (*_A2C, "clip")
    step: ClassVar[type[StackedPPO]] = StackedPPO

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        self.trainees = {
            name: self.step(policy, self.genomes[name], self.config)
            for name, policy in self.policies.items()
        }
        """Everything that is trained: the policies, then any critics of their own."""
        self.must_explore = False
        """Whether the next update ends by restoring the entropy of the policies' choices."""

    def learn(
        self,
        rollout: Rollout,
        rewards: Tensor,
        env_steps: int,
        seed: int,
        frozen: Collection[str] = (),
    ) -> LearnerMetrics:
        controllers, self.must_explore = self.controllers if self.must_explore else {}, False
        choices = {name: copy_choices(each, rollout) for name, each in controllers.items()}
        metrics = super().learn(rollout, rewards, env_steps, seed, frozen)
        for name, own in choices.items():
            restore_entropy(self.trainees[name], own)
            controllers[name].load(self.genomes[name])
        return metrics

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        config, fewest = assignment.learner, min(len(each.agents) for each in assignment.policies)
        check_minibatches(config, fewest * config.num_envs * config.rollout_steps)

    def networks(self) -> dict[str, Tensor]:
        return {name: trainee.genomes for name, trainee in self.trainees.items()}

    def copy_members(self, sources: Sequence[int]) -> None:
        for trainee in self.trainees.values():
            for stack in (trainee.genomes, *trainee.adam.moments, trainee.kl_coefs):
                stack.copy_(stack[list(sources)])

    def schedule(self, env_steps: int) -> None:
        """Set the learning rates and the entropy bonus for this point of the run."""
        for trainee in self.trainees.values():
            trainee.rates = self.config.rates_at(env_steps)

    def state(self) -> dict[str, Tensor]:
        state = {key: x for name, t in self.trainees.items() for key, x in t.state(name).items()}
        return state | {n: t.genomes for n, t in self.trainees.items() if n not in self.genomes}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name, trainee in self.trainees.items():
            trainee.load_state(name, state)
            if name not in self.genomes:
                trainee.genomes.copy_(state[name])


class IPPO(OnPolicyLearner):
    """PPO for each policy, with a critic of the agent's own observation."""

    local_critic = True

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        self.schedule(env_steps)
        metrics = {}
        for name, controller in self.controllers.items():
            if name not in frozen:
                experience = take_experience(controller, rollout, rewards)
                experience = experience.select_cells(find_chosen_columns(rollout, controller.cells))
                measured = self.trainees[name].update(experience, seed)
                metrics[name] = dict(zip(METRICS, measured, strict=True))
        return metrics


class MAPPO(OnPolicyLearner):
    """PPO with one centralised critic for each team."""

    settings: ClassVar[Collection[str]] = (*_A2C, "clip", "critic_values")
    team_reward = "mean"

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        self.critics = [TeamCritic(assignment, spec, team) for team in assignment.own_teams]
        for critic in self.critics:
            policy = stacked_policy(critic.policy, device)
            genome = policy.new_genome(
                derive(assignment.seed, critic.name, assignment.policies[0].name)
            )
            genomes = genome.repeat(population, 1).to(device)
            self.trainees[critic.name] = StackedPPO(policy, genomes, self.config)
        self._policy_of = {a: plan for plan in assignment.policies for a in plan.agents}
        self.overlaps = False
        """Whether `update` may return while the critics still train. See `overlap_updates`."""
        self._training: list[tuple[Tensor, Callable[[], Tensor]]] = []

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        config = assignment.learner
        for team in assignment.own_teams:
            critic = TeamCritic(assignment, spec, team)
            stacked_policy(critic.policy)
            if not critic.by_agent and len(team) > 1 and assignment.team_reward == "own":
                message = "one value cannot serve agents with their own rewards. Use agent."
                raise ConfigError(message, ("learner", "critic_values"))
            values = len(team) if critic.by_agent else 1
            check_minibatches(config, values * config.num_envs * config.rollout_steps)

    def begin(self, cells: Tensor) -> dict[str, NetworkController]:
        controllers = super().begin(cells)
        for critic in self.critics:
            if critic.late_rewards:
                critic.late_rewards = LateRewards(self.config.gamma)
        if self.config.critic_values == "team":  # The team's value takes in later rewards.
            for controller in controllers.values():
                controller.late_rewards = None
        return controllers

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        self.schedule(env_steps)
        estimates: dict[int, AdvantageEstimate] = {}
        losses: dict[int, Tensor] = {}
        for critic in self.critics:
            trainee = self.trainees[critic.name]
            cells = self.cells_of(critic.team)
            experience = critic.experience(rollout, rewards, cells)
            inputs = trainee.scale(experience) if get_pool() else None
            if not estimates:  # As much as can be has been done before this wait.
                self.finish_critics()
            batch = trainee.prepare(experience, inputs=inputs)
            estimates |= critic.estimates(batch, rollout, cells)
            if any(self._policy_of[a].name not in frozen for a in critic.team):
                loss = rewards.new_empty(self.population)
                self._training.append(
                    (loss, trainee.start_training(batch, derive(seed, critic.name)))
                )
                trainee.observe(experience)
                losses |= dict.fromkeys(critic.team, loss)
        experiences = {
            name: take_experience(controller, rollout, rewards)
            for name, controller in self.controllers.items()
            if name not in frozen
        }
        measured = self.train_actors(experiences, estimates, seed)
        metrics = {}
        for plan in self.assignment.policies:
            if plan.name in experiences:
                self.trainees[plan.name].observe(experiences[plan.name])
                metrics[plan.name] = dict(zip(METRICS, measured[plan.name], strict=True))
                metrics[plan.name]["value_loss"] = losses[plan.agents[0]]
        if not self.overlaps:
            self.finish_critics()
        return metrics

    def finish_critics(self) -> None:
        """Wait for the critics' gradient steps, and fill in the losses that `update` returned."""
        while self._training:
            loss, finish = self._training.pop()
            loss.copy_(finish()[METRICS.index("value_loss")])

    def train_actors(
        self,
        experiences: Mapping[str, Experience],
        estimates: Mapping[int, AdvantageEstimate],
        seed: int,
    ) -> dict[str, Tensor]:
        """Train on each agent's (P, 1, T, E) estimates, and return (4, P) metrics by policy."""
        metrics = {}
        for plan in self.assignment.policies:
            if plan.name in experiences:
                columns = zip(*(vars(estimates[a]).values() for a in plan.agents), strict=True)
                pooled = AdvantageEstimate(*(torch.stack(each, 3).flatten(2) for each in columns))
                trainee = self.trainees[plan.name]
                metrics[plan.name] = trainee.train(
                    trainee.prepare(experiences[plan.name], pooled), seed
                )
        return metrics


class HAPPO(MAPPO):
    """A team's agents update one after another, each allowing for those before it."""

    share = "none"

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        config = assignment.learner
        check_minibatches(config, config.num_envs * config.rollout_steps)
        super().check(assignment, spec)

    def train_actors(
        self,
        experiences: Mapping[str, Experience],
        estimates: Mapping[int, AdvantageEstimate],
        seed: int,
    ) -> dict[str, Tensor]:
        # Prepare all first, so that a shared policy's ratios are against the one that played.
        batches = {}
        for a, plan in self._policy_of.items():
            if plan.name in experiences:
                own = experiences[plan.name].part(plan.agents.index(a), len(plan.agents))
                estimate = AdvantageEstimate(*(x.flatten(2) for x in vars(estimates[a]).values()))
                batches[a] = self.trainees[plan.name].prepare(own, estimate)
        metrics: dict[str, Tensor] = {}
        for team in self.assignment.own_teams:
            order = [a for a in generator(seed, "order").permutation(team).tolist() if a in batches]
            factor: Tensor | float = 1.0
            for a in order:
                name, batch = self._policy_of[a].name, batches[a]
                trainee, advantages = self.trainees[name], batch.advantages.flatten(2) * factor
                weighted = replace(batch, advantages=advantages.view_as(batch.advantages))
                metrics[name] = trainee.train(weighted, derive(seed, a))
                if a != order[-1]:
                    weights = trainee.policy.weights(
                        trainee.genomes[:, : trainee.policy.trained_size]
                    )
                    log_ratio, _ = trainee.ratios_and_entropy(weights, batch)
                    factor = factor * (log_ratio * batch.weights.flatten(2)).exp()
        return metrics


class HAA2C(HAPPO):
    """HAPPO without the clip."""

    settings = (*_A2C, "critic_values")
    step = StackedA2C


class HATRPO(HAPPO):
    """HAPPO's order, with one natural-gradient step for each agent."""

    settings = (*_CRITIC, "max_kl", "critic_values")
    step = StackedTRPO


@contextmanager
def overlap_updates(learners: Iterable[object]) -> Iterator[None]:
    """Let centralised critics train on during the next rollout, which does not need them.

    Their weights and their losses may be read only after this block. A user's subclass might read
    them at any time, so it is left as it is.
    """
    built_in = [x for x in learners if isinstance(x, MAPPO) and type(x).__module__ == __name__]
    for learner in built_in:
        learner.overlaps = True
    yield
    for learner in built_in:
        learner.overlaps = False
        learner.finish_critics()


def explore_again(learners: Iterable[object]) -> None:
    """Tell the on-policy learners among these that their opponents have changed."""
    for learner in learners:
        if isinstance(learner, OnPolicyLearner):
            learner.must_explore = True
