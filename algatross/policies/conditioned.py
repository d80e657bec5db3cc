"""Gives a policy further inputs, called conditions, which can be folded into its biases.

One conditioned policy stands for a whole family of ordinary ones. Fixing the conditions gives a
genome of the original architecture, which is saved, exported and served like any other.
"""

import copy
from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from algatross.config.base import Component
from algatross.core.spaces import space_from_json
from algatross.policies.cpu_kernel import dense_layout
from algatross.policies.networks import Network
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicySpec


class ShiftedBiases(Network):
    """Runs any actor, and adds a linear function of the conditions to its linear layers' outputs.

    Args:
        inputs: The size of the observation, plus the number of conditions that follow it.
        outputs: The number of outputs.
        policy: The text of the `PolicySpec` whose actor this runs.
    """

    def __init__(self, inputs: int, outputs: int, policy: str) -> None:
        super().__init__()
        original = stacked_policy(PolicySpec(policy))
        self.inner, self._size = copy.deepcopy(original.actor), original.observations.size
        self.state_size = self.inner.state_size
        self.last_layer = self.inner.last_layer and f"inner.{self.inner.last_layer}"
        layers = {
            name: layer
            for name, layer in self.inner.named_modules()
            if isinstance(layer, nn.Linear) and layer.bias is not None
        }
        self.shifted = list(layers)
        """The names of the layers whose biases depend on the conditions."""
        self.shifts = nn.ModuleList(
            nn.Linear(inputs - self._size, each.out_features, bias=False)
            for each in layers.values()
        )
        for number, layer in enumerate(layers.values()):
            layer.register_forward_hook(partial(self._shift, number))

    def forward(self, x: Tensor, *state: Tensor) -> Tensor:
        self._conditions = x[:, self._size :]
        try:
            return self.inner(x[:, : self._size], *state)
        finally:
            del self._conditions

    def _shift(self, number: int, _layer: nn.Module, _inputs: object, outputs: Tensor) -> Tensor:
        shift = self.shifts[number](self._conditions)
        if outputs.ndim < 2 or len(outputs) != len(shift):  # Its first axis is not the samples.
            return outputs
        return outputs + shift.view(len(shift), *[1] * (outputs.ndim - 2), -1)


class ConditionedPolicy:
    """An actor that observes C conditions after its observation, and a critic of M values.

    A built-in dense actor only gets a wider first layer, so the kernels still run it. Any other is
    wrapped in `ShiftedBiases`.

    Args:
        spec: The original policy.
        conditions: The number of conditions, C. They are not normalised.
        values: The number of the critic's outputs, M.
        device: The device on which the networks run.
    """

    def __init__(
        self, spec: PolicySpec, conditions: int, values: int, device: torch.device
    ) -> None:
        self.original, description, config = stacked_policy(spec), spec.to_json(), spec.config
        added = spaces.Box(-np.inf, np.inf, (conditions,))
        observed = spaces.Tuple([space_from_json(description["observation_space"]), added])
        self._size = self.original.observations.size
        self.scaling = (0.0, 1.0)
        """The mean and the deviation with which the conditions are observed."""
        self._is_dense = dense_layout(self.original, "actor") is not None
        wrapper = Component(name=f"{__name__}:ShiftedBiases", params={"policy": spec.text})
        acting = config if self._is_dense else config.model_copy(update={"actor": wrapper})
        actions = space_from_json(description["action_space"])
        self.actor = stacked_policy(PolicySpec.of(observed, actions, acting, "actor"), device)
        # A critic with M outputs has the shape of an actor with M continuous actions.
        valuing = config.model_copy(update={"actor": config.critic})
        outputs = spaces.Box(-np.inf, np.inf, (values,))
        self.critic = stacked_policy(PolicySpec.of(observed, outputs, valuing, "actor"), device)

    def lift(self, genome: Tensor, seed: int, scale: float) -> Tensor:
        """Return a (1, G) conditioned genome that is close to the original (G,) `genome`.

        In a dense hidden layer, the weights of the conditions have a standard deviation of `scale`.
        """
        lifted, generator = self.actor.new_genome(0)[None], torch.Generator().manual_seed(seed)
        own, shifts = self._split(lifted)
        for target, source in zip(own, self._list_parts(genome[None]), strict=True):
            target.copy_(source)
        for name, shift in shifts.items():
            # A wrapped layer that is never called must keep a shift of 0, or folding would differ.
            is_hidden = self._is_dense and name != self.original.actor.last_layer
            shift.normal_(generator=generator).mul_(scale * is_hidden)
        return lifted.to(self.actor.device)

    def fold(self, lifted: Tensor, conditions: Tensor, genome: Tensor) -> Tensor:
        """Return the (N, G) ordinary genomes that act as `lifted` does under (N, C) `conditions`.

        They take their critic from the original (G,) `genome`. All tensors are on the CPU.
        """
        folded = genome.repeat(len(conditions), 1)
        own, shifts = self._split(lifted)
        for target, source in zip(self._list_parts(folded), own, strict=True):
            target.copy_(source)
        weights = self.original.weights(folded[:, : self.original.trained_size]).actor
        for name, shift in shifts.items():
            weights[f"{name}.bias"] += conditions @ shift[0].T
        return folded

    def observe(self, lifted: Tensor, features: Tensor, counted: Tensor) -> None:
        """Update the observation normaliser as `StackedPolicy.observe` does, but not its end."""
        self.actor.observe(lifted, features, counted)
        self.fix_scaling(lifted)

    def fix_scaling(self, lifted: Tensor) -> None:
        """Have the normaliser undo the `scaling` of the conditions, and do nothing else to them."""
        (statistics, _), (mean, deviation) = self.actor.normalisers(lifted), self.scaling
        statistics.mean[:, self._size :], statistics.variance[:, self._size :] = mean, deviation**2

    def _list_parts(self, genomes: Tensor) -> list[Tensor]:
        """Return views of all that decides how original genomes act."""
        weights = self.original.weights(genomes[:, : self.original.trained_size])
        statistics, _ = self.original.normalisers(genomes[:, : self.original.size])
        return [*weights.actor.values(), weights.log_std, *vars(statistics).values()]

    def _split(self, lifted: Tensor) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Return views that match `_list_parts`, and the conditions' weights by layer."""
        weights, size = self.actor.weights(lifted[:, : self.actor.trained_size]), self._size
        (statistics, _), actor = self.actor.normalisers(lifted), dict(weights.actor)
        if isinstance(network := self.actor.actor, ShiftedBiases):
            shifts = {x: actor.pop(f"shifts.{n}.weight") for n, x in enumerate(network.shifted)}
        else:
            first = next(iter(actor))
            shifts = {first.removesuffix(".weight"): actor[first][..., size:]}
            actor[first] = actor[first][..., :size]
        normaliser = statistics.mean[:, :size], statistics.variance[:, :size], statistics.count
        return [*actor.values(), weights.log_std, *normaliser], shifts
