"""HAD3QN (Zhong et al. 2024)."""

import copy
import math
from collections.abc import Sequence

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
from algatross.algorithms.learners.off_policy.replay import ReplayBatch
from algatross.core.errors import ConfigError
from algatross.core.spec import EnvSpec
from algatross.policies.off_policy_heads import EpsilonGreedyHead
from algatross.policies.stacked import Weights, stacked_policy
from algatross.policies.teams import PolicySpec

MAX_JOINT_ACTIONS = 4096
# One action moves a value far less than the state does, so its terms take smaller steps.
_ADVANTAGE_SCALE = 0.2


class JointQ:
    """A team's dueling Q table, read from outputs that have one block for each member.

    A block holds the state's value, a term for each action of each member, and a term for each
    joint action. The members' terms let what is learnt about one joint action carry over to others.
    """

    def __init__(self, outputs: Tensor, counts: Sequence[int]) -> None:
        blocks = outputs[0].unflatten(0, (len(counts), -1))
        self._value, *self._member_terms, self._joint = blocks.split(
            [1, *counts, math.prod(counts)], 1
        )
        # Adam moves a rarely seen term as fast as any other, so the joint terms are scaled down to
        # keep their noise from drowning the rest.
        self._joint_scale = max(counts) / math.prod(counts)
        self._strides = [math.prod(counts[seat + 1 :]) for seat in range(len(counts))]

    def at(self, actions: Sequence[Tensor]) -> Tensor:
        """Return the (members, N) values of a joint action, given each member's (N,) action."""

        def centre(terms: Tensor, index: Tensor) -> Tensor:
            return terms.gather(1, index.expand_as(self._value)) - terms.mean(1, True)

        joint = self._joint_scale * centre(self._joint, self._index(actions))
        return (
            self._value + _ADVANTAGE_SCALE * sum(map(centre, self._member_terms, actions), joint)
        )[:, 0]

    def responses(self, seat: int, actions: Sequence[Tensor]) -> Tensor:
        """Return one member's (M, N) action values given the others', up to scale and shift."""
        terms = self._member_terms[seat][seat]
        changes = torch.arange(len(terms), device=terms.device)[:, None] - actions[seat]
        index = self._index(actions) + changes * self._strides[seat]
        return terms + self._joint_scale * self._joint[seat].gather(0, index)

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
                stacked_policy(_make_critic_spec(assignment, spec, t), device),
                1,
                assignment,
            )
            for t in assignment.own_teams
        ]
        self._counts = [_counts(spec, team) for team in assignment.own_teams]
        by_team = [position for team in self.teams for position in team]
        self._rows = torch.tensor([by_team.index(p) for p in sorted(by_team)], device=device)
        for name, policy in self.policies.items():  # Copy it: the cached policy is shared.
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
            _make_critic_spec(assignment, spec, team)

    def train(self, batch: ReplayBatch, order: Sequence[int]) -> AgentMetrics:
        # An agent that does not act counts as taking action 0. Critics are told who acts.
        taken = [action.max(0).indices for action in batch.actions]
        chosen = self.actors.apply(
            _greedy, self.actors.views(batch.next_observations), targets=True
        )
        state_inputs = self.critics[0].state_inputs(batch.observations)
        next_inputs = self.critics[0].state_inputs(batch.next_observations)
        next_values = self._values([c(c.target_weights, next_inputs) for c in self.critics], chosen)
        outputs = [critic(critic.trainable, state_inputs) for critic in self.critics]
        values = self._values(outputs, taken)[None]
        loss, metrics = self.critic_losses(batch, values, self.scale.denormalise(next_values))
        grads = torch.autograd.grad(loss, outputs)
        for critic, output, grad in zip(self.critics, outputs, grads, strict=True):
            critic.step(output, self.rates.critic, grad)

        views, losses = self.actors.views(batch.observations), torch.zeros_like(batch.present[:, 0])
        greedy = self.actors.apply(_greedy, views)
        for team, output, counts in zip(self.teams, outputs, self._counts, strict=True):
            table = JointQ(output.detach(), counts)
            actions = [
                greedy[position] if position in order else taken[position] for position in team
            ]
            for position in (p for p in order if p in team):
                view, weights = self.actors.select(position, views)
                seat = team.index(position)
                loss = _local_loss(view, weights, table.responses(seat, actions))
                self.actors.step(position, loss, self.rates.actor)
                with torch.no_grad():
                    losses[position], actions[seat] = loss, _greedy(view, weights)[0]
        self.update_targets()
        return metrics | {"local_loss": losses}

    def _values(self, outputs: Sequence[Tensor], actions: Sequence[Tensor]) -> Tensor:
        """Return (L, N) normalised values, given each team's outputs and each agent's action."""
        parts = [
            JointQ(output, counts).at([actions[position] for position in team])
            for team, output, counts in zip(self.teams, outputs, self._counts, strict=True)
        ]
        return torch.cat(parts).index_select(0, self._rows)


def _greedy(view: AgentView, weights: Weights) -> Tensor:
    """Return the (K, N) allowed actions of the highest local value, or 0 for an idle agent."""
    values = view.outputs(weights).where(view.mask, -math.inf)
    return values.max(1).indices * view.acting[:, 0].long()


def _local_loss(view: AgentView, weights: Weights, responses: Tensor) -> Tensor:
    """Return the squared error between one agent's outputs and its (M, N) responses.

    A greedy choice depends only on the differences between allowed actions. These are small beside
    the values, so only they are fitted, scaled to a mean square of 1.
    """
    allowed, acting = view.mask[0].T.float(), view.acting[0, 0]

    def centre(values: Tensor) -> Tensor:
        return values.T - mean_where(values.T, allowed)[:, None]

    def mean_square(values: Tensor) -> Tensor:
        return mean_where(mean_where(values.square(), allowed), acting)

    targets = centre(responses)
    targets = targets * (mean_square(targets) + 1e-12).rsqrt()
    return mean_square(centre(view.outputs(weights)[0]) - targets)


def _counts(spec: EnvSpec, team: Sequence[int]) -> list[int]:
    return [spec.action_codecs[a].mask_size for a in team]


def _make_critic_spec(assignment: Assignment, spec: EnvSpec, team: Sequence[int]) -> PolicySpec:
    counts = _counts(spec, team)
    return make_critic_spec(assignment, spec, 0, len(team) * (1 + sum(counts) + math.prod(counts)))
