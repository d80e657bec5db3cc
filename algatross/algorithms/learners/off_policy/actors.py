"""The actors of an off-policy learner: how they explore, run on replay and are updated."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.off_policy.replay import ReplayObservation
from algatross.core.controller import Turn
from algatross.core.rollout import Rollout
from algatross.policies.controllers import NetworkController, RandomController
from algatross.policies.distributions import ActionHead
from algatross.policies.stacked import StackedPolicy, Weights


class Explorer(NetworkController):
    """A controller that acts at random while it is `warming_up`, and counts the steps played.

    The collector calls `forget` once in every step, greedy or not, if `remembers` is true. The
    count tells the learner whether any step was played that it did not store.
    """

    def __init__(self, policy: StackedPolicy, genomes: Tensor, cells: Tensor) -> None:
        super().__init__(policy, genomes, cells, exploring=True)
        self.warming_up, self.steps = False, 0
        self._random = RandomController(ActionHead(policy.actions, policy.device), cells)

    def act(self, turn: Turn) -> Tensor:
        return self._random.act(turn) if self.warming_up and self.stochastic else super().act(turn)

    def has_memory(self) -> bool:
        return True

    def forget(self, ended: Tensor) -> None:
        self.steps += 1


@dataclass(frozen=True)
class AgentView:
    """What K agents with the same architecture see in N world steps."""

    policy: StackedPolicy
    positions: list[int]
    """The agents' positions among the learner's agents."""
    inputs: Tensor  # (K, O, N), normalised
    mask: Tensor  # (K, M, N)
    acting: Tensor  # (K, 1, N)

    def outputs(self, weights: Weights) -> Tensor:
        """Return the (K, ·, N) outputs of the agents' actors."""
        return self.policy.actor.stacked(weights.actor, self.inputs, None)[0]

    def only(self, position: int) -> "AgentView":
        """Return the view of the one agent at `position`."""
        row = self.positions.index(position)
        parts = (tensor[row : row + 1] for tensor in (self.inputs, self.mask, self.acting))
        return AgentView(self.policy, [position], *parts)


class _Stack:
    """Agents whose actors run in one pass: those that share a policy, or an architecture."""

    def __init__(
        self, policy: StackedPolicy, genomes: Tensor, agents: list[int], positions: list[int]
    ) -> None:
        self.policy, self.genomes, self.positions = policy, genomes, positions
        self.trained = genomes[:, : policy.trained_size]
        self.targets = self.trained.clone()
        self.weights, self.target_weights = (
            policy.weights(rows.expand(len(agents), -1)) for rows in (self.trained, self.targets)
        )
        self._agents, self._positions = torch.tensor([agents, positions], device=policy.device)
        self.scaling = policy.input_scaling(genomes)

    def view(self, observations: ReplayObservation) -> AgentView:
        """Select and normalise what these agents see."""
        features = observations.features[: self.policy.observations.size].transpose(0, 1)
        mask = observations.mask[: self.policy.head.mask_size].transpose(0, 1)
        return AgentView(
            self.policy,
            self.positions,
            self.scaling(features.index_select(0, self._agents)),
            mask.index_select(0, self._positions),
            observations.acting.index_select(0, self._positions)[:, None],
        )


class Actors:
    """Holds every policy of an assignment, with its optimiser and its target network.

    An agent's *position* is its index in `assignment.agents`.
    """

    def __init__(
        self,
        assignment: Assignment,
        policies: Mapping[str, StackedPolicy],
        initial_genomes: Mapping[str, Tensor],
    ) -> None:
        self._plans, self._policies = assignment.policies, policies
        alike: dict[object, list[PolicyPlan]] = defaultdict(list)
        for plan in self._plans:
            alike[plan.name if len(plan.agents) > 1 else plan.policy_source.policy].append(plan)
        self._stacks: list[_Stack] = []
        rows: dict[str, Tensor] = {}
        for plans in alike.values():
            genomes = torch.cat([initial_genomes[plan.name] for plan in plans])
            rows |= {plan.name: genomes[row : row + 1] for row, plan in enumerate(plans)}
            agents = [a for plan in plans for a in plan.agents]
            positions = [assignment.agents.index(a) for a in agents]
            self._stacks.append(_Stack(policies[plans[0].name], genomes, agents, positions))
        self.genomes = {name: rows[name] for name in initial_genomes}
        self.names = [next(p.name for p in self._plans if a in p.agents) for a in assignment.agents]
        """The name of the policy at each position."""
        trained = {name: x[:, : policies[name].trained_size] for name, x in self.genomes.items()}
        self._weights = {name: policies[name].weights(x).trainable() for name, x in trained.items()}
        limit = assignment.learner.max_grad_norm
        self._adams = {name: StackedAdam(x, limit) for name, x in trained.items()}

    def observe(self, rollout: Rollout, frozen: Collection[str]) -> None:
        """Update the observation normalisers, which target networks share with trained ones."""
        assert rollout.features is not None
        for plan in self._plans:
            if plan.name not in frozen:
                policy = self._policies[plan.name]
                parts = [rollout.features[:, : policy.observations.size, a] for a in plan.agents]
                acting = torch.cat([rollout.acting[:, a] for a in plan.agents]).view(1, 1, -1)
                features = torch.cat(parts).transpose(0, 1).flatten(1)[None]
                policy.observe(self.genomes[plan.name], features, acting.float())
        for stack in self._stacks:
            stack.scaling = stack.policy.input_scaling(stack.genomes)

    def views(self, observations: ReplayObservation) -> list[AgentView]:
        """Return a view for each group of agents that runs in one pass."""
        return [stack.view(observations) for stack in self._stacks]

    def apply(
        self,
        act: Callable[[AgentView, Weights], Tensor],
        views: list[AgentView],
        targets: bool = False,
    ) -> list[Tensor]:
        """Call `act` on each view, and return the rows of its (K, ...) results by position.

        It is given the target networks' weights if `targets` is true.
        """
        rows: dict[int, Tensor] = {}
        for stack, view in zip(self._stacks, views, strict=True):
            result = act(view, stack.target_weights if targets else stack.weights)
            rows |= zip(stack.positions, result.unbind(), strict=True)
        return [rows[position] for position in range(len(rows))]

    def select(self, position: int, views: list[AgentView]) -> tuple[AgentView, Weights]:
        """Return one agent's view, and its weights as leaves of autograd's graph."""
        view = next(group for group in views if position in group.positions)
        return view.only(position), self._weights[self.names[position]]

    def step(self, position: int, loss: Tensor, rate: float) -> None:
        """Take one Adam step on `loss` for the policy of the agent at `position`."""
        name = self.names[position]
        gradients = torch.autograd.grad(loss, self._weights[name].parts(), materialize_grads=True)
        self._adams[name].step(gradients, [rate])

    def update_targets(self, tau: float) -> None:
        """Move the target networks a share `tau` of the way to the trained ones."""
        for stack in self._stacks:
            stack.targets.lerp_(stack.trained, tau)

    def state(self) -> dict[str, Tensor]:
        """Return the target networks and the optimisers' state."""
        state = {f"targets.{n}": stack.targets for n, stack in enumerate(self._stacks)}
        return state | {k: x for n, a in self._adams.items() for k, x in a.state(n).items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state` returned."""
        for number, stack in enumerate(self._stacks):
            stack.targets.copy_(state[f"targets.{number}"])
        for name, adam in self._adams.items():
            adam.load_state(name, state)
