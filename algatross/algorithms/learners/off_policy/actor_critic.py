"""DDPG and TD3 learners, and HASAC's base: actors that maximise a critic of the joint action."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.off_policy.actors import AgentView
from algatross.algorithms.learners.off_policy.critics import Critics, make_critic_spec
from algatross.algorithms.learners.off_policy.learner import (
    SETTINGS,
    AgentMetrics,
    OffPolicyLearner,
    mean_where,
)
from algatross.algorithms.learners.off_policy.replay import (
    ReplayBatch,
    ReplayLayout,
    ReplayObservation,
)
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import Weights, stacked_policy
from algatross.policies.teams import PolicySpec

ActionValueFunction = Callable[[Tensor], Tensor]
"""Maps one agent's (size, ..., N) actions to (..., N) values, with the others' held fixed."""


class ActorCritic(OffPolicyLearner):
    """The base of learners whose critics take the actions of all their agents, rivals included."""

    twins: ClassVar[int] = 1
    """The number of critics for each team. Targets use the lowest of their values."""
    critics_per_actor: ClassVar[int] = 1
    """The number of those critics whose lowest value an actor maximises."""
    sequential: ClassVar[bool] = True
    """Whether an actor responds to the others' latest policies, or to their stored actions."""

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        policy, count = stacked_policy(_make_critic_spec(assignment, spec), device), len(self.teams)
        self.critic = Critics("critic", policy, self.twins * count, assignment)  # (twin, team)
        self.critics = [self.critic]
        self._critic_by_position = {
            position: (
                policy.weights(self.critic.trained[number::count][: self.critics_per_actor]),
                seat,
            )
            for number, team in enumerate(self.teams)
            for seat, position in enumerate(team)
        }
        width = policy.head.outputs
        rows = {p: n * width + s for n, team in enumerate(self.teams) for s, p in enumerate(team)}
        self._rows = torch.tensor([rows[position] for position in sorted(rows)], device=device)

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        _make_critic_spec(assignment, spec)

    @abstractmethod
    def act(self, view: AgentView, weights: Weights) -> Tensor:
        """Return the agents' (K, size, N) encoded actions, which are 0 where one does not act."""

    @abstractmethod
    def next_values(self, observations: ReplayObservation) -> Tensor:
        """Return the (L, N) values that targets bootstrap from, in the reward's units."""

    @abstractmethod
    def actor_losses(
        self, view: AgentView, weights: Weights, q_value: ActionValueFunction
    ) -> Tensor:
        """Return one agent's (N,) losses, given the critic's value of its actions."""

    def train(self, batch: ReplayBatch, order: Sequence[int]) -> AgentMetrics:
        state_inputs = self.critic.state_inputs(batch.observations)
        values = self.values(self.critic.trainable, state_inputs, batch.actions)
        loss, metrics = self.critic_losses(batch, values, self.next_values(batch.next_observations))
        self.critic.step(loss, self.rates.critic)
        if self.actors_are_due():
            self.train_actors(batch, state_inputs, order)
            self.update_targets()
        return metrics

    def actors_are_due(self) -> bool:
        """Return whether this gradient step also updates the actors and the target networks."""
        return True

    def train_actors(self, batch: ReplayBatch, state_inputs: Tensor, order: Sequence[int]) -> None:
        """Take one gradient step for each of the agents in `order`, one after another."""
        views, actions = self.actors.views(batch.observations), list(batch.actions)
        if self.sequential and len(order) > 1:
            current = self.actors.apply(self.act, views)
            actions = [current[p] if p in order else x for p, x in enumerate(actions)]
        for position in order:
            view, weights = self.actors.select(position, views)
            losses = self.actor_losses(
                view, weights, partial(self._evaluate_action, position, state_inputs, actions)
            )
            self.actors.step(position, mean_where(losses, view.acting[0, 0]), self.rates.actor)
            if self.sequential and position != order[-1]:
                with torch.no_grad():
                    actions[position] = self.act(view, weights)[0]

    def values(self, weights: Weights, state_inputs: Tensor, actions: Sequence[Tensor]) -> Tensor:
        """Return the (twins, L, N) normalised values of a joint action."""
        outputs = self.critic(weights, torch.cat([state_inputs, *actions]))
        return outputs.reshape(self.twins, -1, state_inputs.shape[1]).index_select(1, self._rows)

    def target_values(self, observations: ReplayObservation, actions: Sequence[Tensor]) -> Tensor:
        """Return the target critics' lowest (L, N) values, in the reward's units."""
        values = self.values(
            self.critic.target_weights, self.critic.state_inputs(observations), actions
        )
        return self.scale.denormalise(values.amin(0))

    def sample_noise_like(self, like: Tensor) -> Tensor:
        """Draw standard normal noise in the shape of `like`."""
        return torch.randn(like.shape, generator=self.noise, device=self.device)

    def _evaluate_action(
        self, position: int, state_inputs: Tensor, actions: Sequence[Tensor], action: Tensor
    ) -> Tensor:
        parts = [state_inputs, *actions]
        if action.dim() == 3:
            parts = [part[:, None].expand(-1, action.shape[1], -1) for part in parts]
        parts[1 + position] = action
        weights, seat = self._critic_by_position[position]
        values = self.critic(weights, torch.cat(parts).flatten(1))[:, seat]
        return (values[0] if self.critics_per_actor == 1 else torch.minimum(*values)).view(
            action.shape[1:]
        )


