"""Actors that climb a critic of the joint action: the DDPG and TD3 learners, and HASAC's base."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.off_policy.actors import View
from algatross.algorithms.learners.off_policy.critics import Critics, critic_spec
from algatross.algorithms.learners.off_policy.learner import (
    SETTINGS,
    Measured,
    OffPolicyLearner,
    mean_where,
)
from algatross.algorithms.learners.off_policy.replay import Batch, Moment, ReplayLayout
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import Weights, stacked_policy
from algatross.policies.teams import PolicySpec

ArchiveEvaluator = Callable[[Tensor], Tensor]
"""From one agent's (size, ..., N) actions to its (..., N) values, with the others' held fixed."""


class ActorCritic(OffPolicyLearner):
    """Critics take the actions of all the learner's agents, its rivals' too."""

    twins: ClassVar[int] = 1
    """Critics for each team. Targets take the lowest."""
    judges: ClassVar[int] = 1
    """How many of them an actor takes the lowest of."""
    sequential: ClassVar[bool] = True
    """Whether an actor answers the others' latest policies, or else their actions in replay."""

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        policy, count = stacked_policy(_critic(assignment, spec), device), len(self.teams)
        self.critic = Critics("critic", policy, self.twins * count, assignment)  # (twin, team)
        self.critics = [self.critic]
        self._seats = {
            place: (policy.weights(self.critic.trained[number::count][: self.judges]), seat)
            for number, team in enumerate(self.teams)
            for seat, place in enumerate(team)
        }
        width = policy.head.outputs
        rows = {p: n * width + s for n, team in enumerate(self.teams) for s, p in enumerate(team)}
        self._rows = torch.tensor([rows[place] for place in sorted(rows)], device=device)

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        _critic(assignment, spec)

    @abstractmethod
    def act(self, view: View, weights: Weights) -> Tensor:
        """(K, size, N) encoded actions, 0 where an agent does not act."""

    @abstractmethod
    def later_values(self, moment: Moment) -> Tensor:
        """(L, N), in the reward's units."""

    @abstractmethod
    def actor_losses(self, view: View, weights: Weights, judge: ArchiveEvaluator) -> Tensor:
        """(N,), for one agent."""

    def train(self, batch: Batch, order: Sequence[int]) -> Measured:
        seen = self.critic.seen(batch.now)
        values = self.values(self.critic.trainable, seen, batch.actions)
        loss, measured = self.critic_losses(batch, values, self.later_values(batch.later))
        self.critic.step(loss, self.rates.critic)
        if self.actors_are_due():
            self.train_actors(batch, seen, order)
            self.move_targets()
        return measured

    def actors_are_due(self) -> bool:
        return True

    def train_actors(self, batch: Batch, seen: Tensor, order: Sequence[int]) -> None:
        views, actions = self.actors.views(batch.now), list(batch.actions)
        if self.sequential and len(order) > 1:
            present = self.actors.each(self.act, views)
            actions = [present[p] if p in order else x for p, x in enumerate(actions)]
        for place in order:
            view, weights = self.actors.one(place, views)
            losses = self.actor_losses(view, weights, partial(self._judge, place, seen, actions))
            self.actors.step(place, mean_where(losses, view.acting[0, 0]), self.rates.actor)
            if self.sequential and place != order[-1]:
                with torch.no_grad():
                    actions[place] = self.act(view, weights)[0]

    def values(self, weights: Weights, seen: Tensor, actions: Sequence[Tensor]) -> Tensor:
        """(twins, L, N), standardised."""
        outputs = self.critic(weights, torch.cat([seen, *actions]))
        return outputs.reshape(self.twins, -1, seen.shape[1]).index_select(1, self._rows)

    def target_values(self, moment: Moment, actions: Sequence[Tensor]) -> Tensor:
        """(L, N), in the reward's units."""
        values = self.values(self.critic.target_weights, self.critic.seen(moment), actions)
        return self.scale.restored(values.amin(0))

    def normal(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.noise, device=self.device)

    def _judge(self, place: int, seen: Tensor, actions: Sequence[Tensor], own: Tensor) -> Tensor:
        parts = [seen, *actions]
        if own.dim() == 3:
            parts = [part[:, None].expand(-1, own.shape[1], -1) for part in parts]
        parts[1 + place] = own
        weights, seat = self._seats[place]
        values = self.critic(weights, torch.cat(parts).flatten(1))[:, seat]
        return (values[0] if self.judges == 1 else torch.minimum(*values)).view(own.shape[1:])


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

    def act(self, view: View, weights: Weights) -> Tensor:
        return view.outputs(weights).tanh() * view.acting

    def target_action(self, view: View, weights: Weights) -> Tensor:
        return self.act(view, weights)

    def later_values(self, moment: Moment) -> Tensor:
        actions = self.actors.each(self.target_action, self.actors.views(moment), targets=True)
        return self.target_values(moment, actions)

    def actor_losses(self, view: View, weights: Weights, judge: ArchiveEvaluator) -> Tensor:
        outputs = view.outputs(weights)[0]
        return self.config.saturation_penalty * outputs.square().mean(0) - judge(outputs.tanh())


class HATD3(HADDPG):
    """HADDPG with twin critics, noise on target actions, and delayed actors."""

    twins = 2
    settings = (*HADDPG.settings, "target_noise", "target_noise_clip", "policy_delay")

    def actors_are_due(self) -> bool:
        return self.steps % self.config.policy_delay == 0

    def target_action(self, view: View, weights: Weights) -> Tensor:
        action, limit = self.act(view, weights), self.config.target_noise_clip
        noise = self.normal(action).mul_(self.config.target_noise).clamp_(-limit, limit)
        return action.addcmul_(noise, view.acting).clamp_(-1, 1)


class MADDPG(HADDPG):
    """Each actor answers the others' actions in replay (Lowe et al. 2017)."""

    sequential = False


class MATD3(HATD3):
    """MADDPG with TD3's three changes."""

    sequential = False


def _critic(assignment: Assignment, spec: EnvSpec) -> PolicySpec:
    actions = sum(ReplayLayout(assignment, spec).actions)
    return critic_spec(assignment, spec, actions, max(map(len, assignment.own_teams)))
