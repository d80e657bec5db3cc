"""Centralised Q networks."""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import global_state_space, unbounded
from algatross.algorithms.learners.off_policy.replay import ReplayObservation
from algatross.core.errors import ConfigError, InputError
from algatross.core.rollout import unpack_features
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.policies.normalisers import Normaliser
from algatross.policies.stacked import InputScaling, StackedPolicy, Weights, stacked_policy
from algatross.policies.teams import PolicySpec

_VALUE_MEMORY = 200  # batches


def make_critic_spec(
    assignment: Assignment, spec: EnvSpec, actions: int, outputs: int
) -> PolicySpec:
    """Describe a Q network of the kind `policy.critic`, which has `outputs` outputs.

    Its inputs are the global state, a flag for each agent that says whether it acts, and `actions`
    more numbers.
    """
    config = assignment.policy
    input_space = spaces.Tuple(
        [global_state_space(spec), unbounded(len(assignment.agents) + actions)]
    )
    stacked_policy(PolicySpec.of(input_space, spaces.Discrete(1), config, "critic"))
    # A genome's own critic has one output, so this network takes the place of an actor.
    as_actor = config.model_copy(update={"actor": config.critic})
    policy_spec = PolicySpec.of(input_space, spaces.Discrete(outputs), as_actor, "actor")
    try:
        stacked_policy(policy_spec)
    except ConfigError as error:
        raise ConfigError(str(error), ("critic", *error.key[1:])) from error
    return policy_spec


def check_same_size(saved: Tensor, genomes: Tensor) -> None:
    """Raise InputError if the critics that a run has saved do not fit those that it needs now."""
    if saved.shape != genomes.shape:
        raise InputError(
            "The run's critics saw a world of another size. That cannot change on a resume: "
            "keep `env` as it was, or start a new run."
        )


class Critics:
    """K Q networks that have the same architecture and inputs, with their target networks."""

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

    def observe(self, states: Tensor) -> None:
        """Update the input normaliser with (F, N) global states. The first genome's serves all.

        The other inputs need no normaliser, since they already lie between −1 and 1.
        """
        (size, count), states = states.shape, unpack_features(states)
        padded = torch.cat([states, states.new_zeros(self.policy.observations.size - size, count)])
        self.policy.observe(self.genomes[:1], padded[None], states.new_ones(1, 1, count))
        if both := self.policy.input_scaling(self.genomes[:1]).mean_and_scale:
            self._scaling = InputScaling((both[0][0, :size], both[1][0, :size]))

    def state_inputs(self, observations: ReplayObservation) -> Tensor:
        """Return the inputs that precede the actions: the normalised state, and who acts."""
        return torch.cat([self._scaling(observations.global_state), observations.acting])

    def __call__(self, weights: Weights, inputs: Tensor) -> Tensor:
        """Run all K networks on the same (·, N) inputs, and return (K, outputs, N)."""
        stacked = inputs.expand(len(weights.log_std), -1, -1)
        return self.policy.actor.stacked(weights.actor, stacked, None)[0]

    def step(self, result: Tensor, rate: float, output_grad: Tensor | None = None) -> None:
        """Take an Adam step on a loss: `result`, or one whose gradient by it is `output_grad`."""
        leaves = list(self.trainable.actor.values())
        self._adam.step(
            torch.autograd.grad(result, leaves, output_grad, materialize_grads=True), [rate]
        )

    def update_targets(self, tau: float) -> None:
        """Move the target networks a share `tau` of the way to the trained ones."""
        self.targets.lerp_(self.trained, tau)

    def state(self) -> dict[str, Tensor]:
        """Return the networks, their targets and the optimiser's state."""
        weights = {f"{self.name}.genomes": self.genomes, f"{self.name}.targets": self.targets}
        return weights | self._adam.state(self.name)

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state` returned. Raises InputError if the networks' size has changed."""
        check_same_size(state[f"{self.name}.genomes"], self.genomes)
        self.genomes.copy_(state[f"{self.name}.genomes"])
        self.targets.copy_(state[f"{self.name}.targets"])
        self._adam.load_state(self.name, state)


class ValueScale:
    """Normalises each agent's values by running statistics, so rewards may have any scale."""

    def __init__(self, agents: int, device: torch.device) -> None:
        self.statistics = torch.zeros(3, agents, 1, 1, device=device)
        self._normaliser = Normaliser(*self.statistics)

    def deviations(self) -> Tensor:
        """Return the (L, 1) standard deviations of the agents' targets."""
        return self._normaliser.deviation()[:, 0]

    def denormalise(self, values: Tensor) -> Tensor:
        """Convert (L, N) values from the critics' units to the reward's."""
        return self._normaliser.mean[:, 0].addcmul(values, self.deviations())

    def update_and_normalise(self, targets: Tensor, present: Tensor) -> Tensor:
        """Update the statistics with (L, N) targets where `present`, and normalise the targets."""
        memory = _VALUE_MEMORY * targets.shape[1]
        self._normaliser.update(targets[:, None], present[:, None], memory)
        return (targets - self._normaliser.mean[:, 0]) * present / self.deviations()
