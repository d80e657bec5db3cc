"""A learner's actors: exploring with them, running them on replay, and stepping them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.off_policy.replay import Moment
from algatross.core.controller import Turn
from algatross.core.rollout import Rollout
from algatross.policies.controllers import NetworkController, RandomController
from algatross.policies.distributions import ActionHead
from algatross.policies.stacked import StackedPolicy, Weights


class Explorer(NetworkController):
    """Explores at random while it is `warming_up`, and counts the steps that pass."""

    def __init__(self, policy: StackedPolicy, genomes: Tensor, cells: Tensor) -> None:
        super().__init__(policy, genomes, cells, exploring=True)
        self.warming_up, self.steps = False, 0
        self._random = RandomController(ActionHead(policy.actions, policy.device), cells)

    def act(self, turn: Turn) -> Tensor:
        return self._random.act(turn) if self.warming_up and self.stochastic else super().act(turn)

    def remembers(self) -> bool:
        return True

    def forget(self, ended: Tensor) -> None:
        self.steps += 1


@dataclass(frozen=True)
class View:
    """What K agents with one architecture see in N worlds."""

    policy: StackedPolicy
    places: list[int]
    """Their numbers among the learner's agents."""
    inputs: Tensor  # (K, O, N), normalised
    mask: Tensor  # (K, M, N)
    acting: Tensor  # (K, 1, N)

    def outputs(self, weights: Weights) -> Tensor:
        return self.policy.actor.stacked(weights.actor, self.inputs, None)[0]

    def only(self, place: int) -> "View":
        row = self.places.index(place)
        parts = (each[row : row + 1] for each in (self.inputs, self.mask, self.acting))
        return View(self.policy, [place], *parts)


class _Stack:
    """Agents that run in one pass, a row each: those of one shared policy, or of equal ones."""

    def __init__(
        self, policy: StackedPolicy, genomes: Tensor, agents: list[int], places: list[int]
    ) -> None:
        self.policy, self.genomes, self.places = policy, genomes, places
        self.trained = genomes[:, : policy.trained_size]
        self.targets = self.trained.clone()
        self.weights, self.target_weights = (
            policy.weights(each.expand(len(agents), -1)) for each in (self.trained, self.targets)
        )
        self._agents, self._places = torch.tensor([agents, places], device=policy.device)
        self.scaling = policy.input_scaling(genomes)

    def view(self, moment: Moment) -> View:
        features = moment.features[: self.policy.observations.size].transpose(0, 1)
        mask = moment.mask[: self.policy.head.mask_size].transpose(0, 1)
        return View(
            self.policy,
            self.places,
            self.scaling(features.index_select(0, self._agents)),
            mask.index_select(0, self._places),
            moment.acting.index_select(0, self._places)[:, None],
        )


class Actors:
    """Every policy of an assignment, with its optimiser and its target network.

    An agent's *place* is its number among the assignment's agents.
    """

    def __init__(
        self,
        assignment: Assignment,
        policies: Mapping[str, StackedPolicy],
        founders: Mapping[str, Tensor],
    ) -> None:
        self._plans, self._policies = assignment.policies, policies
        alike: dict[object, list[PolicyPlan]] = defaultdict(list)
        for plan in self._plans:
            alike[plan.name if len(plan.agents) > 1 else plan.policy_source.policy].append(plan)
        self._stacks: list[_Stack] = []
        rows: dict[str, Tensor] = {}
        for plans in alike.values():
            genomes = torch.cat([founders[plan.name] for plan in plans])
            rows |= {plan.name: genomes[row : row + 1] for row, plan in enumerate(plans)}
            agents = [a for plan in plans for a in plan.agents]
            places = [assignment.agents.index(a) for a in agents]
            self._stacks.append(_Stack(policies[plans[0].name], genomes, agents, places))
        self.genomes = {name: rows[name] for name in founders}
        self.names = [next(p.name for p in self._plans if a in p.agents) for a in assignment.agents]
        """The policy in each place."""
        trained = {name: x[:, : policies[name].trained_size] for name, x in self.genomes.items()}
        self._weights = {name: policies[name].weights(x).trainable() for name, x in trained.items()}
        limit = assignment.learner.max_grad_norm
        self._adams = {name: StackedAdam(x, limit) for name, x in trained.items()}

    def observe(self, rollout: Rollout, frozen: Collection[str]) -> None:
        """Update the normalisers. A target network uses its trained network's."""
        assert rollout.features is not None
        for plan in self._plans:
            if plan.name not in frozen:
                policy = self._policies[plan.name]
                seen = [rollout.features[:, : policy.observations.size, a] for a in plan.agents]
                acting = torch.cat([rollout.acting[:, a] for a in plan.agents]).view(1, 1, -1)
                features = torch.cat(seen).transpose(0, 1).flatten(1)[None]
                policy.observe(self.genomes[plan.name], features, acting.float())
        for stack in self._stacks:
            stack.scaling = stack.policy.input_scaling(stack.genomes)

    def views(self, moment: Moment) -> list[View]:
        return [stack.view(moment) for stack in self._stacks]

    def each(
        self, act: Callable[[View, Weights], Tensor], views: list[View], targets: bool = False
    ) -> list[Tensor]:
        """Call `act` on each view. Returns the rows of its (K, ...) results, by place."""
        rows: dict[int, Tensor] = {}
        for stack, view in zip(self._stacks, views, strict=True):
            result = act(view, stack.target_weights if targets else stack.weights)
            rows |= zip(stack.places, result.unbind(), strict=True)
        return [rows[place] for place in range(len(rows))]

    def one(self, place: int, views: list[View]) -> tuple[View, Weights]:
        """One agent's view, and its weights as leaves of autograd's graph."""
        view = next(each for each in views if place in each.places)
        return view.only(place), self._weights[self.names[place]]

    def step(self, place: int, loss: Tensor, rate: float) -> None:
        name = self.names[place]
        gradients = torch.autograd.grad(loss, self._weights[name].parts(), materialize_grads=True)
        self._adams[name].step(gradients, [rate])

    def move_targets(self, tau: float) -> None:
        for stack in self._stacks:
            stack.targets.lerp_(stack.trained, tau)

    def state(self) -> dict[str, Tensor]:
        state = {f"targets.{n}": stack.targets for n, stack in enumerate(self._stacks)}
        return state | {k: x for n, a in self._adams.items() for k, x in a.state(n).items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for number, stack in enumerate(self._stacks):
            stack.targets.copy_(state[f"targets.{number}"])
        for name, adam in self._adams.items():
            adam.load_state(name, state)
