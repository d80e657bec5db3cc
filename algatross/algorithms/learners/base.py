"""The base of every gradient learner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.backends.cuda.numerics import exact_convolutions
from algatross.core.errors import ConfigError
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.core.spaces import ActionCodec
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy

LearnerMetrics = dict[str, dict[str, Tensor]]
"""By policy, then by name: (P,) values."""
ACTION_KINDS = ("Box", "Discrete", "MultiDiscrete", "hybrid")


class Learner(ABC):
    """Trains P independent copies of some policies from rollouts. Subclass it to add an algorithm.

    The class attributes say what it supports and what it wants by default. `genomes` holds each
    policy's (P, G) weights, which `update` changes in place.
    """

    actions: ClassVar[Collection[str]] = ACTION_KINDS
    """The kinds of action space that it supports."""
    recurrent: ClassVar[bool] = True
    """Whether it can train a recurrent actor."""
    settings: ClassVar[Collection[str]] = ()
    """The keys of `learner` that it reads. Others that the user sets are reported as unused."""
    share: ClassVar[str] = "type"
    team_reward: ClassVar[str] = "own"
    local_critic: ClassVar[bool] = False
    """Whether each genome holds a critic of the agent's own observation."""
    head: ClassVar[str] = "plain"
    """How a network's outputs become actions: a name in `policies.stacked.HEADS`."""

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        self.assignment, self.config = assignment, assignment.learner
        self.spec, self.device, self.population = spec, device, population
        self.policies = {
            p.name: stacked_policy(p.policy_source.policy, device) for p in assignment.policies
        }
        self.genomes = {
            plan.name: make_initial_genome(plan, assignment.seed).repeat(population, 1).to(device)
            for plan in assignment.policies
        }
        self.controllers: dict[str, NetworkController] = {}

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        """Raise ConfigError, with a key under `learner` or `policy`, for what it cannot train."""
        config = assignment.learner
        ends = {
            "final_lr_share": config.final_lr_share or None,
            "final_entropy_coef": config.final_entropy_coef,
        }
        for key, value in ends.items():
            if value is not None and config.schedule_steps is None:
                raise ConfigError("this needs learner.schedule_steps. Add that.", ("learner", key))

    def begin(self, cells: Tensor) -> dict[str, NetworkController]:
        """Exploring controllers for fresh worlds, given their (A, P, E) `cells`.

        A policy's cells are laid out agent by agent.
        """
        self.cells = cells
        self.controllers = {
            plan.name: NetworkController(
                self.policies[plan.name], self.genomes[plan.name], self.cells_of(plan.agents), True
            )
            for plan in self.assignment.policies
        }
        return self.controllers

    def cells_of(self, agents: Collection[int]) -> Tensor:
        """(P, agents·E)"""
        return self.cells[list(agents)].transpose(0, 1).flatten(1)

    @abstractmethod
    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        """Learn from a rollout of `controllers`, given (T, A, B) rewards, pooled already.

        `env_steps` were taken before it, and every random draw must derive from `seed`. The
        policies named in `frozen` must stay as they are: they had no turn, or were replaced.
        """

    def state(self) -> dict[str, Tensor]:
        """All that a resume needs besides `genomes` and `replay`."""
        return {}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def replay(self) -> dict[str, Tensor]:
        """Stored experience, which is too large to keep with every epoch."""
        return {}

    def load_replay(self, replay: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Take back what `replay` gave."""

    def learn(
        self,
        rollout: Rollout,
        rewards: Tensor,
        env_steps: int,
        seed: int,
        frozen: Collection[str] = (),
    ) -> LearnerMetrics:
        """`update`, after which the controllers play on with the new weights."""
        with exact_convolutions(self.device):
            metrics = self.update(rollout, rewards, env_steps, seed, frozen)
        for name, controller in self.controllers.items():
            controller.decisions = []
            controller.load(self.genomes[name])
        return metrics


def make_initial_genome(plan: PolicyPlan, seed: int) -> Tensor:
    if plan.inherited is not None:
        return torch.tensor(plan.inherited[0])
    return stacked_policy(plan.policy_source.policy).new_genome(derive(seed, plan.name, "founder"))


def action_kind(codec: ActionCodec) -> str:
    """One of `ACTION_KINDS`."""
    if codec.continuous:
        return "hybrid" if codec.choices else "Box"
    return "Discrete" if len(codec.choices) == 1 else "MultiDiscrete"
