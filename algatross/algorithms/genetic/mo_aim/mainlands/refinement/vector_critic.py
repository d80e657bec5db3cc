"""A critic with a value for each objective, so that advantages stay vectors until the loss."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles, flat, mean_over
from algatross.algorithms.learners.on_policy.experience import Experience
from algatross.backends.cuda.numerics import products_in
from algatross.config.learning import LearnerConfig
from algatross.distributed.blocks import Block, Work
from algatross.distributed.helpers import Preparation
from algatross.policies.networks import Network
from algatross.policies.normalisers import Normaliser
from algatross.policies.packed import PackedInputs
from algatross.policies.stacked import InputScaling, StackedPolicy, stacked_policy
from algatross.policies.teams import PolicySpec

_RETURN_MEMORY = 20  # rollouts


class VectorCritic:
    """Values M objectives, each on its own scale and with its own discount.

    Args:
        network: A policy whose actor is the critic's network, with M outputs.
        count: The number of critics in the stack, P.
        config: The learner's settings.
        gammas: The (M,) discount of each objective.
        bootstraps: (M,) flags for the objectives whose value goes on beyond a truncation.
        seed: The seed of the initial weights.
    """

    def __init__(
        self,
        network: StackedPolicy,
        count: int,
        config: LearnerConfig,
        gammas: Tensor,
        bootstraps: Tensor,
        seed: int,
    ) -> None:
        self._network, self._config = network, config
        self.gammas, self._bootstraps = gammas[:, None], bootstraps[:, None]
        weights = network.new_genome(seed)[: network.trained_size].to(network.device)
        self._adam = StackedAdam(weights.repeat(count, 1), config.max_grad_norm)
        self._training: Block | None = None
        self._packed_scaling: InputScaling | None = None
        """The normaliser of the latest samples, if those are still bytes."""
        zeros = weights.new_zeros
        mean, variance = zeros(2, count, len(gammas), 1)
        self._returns = Normaliser(mean, variance, zeros(count, 1, 1))

    def estimate(
        self, experience: Experience, rewards: Tensor, scaling: InputScaling
    ) -> tuple[RolloutBatch, Tensor]:
        """Return samples with (P, M, T·N) advantages and targets, for (T, P, M, N) `rewards`.

        The second result holds the (T, P, M, N) errors of the values over one step.
        """
        steps, inputs, last = len(rewards), experience.features.flatten(2), experience.finals
        finals = torch.cat([*last.values()], 2)
        self._packed_scaling = None if inputs.is_floating_point() else scaling
        if self._packed_scaling is None:
            inputs, finals = scaling(inputs), scaling(finals)
        self._finish_training()
        values = self._value(inputs, steps)
        next_values = values.roll(-1, 0)
        next_values[list(experience.finals)] = self._value(finals, len(last))
        truncated = experience.truncated[:, :, None]
        terminated = experience.terminated[:, :, None] | (truncated & ~self._bootstraps)
        errors = rewards + self.gammas * next_values * ~terminated - values
        advantages, samples = generalised_advantages(
            rewards,
            values,
            next_values,
            experience.acting[:, :, None],
            terminated,
            truncated,
            experience.acting_next[:, None],
            gamma=self.gammas,
            lam=self._config.gae_lambda,
        )
        counted = flat(samples[:, :, 0]).float()
        targets, advantages = (
            x.movedim(0, 2).flatten(2) for x in (values + advantages, advantages)
        )
        self._returns.update(targets, counted, _RETURN_MEMORY * counted.shape[2])
        targets = (targets - self._returns.mean) / self._returns.deviation()
        return RolloutBatch(inputs, advantages, targets * counted, counted), errors * samples

    def start_training(self, batch: RolloutBatch, rate: float, seed: int) -> None:
        """Begin the gradient steps on what `estimate` has returned.

        Nothing needs them until the next `estimate`, so a helper can take them meanwhile.
        """
        size, work = batch.weights.numel() * self._config.sgd_epochs, _find_work(self._network.spec)
        helper = next(iter(work.find_helpers(2 * size, 2)), None)
        given = (
            self._network.spec,
            self._config,
            self._adam,
            batch,
            rate,
            seed,
            self._packed_scaling,
        )
        self._training = work.start(helper, size, _descend, *given)

    def state(self, name: str) -> dict[str, Tensor]:
        """Return all that changes in training, under keys that begin with `name`."""
        self._finish_training()
        own = {"weights": self._adam.weights, **vars(self._returns)}
        return {f"{name}.{key}": x for key, x in own.items()} | self._adam.state(name)

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        """Undo `state`."""
        for key, tensor in self.state(name).items():
            tensor.copy_(state[key])
        self._adam.load_state(name, state)

    def _finish_training(self) -> None:
        if self._training:
            self._adam, self._training = self._training.result(), None

    def _value(self, inputs: Tensor, steps: int) -> Tensor:
        """Turn (P, O, steps·N) inputs into (steps, P, M, N) values."""
        weights = self._network.weights(self._adam.weights).actor
        outputs, _ = _adapt(self._network, self._packed_scaling).stacked(weights, inputs, None)
        values = outputs * self._returns.deviation() + self._returns.mean
        return values.unflatten(2, (steps, -1)).movedim(2, 0)


def _descend(
    spec: PolicySpec,
    config: LearnerConfig,
    adam: StackedAdam,
    batch: RolloutBatch,
    rate: float,
    seed: int,
    packed_scaling: InputScaling | None,
) -> StackedAdam:
    """Take every gradient step on a batch, and return the optimiser, which holds the weights."""
    shuffles, network = (
        Shuffles.draw(batch, config, seed),
        stacked_policy(spec, adam.weights.device),
    )
    weights = network.weights(adam.weights).trainable()
    for pass_index in range(len(shuffles.orders)):
        for part in shuffles.minibatches(batch, pass_index):
            with products_in(config.precision, network.device):
                values, _ = _adapt(network, packed_scaling).stacked(
                    weights.actor, part.inputs, None
                )
            errors = 0.5 * (values - part.targets).square().mean(1, keepdim=True)
            loss = mean_over(errors, part.weights).sum()
            gradients = torch.autograd.grad(loss, weights.parts(), materialize_grads=True)
            adam.step(gradients, [rate])
    return adam


def _adapt(network: StackedPolicy, packed_scaling: InputScaling | None) -> Network:
    return PackedInputs(network.actor, packed_scaling) if packed_scaling else network.actor


@cache
def _find_work(_spec: PolicySpec) -> Work:
    """Return the work of training one kind of critic. Its unit is a sample in one pass."""
    return Work("each trains one network", Preparation(__name__, import_module, (__name__,)))