class HADDPG(ActorCritic):
    """Deterministic actors that update one after another (Zhong et al. 2024)."""

    actions = ("Box",)
    head = "deterministic"
    settings: ClassVar[Collection[str]] = (*SETTINGS, "exploration_noise", "saturation_penalty")

    def begin(self, cells: Tensor) -> dict[str, NetworkController]:
        # Kept in the genome, so that a saved team samples as this one explores.
        noise = self.config.exploration_noise
        log_std = math.log(noise) if noise else self.assignment.policy.log_std_init
        for name, policy in self.policies.items():
            policy.weights(self.genomes[name][:, : policy.trained_size]).log_std.fill_(log_std)
        return super().begin(cells)

    def act(self, view: AgentView, weights: Weights) -> Tensor:
        return view.outputs(weights).tanh() * view.acting

    def target_action(self, view: AgentView, weights: Weights) -> Tensor:
        """Return the actions that the target critics are asked to value."""
        return self.act(view, weights)

    def next_values(self, observations: ReplayObservation) -> Tensor:
        actions = self.actors.apply(
            self.target_action, self.actors.views(observations), targets=True
        )
        return self.target_values(observations, actions)

    def actor_losses(
        self, view: AgentView, weights: Weights, q_value: ActionValueFunction
    ) -> Tensor:
        outputs = view.outputs(weights)[0]
        return self.config.saturation_penalty * outputs.square().mean(0) - q_value(outputs.tanh())


class HATD3(HADDPG):
    """HADDPG with twin critics, noise on target actions, and delayed actors."""

    twins = 2
    settings = (*HADDPG.settings, "target_noise", "target_noise_clip", "policy_delay")

    def actors_are_due(self) -> bool:
        return self.steps % self.config.policy_delay == 0

    def target_action(self, view: AgentView, weights: Weights) -> Tensor:
        action, limit = self.act(view, weights), self.config.target_noise_clip
        noise = self.sample_noise_like(action).mul_(self.config.target_noise).clamp_(-limit, limit)
        return action.addcmul_(noise, view.acting).clamp_(-1, 1)


class MADDPG(HADDPG):
    """DDPG in which each actor responds to the others' stored actions (Lowe et al. 2017)."""

    sequential = False


class MATD3(HATD3):
    """MADDPG with TD3's three changes."""

    sequential = False


def _make_critic_spec(assignment: Assignment, spec: EnvSpec) -> PolicySpec:
    actions = sum(ReplayLayout(assignment, spec).actions)
    return make_critic_spec(assignment, spec, actions, max(map(len, assignment.own_teams)))
