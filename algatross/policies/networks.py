"""The base class of networks, and the built-in MLP and GRU."""

import gc
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from algatross.config.base import Count
from algatross.config.learning import Activation
from algatross.core.spaces import Image

_LARGE_INPUT = 2**20
_MINUS_ONE = torch.tensor(-1.0, dtype=torch.float32, device="cpu")


class Network(nn.Module):
    """The base class of actors and critics.

    A subclass is an ordinary torch module that describes one network. Algatross runs it with many
    sets of weights at once under `torch.vmap`, so it cannot call `.item()` or branch on a value. It
    runs in evaluation mode, and only its parameters are trained and saved.

    The subclass's constructor takes `inputs` and `outputs`, and then its `params` from the YAML
    file. If it names them, it is also given `hidden`, `activation`, `images`, and `gain`, which is
    the scale for the initial weights of its last layer.

    `forward(x)` maps (N, inputs) to (N, outputs). A recurrent network sets `state_size`, and its
    `forward(x, state)` returns the outputs and the next (N, state_size) state.

    Example:
        This network is used with `policy: {actor: {name: tiny, params: {width: 8}}}`::

            import torch

            import algatross

            class Tiny(algatross.Network):
                last_layer = "last"

                def __init__(self, inputs: int, outputs: int, width: int = 16):
                    super().__init__()
                    self.first = torch.nn.Linear(inputs, width)
                    self.last = torch.nn.Linear(width, outputs)

                def forward(self, x):
                    return self.last(self.first(x).relu())

            algatross.register("network", "tiny", Tiny)
    """

    state_size: int = 0
    """The length of the recurrent state, or 0 if the network is not recurrent."""
    last_layer: str | None = None
    """The name of the `nn.Linear` that gives the outputs. If it is set, MO-AIM can make a policy
    that has stopped exploring explore again."""

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Run K copies of the network, each with its own weights and its own N samples.

        A subclass needs to override this only if it can be faster than `torch.vmap`.

        Args:
            weights: The parameters by name, each with a leading K axis.
            x: The (K, inputs, N) inputs.
            state: The (K, state_size, N) state, or None if the network is not recurrent.

        Returns:
            The (K, outputs, N) outputs, and the next state or None.
        """

        def run_one(parameters: dict[str, Tensor], *inputs: Tensor) -> Any:
            return torch.func.functional_call(self, parameters, inputs)

        # vmap leaves its inputs in reference cycles, and pictures would pile up there by gigabytes.
        if x.numel() > _LARGE_INPUT:
            gc.collect(1)
        if state is None:
            return torch.vmap(run_one)(dict(weights), x.mT).mT, None
        outputs, state = torch.vmap(run_one)(dict(weights), x.mT, state.mT)
        return outputs.mT, state.mT


class _Tanh(torch.autograd.Function):
    """Computes tanh in place as 2·sigmoid(2x) − 1, which is three times as fast on a CPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(_Tanh.in_place(x))
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(grad, ctx.saved_tensors[0])

    @staticmethod
    def in_place(x: Tensor) -> Tensor:
        """Overwrite `x` with its tanh, without recording a gradient."""
        return torch.add(_MINUS_ONE, x.add_(x).sigmoid_(), alpha=2, out=x)


def _tanh_(x: Tensor) -> Tensor:
    # With the 8 significant bits of bfloat16, 2·sigmoid − 1 would lose small values.
    if not x.is_cpu or x.dtype == torch.bfloat16:
        return x.tanh_()
    return _Tanh.apply(x) if x.requires_grad else _Tanh.in_place(x)


# Each activation function, and its in-place form.
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "tanh": (torch.tanh, _tanh_),
    "relu": (torch.relu, torch.relu_),
    "elu": (nn.functional.elu, nn.functional.elu_),
}


def _init_orthogonal(layer: Any, gain: float) -> Any:
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def _apply_linear(weights: Mapping[str, Tensor], layer: str, x: Tensor) -> Tensor:
    """Apply K copies of the linear layer of this name to (K, inputs, N)."""
    return torch.baddbmm(weights[f"{layer}.bias"][..., None], weights[f"{layer}.weight"], x)


