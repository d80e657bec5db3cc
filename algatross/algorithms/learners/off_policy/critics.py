"""Centralised Q networks."""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import unbounded, world_space
from algatross.algorithms.learners.off_policy.replay import Moment
from algatross.core.errors import ConfigError, InputError
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.policies.normalisers import Normaliser
from algatross.policies.stacked import InputScaling, StackedPolicy, Weights, stacked_policy
from algatross.policies.teams import PolicySpec

_VALUE_MEMORY = 200  # batches


def critic_spec(assignment: Assignment, spec: EnvSpec, actions: int, outputs: int) -> PolicySpec:
    """`policy.critic`, from the world, who acts and `actions` more inputs, to `outputs` values."""
    config = assignment.policy
    seen = spaces.Tuple([world_space(spec), unbounded(len(assignment.agents) + actions)])
    stacked_policy(PolicySpec.of(seen, spaces.Discrete(1), config, "critic"))
    # A genome's own critic has one output, so this network takes the place of an actor.
    as_actor = config.model_copy(update={"actor": config.critic})
    described = PolicySpec.of(seen, spaces.Discrete(outputs), as_actor, "actor")
    try:
        stacked_policy(described)
    except ConfigError as error:
        raise ConfigError(str(error), ("critic", *error.key[1:])) from error
    return described


class Critics:
    """K networks of one architecture that see the same inputs, with their targets."""

    def __init__(
        self, name: str, policy: StackedPolicy, count: int, assignment: Assignment
    ) -> None:
        self.name, self.policy = name, policy
        seeds = [derive(assignment.seed, name, assignment.agents, k) for k in range(count)]
        self.genomes = torch.stack([policy.new_genome(seed) for seed in seeds]).to(policy.device)
        self.trained = self.genomes[:, : policy.trained_size]
        self.targets = self.trained.clone()
        self.weights, self.target_weights = map(policy.weights, (self.trained, self.targets))
        self.trainable = self.weights.trainable()
        self._adam = StackedAdam(self.trained, assignment.learner.max_grad_norm)
        self._scaling = InputScaling(None)

    def observe(self, world: Tensor) -> None:
        """Update the first genome's normaliser, which serves all, with (F, N) views of the world.

        The other inputs lie within ±1 already.
        """
        size, count = world.shape
        padded = torch.cat([world, world.new_zeros(self.policy.observations.size - size, count)])
        self.policy.observe(self.genomes[:1], padded[None], world.new_ones(1, 1, count))
        if both := self.policy.input_scaling(self.genomes[:1]).mean_and_scale:
            self._scaling = InputScaling((both[0][0, :size], both[1][0, :size]))

    def seen(self, moment: Moment) -> Tensor:
        """The inputs that come before the actions."""
        return torch.cat([self._scaling(moment.world), moment.acting])

    def __call__(self, weights: Weights, inputs: Tensor) -> Tensor:
        """From (inputs, N) to (K, outputs, N)."""
        stacked = inputs.expand(len(weights.log_std), -1, -1)
        return self.policy.actor.stacked(weights.actor, stacked, None)[0]

    def step(self, result: Tensor, rate: float, slope: Tensor | None = None) -> None:
        """Descend a loss: `result` itself, or one that has this `slope` in `result`."""
        leaves = list(self.trainable.actor.values())
        self._adam.step(torch.autograd.grad(result, leaves, slope, materialize_grads=True), [rate])

    def move_targets(self, tau: float) -> None:
        self.targets.lerp_(self.trained, tau)

    def state(self) -> dict[str, Tensor]:
        own = {f"{self.name}.genomes": self.genomes, f"{self.name}.targets": self.targets}
        return own | self._adam.state(self.name)

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        if state[f"{self.name}.genomes"].shape != self.genomes.shape:
            raise InputError(
                "The run's critics saw a world of another size. That cannot change on a resume: "
                "keep `env` as it was, or start a new run."
            )
        self.genomes.copy_(state[f"{self.name}.genomes"])
        self.targets.copy_(state[f"{self.name}.targets"])
        self._adam.load_state(self.name, state)


class ValueScale:
    """Critics give each agent's value in running deviations from its mean, so any unit works."""

    def __init__(self, agents: int, device: torch.device) -> None:
        self.statistics = torch.zeros(3, agents, 1, 1, device=device)
        self._normaliser = Normaliser(*self.statistics)

    def deviations(self) -> Tensor:
        """(L, 1)"""
        return self._normaliser.deviation()[:, 0]

    def restored(self, values: Tensor) -> Tensor:
        """(L, N) values in the reward's units."""
        return self._normaliser.mean[:, 0].addcmul(values, self.deviations())

    def standardised(self, targets: Tensor, present: Tensor) -> Tensor:
        """Take in (L, N) targets where `present`, and return them in the critics' units."""
        memory = _VALUE_MEMORY * targets.shape[1]
        self._normaliser.update(targets[:, None], present[:, None], memory)
        return (targets - self._normaliser.mean[:, 0]) * present / self.deviations()
