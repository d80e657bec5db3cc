"""Runs a policy's dense networks with the compiled CPU kernels, where those can be used."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from algatross.backends import cpu
from algatross.backends.cpu.layouts import Dense, Head
from algatross.policies.distributions import ActionHead
from algatross.policies.nearest import NearestFirst
from algatross.policies.networks import MLP
from algatross.policies.normalisers import CLIP
from algatross.policies.stacked import InputScaling, StackedPolicy

# A network with more weights than this does not fit the cache, and BLAS then does as well.
_MAX_WEIGHTS = 300_000
_EMPTY = np.zeros((0, 0, 0), np.float32)


def can_use_kernels(genomes: Tensor) -> bool:
    """Return whether the CPU kernels are enabled and can work on `genomes`."""
    return cpu.accepts(genomes) and torch.get_default_dtype() == torch.float32


@lru_cache(maxsize=128)
def dense_layout(policy: StackedPolicy, role: str) -> Dense | None:
    """Describe the policy's `actor` or `critic` for the kernels.

    Returns None if they cannot run it. They run only small built-in networks that consist of dense
    layers, and only actors with the default action head.
    """
    network = getattr(policy, role)
    if type(network) not in (MLP, NearestFirst) or network.encoders:
        return None
    if role == "actor" and type(policy.head) is not ActionHead:
        return None
    widths = [
        policy.observations.size,
        *(layer.out_features for layer in [*network.layers, network.head]),
    ]
    start = 0 if role == "actor" else policy.actor_size
    exchanges = network.sorting_network() if isinstance(network, NearestFirst) else []
    layout = Dense.of(widths, start, network.activation, exchanges)
    return layout if layout.end - start <= _MAX_WEIGHTS else None


@lru_cache(maxsize=64)
def head_layout(policy: StackedPolicy) -> Head:
    """Describe the policy's action head for the kernels."""
    scaling = torch.cat(policy.head.scaling, 1).float()
    return Head(scaling.numpy(), np.array(policy.actions.choices, np.int64))


def compute_values(policy: StackedPolicy, genomes: Tensor, inputs: Tensor) -> Tensor:
    """Return the critics' (K, 1, N) values for (K, O, N) inputs, without a gradient.

    The kernel is used if it can be, and torch otherwise.
    """
    layout = dense_layout(policy, "critic")
    if layout is None or not can_use_kernels(genomes):
        weights = policy.weights(genomes[:, : policy.trained_size])
        return policy.critic.stacked(weights.critic, inputs, None)[0]
    from algatross.backends.cpu.dense import run
    from algatross.backends.cpu.vectors import workspace

    assert genomes.shape[1] >= layout.end
    assert inputs.shape[:2] == (len(genomes), layout.widths[0])
    values = torch.empty(len(genomes), 1, inputs.shape[2], dtype=torch.float32)
    arrays = genomes.numpy(), inputs.float().contiguous().numpy(), values.numpy()
    run(layout, *arrays, workspace(layout.panel_rows))
    return values


class CompiledActor:
    """Runs the dense actors of K genomes in their (K, N) `cells`, with one kernel call a step."""

    def __init__(
        self, policy: StackedPolicy, genomes: Tensor, scaling: InputScaling, cells: Tensor
    ) -> None:
        from algatross.backends.cpu.acting import act
        from algatross.backends.cpu.vectors import LANES, workspace

        layout, head = dense_layout(policy, "actor"), policy.head
        assert layout is not None
        assert len(genomes) == len(cells)
        assert genomes.shape[1] >= policy.actor_size
        statistics = np.zeros((len(genomes), 0, 2), np.float32)
        if scaling.mean_and_scale is not None:
            statistics = torch.cat(scaling.mean_and_scale, 2).numpy()
        columns = np.arange(cells.shape[1] + -cells.shape[1] % LANES)
        padded = cells.numpy().take(columns, 1, mode="clip")
        self._act = partial(
            act, layout, head_layout(policy), genomes.numpy(), statistics, CLIP, padded
        )
        self._workspace = workspace(layout.panel_rows + head.size + head.mask_size)
        self._policy, self._shape, self._last_cell = policy, cells.shape, int(padded.max())

    def __call__(
        self, features: Tensor, mask: Tensor | None, noise: Tensor | None, actions: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        """Choose actions, and write them into `actions`. All arguments are (·, A, B).

        With `noise`, return the raw actions and the network's outputs, each (K, ·, N). Without it,
        act greedily and return None.
        """
        head, (count, columns) = self._policy.head, self._shape
        inputs, target = np.ascontiguousarray(features.numpy()), actions.numpy()
        mask_array = noise_array = raw = outputs = _EMPTY
        if mask is not None and head.mask_size:
            mask_array = mask.numpy().astype(np.float32, order="C")
        if noise is not None:
            noise_array = np.ascontiguousarray(noise.numpy())
            raw, outputs = (
                np.empty((count, n, columns), np.float32) for n in (head.size, head.outputs)
            )
        assert len(inputs) >= self._policy.observations.size
        assert len(target) >= head.size
        assert self._last_cell < inputs[0].size == target[0].size
        self._act(inputs, mask_array, noise_array, target, raw, outputs, self._workspace)
        return None if noise is None else (torch.from_numpy(raw), torch.from_numpy(outputs))
