"""HAD3QN (Zhong et al. 2024)."""

import copy
import math
from collections.abc import Sequence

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
from algatross.algorithms.learners.off_policy.replay import Batch
from algatross.core.errors import ConfigError
from algatross.core.spec import EnvSpec
from algatross.policies.off_policy_heads import EpsilonGreedyHead
from algatross.policies.stacked import Weights, stacked_policy
from algatross.policies.teams import PolicySpec

MAX_JOINT_ACTIONS = 4096
# One action moves a value far less than the state does, so its terms take smaller steps.
_ADVANTAGE_SCALE = 0.2


class JointQ:
    """Reads a team's dueling table, which has one block of outputs for each member.

    A block holds the state's value, a term for each member's each action, and a term for each
    joint action. The members' terms let what is learnt of one joint action carry over to others.
    """

    def __init__(self, outputs: Tensor, counts: Sequence[int]) -> None:
        blocks = outputs[0].unflatten(0, (len(counts), -1))
        self._value, *self._own, self._joint = blocks.split([1, *counts, math.prod(counts)], 1)
        # Adam moves a rarely seen term as fast as any, so their noise would drown the rest.
        self._joint_scale = max(counts) / math.prod(counts)
        self._strides = [math.prod(counts[seat + 1 :]) for seat in range(len(counts))]

    def at(self, actions: Sequence[Tensor]) -> Tensor:
        """(members, N) values of the members' (N,) actions."""

        def centred(terms: Tensor, index: Tensor) -> Tensor:
            return terms.gather(1, index.expand_as(self._value)) - terms.mean(1, True)

        joint = self._joint_scale * centred(self._joint, self._index(actions))
        return (self._value + _ADVANTAGE_SCALE * sum(map(centred, self._own, actions), joint))[:, 0]

    def responses(self, seat: int, actions: Sequence[Tensor]) -> Tensor:
        """(M, N): one member's value of each action given the others', up to scale and shift."""
        own = self._own[seat][seat]
        changes = torch.arange(len(own), device=own.device)[:, None] - actions[seat]
        index = self._index(actions) + changes * self._strides[seat]
        return own + self._joint_scale * self._joint[seat].gather(0, index)

    def _index(self, actions: Sequence[Tensor]) -> Tensor:
        return torch.stack([x * n for x, n in zip(actions, self._strides, strict=True)]).sum(0)


class HAD3QN(OffPolicyLearner):
    """Local Q networks that learn, one after another, their best response in a joint Q."""

    actions = ("Discrete",)
    head = "epsilon_greedy"
    settings = (*SETTINGS, "epsilon")

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        self.critics = [
            Critics(
                f"critic.{t[0]}",
                stacked_policy(_critic(assignment, spec, t), device),
                1,
                assignment,
            )
            for t in assignment.own_teams
        ]
        self._counts = [_counts(spec, team) for team in assignment.own_teams]
        by_team = [place for team in self.teams for place in team]
        self._rows = torch.tensor([by_team.index(p) for p in sorted(by_team)], device=device)
        for name, policy in self.policies.items():  # The cached policy keeps its own ε.
            head = EpsilonGreedyHead(policy.actions, device)
            head.epsilon, self.policies[name] = self.config.epsilon, copy.copy(policy)
            self.policies[name].head = head

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        for team in assignment.own_teams:
            if (joint := math.prod(_counts(spec, team))) > MAX_JOINT_ACTIONS:
                raise ConfigError(
                    f"had3qn values every joint action, and the team of '{spec.agents[team[0]]}' "
                    f"has {joint:,}, where the limit is {MAX_JOINT_ACTIONS:,}. Split it with "
                    "`teams`, or use an algorithm that fits, such as hasac, happo or mappo.",
                    ("algorithm",),
                )
            _critic(assignment, spec, team)

    def train(self, batch: Batch, order: Sequence[int]) -> Measured:
        # An agent that does not act counts as taking action 0. Critics are told who acts.
        taken = [action.max(0).indices for action in batch.actions]
        chosen = self.actors.each(_greedy, self.actors.views(batch.later), targets=True)
        seen = self.critics[0].seen(batch.now)
        later_seen = self.critics[0].seen(batch.later)
        later = self._values([c(c.target_weights, later_seen) for c in self.critics], chosen)
        outputs = [critic(critic.trainable, seen) for critic in self.critics]
        values = self._values(outputs, taken)[None]
        loss, measured = self.critic_losses(batch, values, self.scale.restored(later))
        slopes = torch.autograd.grad(loss, outputs)
        for critic, output, slope in zip(self.critics, outputs, slopes, strict=True):
            critic.step(output, self.rates.critic, slope)

        views, losses = self.actors.views(batch.now), torch.zeros_like(batch.present[:, 0])
        greedy = self.actors.each(_greedy, views)
        for team, output, counts in zip(self.teams, outputs, self._counts, strict=True):
            table = JointQ(output.detach(), counts)
            actions = [greedy[place] if place in order else taken[place] for place in team]
            for place in (each for each in order if each in team):
                view, weights = self.actors.one(place, views)
                seat = team.index(place)
                loss = _local_loss(view, weights, table.responses(seat, actions))
                self.actors.step(place, loss, self.rates.actor)
                with torch.no_grad():
                    losses[place], actions[seat] = loss, _greedy(view, weights)[0]
        self.move_targets()
        return measured | {"local_loss": losses}

    def _values(self, outputs: Sequence[Tensor], actions: Sequence[Tensor]) -> Tensor:
        """(L, N), standardised, from each team's outputs and each agent's action."""
        parts = [
            JointQ(own, counts).at([actions[place] for place in team])
            for team, own, counts in zip(self.teams, outputs, self._counts, strict=True)
        ]
        return torch.cat(parts).index_select(0, self._rows)


def _greedy(view: View, weights: Weights) -> Tensor:
    """(K, N): the allowed action with the highest local value, or 0 for one who does not act."""
    values = view.outputs(weights).where(view.mask, -math.inf)
    return values.max(1).indices * view.acting[:, 0].long()


def _local_loss(view: View, weights: Weights, responses: Tensor) -> Tensor:
    """How far one agent's outputs are from its (M, N) responses.

    A greedy choice depends only on the differences between allowed actions. They are small beside
    the values, so they alone are fitted, at a mean square of 1.
    """
    allowed, acting = view.mask[0].T.float(), view.acting[0, 0]

    def centred(values: Tensor) -> Tensor:
        return values.T - mean_where(values.T, allowed)[:, None]

    def mean_square(values: Tensor) -> Tensor:
        return mean_where(mean_where(values.square(), allowed), acting)

    targets = centred(responses)
    targets = targets * (mean_square(targets) + 1e-12).rsqrt()
    return mean_square(centred(view.outputs(weights)[0]) - targets)


def _counts(spec: EnvSpec, team: Sequence[int]) -> list[int]:
    return [spec.action_codecs[a].mask_size for a in team]


def _critic(assignment: Assignment, spec: EnvSpec, team: Sequence[int]) -> PolicySpec:
    counts = _counts(spec, team)
    return critic_spec(assignment, spec, 0, len(team) * (1 + sum(counts) + math.prod(counts)))