class _ImageEncoder(nn.Module):
    """A small CNN that turns one image of a flat observation into `size` features."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.image = image
        self.span = slice(image.offset, image.offset + math.prod(image.shape))
        first, second, third = image.shape
        channels, *sides = (third, first, second) if image.channels_last else image.shape
        shrink = [math.ceil(side / 64) for side in sides]
        sides = [side // factor for side, factor in zip(sides, shrink, strict=True)]
        layers: list[nn.Module] = [
            nn.AvgPool2d((shrink[0], shrink[1])) if max(shrink) > 1 else nn.Identity()
        ]
        while max(sides) > 4:
            layers += [_init_orthogonal(nn.Conv2d(channels, 16, 3, 2, 1), 2**0.5), nn.ReLU()]
            channels, sides = 16, [math.ceil(side / 2) for side in sides]
        self.layers = nn.Sequential(*layers)
        self.size = channels * math.prod(sides)

    def forward(self, x: Tensor) -> Tensor:
        images = x[:, self.span].unflatten(1, self.image.shape)
        return self.layers(images.movedim(3, 1) if self.image.channels_last else images).flatten(1)


class _Trunk(Network):
    """The layers that MLP and GRU share: a CNN for each image, and then dense layers."""

    last_layer: str | None = "head"

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, images: Sequence[Image]
    ) -> None:
        super().__init__()
        encoders = [_ImageEncoder(image) for image in images]
        edges = [
            0,
            *(end for cnn in encoders for end in (cnn.span.start, cnn.span.stop)),
            inputs,
        ]
        self._non_image_spans = [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True)]
        first = sum(s.stop - s.start for s in self._non_image_spans) + sum(
            cnn.size for cnn in encoders
        )
        self.encoders = nn.ModuleList(encoders)
        self.layers = nn.ModuleList(
            _init_orthogonal(nn.Linear(a, b), 2**0.5) for a, b in pairwise([first, *hidden])
        )
        self._layer_names = [f"layers.{i}" for i in range(len(hidden))]
        self.width = hidden[-1] if hidden else first
        self.activation = activation
        self._activate, self._activate_in_place = _ACTIVATIONS[activation]

    def features(self, x: Tensor) -> Tensor:
        """Map (N, inputs) to the (N, width) activations of the last hidden layer."""
        if self.encoders:
            x = torch.cat(
                [
                    *(x[:, span] for span in self._non_image_spans),
                    *(encoder(x) for encoder in self.encoders),
                ],
                1,
            )
        for layer in self.layers:
            x = self._activate(layer(x))
        return x

    def _stacked_features(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        """Compute `features` for K copies that have no images, as (K, width, N)."""
        for layer in self._layer_names:
            x = self._activate_in_place(_apply_linear(weights, layer, x))
        return x


class MLP(_Trunk):
    """A multilayer perceptron. Each image in the observation first passes through a small CNN."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: tuple[Count, ...],
        activation: Activation,
        images: Sequence[Image] = (),
        gain: float = 1.0,
    ) -> None:
        super().__init__(inputs, hidden, activation, images)
        self.head = _init_orthogonal(nn.Linear(self.width, outputs), gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if self.encoders:
            return super().stacked(weights, x, state)
        return _apply_linear(weights, "head", self._stacked_features(weights, x)), None


class GRU(_Trunk):
    """The layers of `mlp`, followed by a gated recurrent unit (Cho et al. 2014).

    The recurrent unit is as wide as the last hidden layer.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: tuple[Count, ...],
        activation: Activation,
        images: Sequence[Image] = (),
        gain: float = 1.0,
    ) -> None:
        super().__init__(inputs, hidden, activation, images)
        self.state_size = self.width
        self.from_input = _init_orthogonal(nn.Linear(self.width, 3 * self.width), 1.0)
        self.from_state = _init_orthogonal(nn.Linear(self.width, 3 * self.width), 1.0)
        self.head = _init_orthogonal(nn.Linear(self.width, outputs), gain)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        new = self.from_input(self.features(x)).chunk(3, 1)
        old = self.from_state(state).chunk(3, 1)
        proposal = torch.tanh(new[2] + torch.sigmoid(new[0] + old[0]) * old[2])
        state = proposal + torch.sigmoid(new[1] + old[1]) * (state - proposal)
        return self.head(state), state

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if self.encoders or state is None or type(self) is not GRU:
            return super().stacked(weights, x, state)
        state = self.advance(weights, self.compute_gates(weights, x), state)
        return self.read_out(weights, state), state

    def compute_gates(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        """Return the (K, 3·width, N) terms of the gates that do not depend on the state."""
        return _apply_linear(weights, "from_input", self._stacked_features(weights, x))

    def advance(self, weights: Mapping[str, Tensor], gates: Tensor, state: Tensor) -> Tensor:
        """Return the next (K, width, N) state, given the result of `compute_gates`."""
        sizes = [2 * self.width, self.width]
        new, old = (
            gates.split(sizes, 1),
            _apply_linear(weights, "from_state", state).split(sizes, 1),
        )
        reset, keep = (new[0] + old[0]).sigmoid_().chunk(2, 1)
        proposal = _tanh_(torch.addcmul(new[1], reset, old[1]))
        return torch.addcmul(proposal, keep, state - proposal)

    def read_out(self, weights: Mapping[str, Tensor], state: Tensor) -> Tensor:
        """Return the (K, outputs, N) outputs of a state."""
        return _apply_linear(weights, "head", state)
