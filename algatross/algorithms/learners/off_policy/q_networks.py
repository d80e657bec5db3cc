"""The parts of a learner of action values: its networks with their targets, and its exploration."""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.off_policy.critics import check_same_size, make_critic_spec
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.off_policy_heads import EpsilonGreedyHead
from algatross.policies.recurrence import unroll
from algatross.policies.stacked import StackedPolicy, stacked_policy


class TargetedNetwork:
    """One network that is trained by Adam, with a target network that follows it.

    Args:
        policy: The architecture, such as one of `Learner.policies`. Its actor is the network.
        genome: The (1, G) genome, which training changes in place.
        max_grad_norm: The norm to which each gradient is clipped.

    Attributes:
        parameters: The tensors for which `step` needs gradients.
    """

    def __init__(self, policy: StackedPolicy, genome: Tensor, max_grad_norm: float) -> None:
        self._policy, self._genome = policy, genome
        self._trained = genome[:, : policy.actor_size - policy.actions.continuous]
        self._target = genome[:, : policy.trained_size].clone()
        self._weights = policy.weights(genome[:, : policy.trained_size]).trainable().actor
        self._target_weights = policy.weights(self._target).actor
        self._adam = StackedAdam(self._trained, max_grad_norm)
        self._scaling = policy.input_scaling(genome)
        self.parameters = list(self._weights.values())

    @classmethod
    def of_global_state(
        cls, assignment: Assignment, spec: EnvSpec, device: torch.device, outputs: int, name: str
    ) -> "TargetedNetwork":
        """Make a network of the kind `policy.critic` that sees the whole world.

        Args:
            assignment: What the learner trains.
            spec: The environment's spec.
            device: Where the network lives.
            outputs: The number of its outputs, which all start near 0.
            name: A name that no other network of the learner has. It decides the first weights.

        Returns:
            A network whose inputs are the global state, and then a flag for each of the learner's
            agents that says whether it acts.
        """
        policy = stacked_policy(make_critic_spec(assignment, spec, 0, outputs), device)
        genome = policy.new_genome(derive(assignment.seed, name, assignment.agents))
        return cls(policy, genome[None].to(device), assignment.learner.max_grad_norm)

    def observe(self, features: Tensor, counted: Tensor) -> None:
        """Update the input normaliser, which the target network shares.

        Args:
            features: (F, N) inputs. Rows beyond the network's own inputs are ignored.
            counted: (N,) booleans, true for the samples that count.
        """
        inputs = features[None, : self._policy.observations.size].contiguous()
        self._policy.observe(self._genome, inputs, counted.float()[None, None])
        self._scaling = self._policy.input_scaling(self._genome)

    def run(
        self, features: Tensor, memory: tuple[Tensor, Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Run the network and its target on N sequences of T steps.

        Args:
            features: (F, T, N) inputs, not normalised. Rows beyond the network's own are ignored.
            memory: For a recurrent network, the (H, N) first state, the (T, N) flags of the steps
                in which it acts, and the (T, N) flags of those after which it forgets.

        Returns:
            The (outputs, T, N) outputs of the network, which have a gradient, and of its target.
        """
        network, shape = self._policy.actor, features.shape[1:]
        inputs = self._scaling(features[None, : self._policy.observations.size].flatten(2))
        if memory is None or not network.state_size:
            own, target = (
                network.stacked(weights, inputs, None)[0]
                for weights in (self._weights, self._target_weights)
            )
        else:
            state, acting, ended = memory
            given = state[None, : network.state_size], acting[None, None], ended[None, None]
            own, target = (
                unroll(network, weights, inputs.unflatten(2, shape), *given)
                for weights in (self._weights, self._target_weights)
            )
        return own[0].unflatten(1, shape), target[0].unflatten(1, shape)

    def step(self, gradients: Sequence[Tensor], rate: float, tau: float) -> None:
        """Take an Adam step, and move the target network towards the result.

        Args:
            gradients: The gradient of each of `parameters`.
            rate: The learning rate.
            tau: The share of the way that the target network moves.
        """
        self._adam.step(gradients, [rate])
        self._target.lerp_(self._genome[:, : self._policy.trained_size], tau)

    def state(self, name: str) -> dict[str, Tensor]:
        """Return the weights, the target and Adam's state, under keys that begin with `name`."""
        weights = {f"{name}.genome": self._genome, f"{name}.target": self._target}
        return weights | self._adam.state(name)

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        """Restore what `state(name)` returned. Raises InputError if the network's size differs."""
        check_same_size(state[f"{name}.genome"], self._genome)
        self._genome.copy_(state[f"{name}.genome"])
        self._target.copy_(state[f"{name}.target"])
        self._adam.load_state(name, state)
        self._scaling = self._policy.input_scaling(self._genome)


class EpsilonGreedyController(NetworkController):
    """Plays a policy of action values, and takes a random allowed action with some chance.

    Return one for each policy from `Learner.begin`, in a learner whose `head` is `epsilon_greedy`.

    Args:
        policy: One of `Learner.policies`.
        genomes: Its (1, G) genome.
        cells: The cells that it plays, from `Learner.cells_of`.
    """

    def __init__(self, policy: StackedPolicy, genomes: Tensor, cells: Tensor) -> None:
        policy = copy.copy(policy)  # The cached policy is shared.
        policy.head = self._head = EpsilonGreedyHead(policy.actions, policy.device)
        super().__init__(policy, genomes, cells, exploring=True)

    def set_epsilon(self, epsilon: float) -> None:
        """Set the chance of a random action, from the next step on."""
        self._head.epsilon = epsilon

    def get_states(self) -> Tensor | None:
        """Return the (T, H, cells) recurrent states before the last rollout's steps, or None."""
        states = [state for _, _, state in self.decisions if state is not None]
        return torch.cat(states) if states else None
