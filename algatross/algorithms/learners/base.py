"""The base of every gradient learner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.backends.cuda.numerics import exact_convolutions
from algatross.core.errors import ConfigError
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.core.spaces import ActionCodec
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy

LearnerMetrics = dict[str, dict[str, Tensor]]
"""The (P,) values of each metric, by the policy's name and then by the metric's."""
ACTION_KINDS = ("Box", "Discrete", "MultiDiscrete", "hybrid")


class Learner(ABC):
    """Trains P independent copies of some policies from rollouts. Subclass it to add an algorithm.

    P is 1 for a single team. On an island it is the number of candidates, and in a weight sweep the
    number of weight vectors. The class attributes say what the learner supports and what it wants
    by default. The keyword parameters of a subclass's constructor are set by `params` in YAML.

    Args:
        assignment: The policies to train, and the settings to train them with.
        spec: The environment's agents and spaces.
        device: Where the tensors live.
        population: The number of copies, P.

    Attributes:
        genomes: Each policy's (P, G) weights, which `update` changes in place.
        policies: Each policy's networks, as functions of its genomes.
        controllers: What played each policy in the last rollout.
        config: The config's `learner` block.

    Example:
        class RandomWalk(algatross.Learner):
            def __init__(self, *given, sigma: float = 0.01):
                super().__init__(*given)
                self.sigma = sigma

            def update(self, rollout, rewards, env_steps, seed, frozen):
                noise = torch.Generator(self.device).manual_seed(seed)
                for name in sorted(self.genomes.keys() - frozen):
                    actors = self.genomes[name][:, : self.policies[name].actor_size]
                    actors += actors.new_empty(actors.shape).normal_(0, self.sigma, generator=noise)
                return {}
    """

    actions: ClassVar[Collection[str]] = ACTION_KINDS
    """The kinds of action space that it supports."""
    recurrent: ClassVar[bool] = True
    """Whether it can train a recurrent actor."""
    settings: ClassVar[Collection[str]] = ()
    """The keys of `learner` that it reads. Others that the user sets are reported as unused."""
    share: ClassVar[str] = "type"
    """Its default for `policy.share`."""
    team_reward: ClassVar[str] = "own"
    """Its default for `team_reward`."""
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
        """Return exploring controllers for fresh worlds, given their (A, P, E) `cells`.

        A policy's cells are laid out agent by agent.
        """
        self.cells = cells
        self.controllers = {
            plan.name: NetworkController(
                self.policies[plan.name], self.genomes[plan.name], self.cells_of(plan.agents), True
            )
            for plan in self.assignment.policies
        }
        for controller in self.controllers.values():
            controller.late_rewards = LateRewards(self.config.gamma)
        return self.controllers

    def cells_of(self, agents: Collection[int]) -> Tensor:
        """Return the (P, agents·E) cells in which each copy plays these agents."""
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
        """Return all that a resume needs besides `genomes` and `replay`, by name."""
        return {}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Take back what `state` returned. By default this copies into its tensors."""
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def replay(self) -> dict[str, Tensor]:
        """Return stored experience, which is too large to keep with every epoch.

        A learner that overrides this is off-policy, and so trains only a single team.
        """
        return {}

    def load_replay(self, replay: Mapping[str, Tensor]) -> None:  # noqa: B027
        """Take back what `replay` returned."""

    def networks(self) -> dict[str, Tensor]:
        """Return the (P, ·) weights that make up a copy: `genomes`, and any shared critics.

        An island keeps these for each member. Everything else starts afresh for each candidate.
        """
        return self.genomes

    def copy_members(self, sources: Sequence[int]) -> None:
        """Make each copy p a clone of the copy `sources[p]`. By default only `networks` change."""
        for stack in self.networks().values():
            stack.copy_(stack[list(sources)])

    def learn(
        self,
        rollout: Rollout,
        rewards: Tensor,
        env_steps: int,
        seed: int,
        frozen: Collection[str] = (),
    ) -> LearnerMetrics:
        """Call `update`, and have the controllers play on with the new weights."""
        with exact_convolutions(self.device):
            metrics = self.update(rollout, rewards, env_steps, seed, frozen)
        for name, controller in self.controllers.items():
            controller.decisions = []
            controller.load(self.genomes[name])
        return metrics


def takes_bytes(learner: object) -> bool:
    """Return whether a learner, or its class, can be given rollouts whose features are packed.

    A user's learner is always given floats, and so is the one that follows CleanRL.
    """
    module = (learner if isinstance(learner, type) else type(learner)).__module__
    return module.startswith("algatross.") and not module.endswith("cleanrl_ppo")


def make_initial_genome(plan: PolicyPlan, seed: int) -> Tensor:
    """Return the genome that a policy starts from: a warm start's, or else a random one."""
    if plan.inherited is not None:
        return torch.tensor(plan.inherited[0])
    return stacked_policy(plan.policy_source.policy).new_genome(derive(seed, plan.name, "founder"))


def action_kind(codec: ActionCodec) -> str:
    """Return which of `ACTION_KINDS` an action space is."""
    if codec.continuous:
        return "hybrid" if codec.choices else "Box"
    return "Discrete" if len(codec.choices) == 1 else "MultiDiscrete"
