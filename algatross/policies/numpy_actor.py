"""Runs the built-in actors in NumPy, for inference.

With only a few observations, torch's overhead for each call would take most of the time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.backends.cpu.layouts import FORBIDDEN
from algatross.policies.controllers import Actor
from algatross.policies.nearest import NearestFirst
from algatross.policies.networks import GRU, MLP
from algatross.policies.normalisers import CLIP
from algatross.policies.off_policy_heads import DeterministicHead, SquashedHead
from algatross.policies.teams import Floats

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}


class NumpyActor:
    """Computes the same greedy actions as an `Actor`, in NumPy. Arrays are (K, ·, N)."""

    def __init__(self, actor: Actor) -> None:
        network: Any = actor.policy.actor
        head, self._choices = actor.policy.head, actor.policy.actions.choices
        self._weights = {
            name: np.ascontiguousarray(view.numpy() if view.ndim == 3 else view.numpy()[..., None])
            for name, view in actor.weights.actor.items()
        }
        self._layers = [f"layers.{i}" for i in range(len(network.layers))]
        self._activate = _ACTIVATIONS[network.activation]
        self._scaling = [part.numpy() for part in actor.scaling.mean_and_scale or ()]
        kinds = network.kinds if isinstance(network, NearestFirst) else []
        self._kinds = [(np.array(kind.entries()), kind.size[0]) for kind in kinds]
        self._means = slice(
            head.outputs - head.mask_size - head.continuous, head.outputs - head.mask_size
        )
        self._squashes = isinstance(head, DeterministicHead | SquashedHead)
        self._to_env = [part.numpy() for part in head.scaling]

    @staticmethod
    def supports(actor: Actor) -> bool:
        """Return whether `actor` can run in NumPy: it is an MLP or a GRU, and has no images."""
        network = actor.policy.actor
        return type(network) in (MLP, NearestFirst, GRU) and not network.encoders

    def outputs(self, x: Floats, state: Floats | None) -> tuple[Floats, Floats | None]:
        """Return the network's outputs for the flat observations `x`, and its next state."""
        if self._scaling:
            x = np.minimum(np.maximum((x - self._scaling[0]) * self._scaling[1], -CLIP), CLIP)
        for entries, size in self._kinds:
            x, entities = x.copy(), x[:, entries]
            order = np.square(entities[:, :, :size]).sum(2, keepdims=True).argsort(1, kind="stable")
            x[:, entries] = np.take_along_axis(entities, order, 1)
        for layer in self._layers:
            x = self._activate(self._linear(layer, x))
        if state is not None:
            new, old = self._linear("from_input", x), self._linear("from_state", state)
            width = state.shape[1]
            gates: Any = 0.5 + 0.5 * np.tanh(0.5 * (new[:, : 2 * width] + old[:, : 2 * width]))
            proposal = np.tanh(new[:, 2 * width :] + gates[:, :width] * old[:, 2 * width :])
            x = state = proposal + gates[:, width:] * (state - proposal)
        return self._linear("head", x), state

    def greedy(self, outputs: Floats, mask: NDArray[np.bool_] | None) -> Floats:
        """Return the greedy flat actions for `outputs`, in the environment's units."""
        parts, start = [], 0
        if (means := outputs[:, self._means]).size:
            middle, half_range, low, high = self._to_env
            scaled = middle + half_range * (np.tanh(means) if self._squashes else means)
            parts.append(np.minimum(np.maximum(scaled, low), high))
        logits = outputs[:, self._means.stop :]
        logits = logits if mask is None else np.where(mask, logits, FORBIDDEN)
        for count in self._choices:
            chosen = logits[:, start : (start := start + count)].argmax(1, keepdims=True)
            parts.append(chosen.astype(np.float32))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def _linear(self, layer: str, x: Floats) -> Floats:
        return self._weights[layer + ".weight"] @ x + self._weights[layer + ".bias"]
