"""Runs networks on pictures that are kept as bytes, of which only a few are floats at any time."""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

from algatross.core.rollout import unpack_features
from algatross.policies.networks import Network

_NUMBERS_AT_ONCE = 2**23


def split_samples(features: Tensor) -> Iterator[slice]:
    """Cut the samples of (K, O, N) packed features into parts that are small as floats."""
    count = max(_NUMBERS_AT_ONCE // features[..., 0].numel(), 1)
    return (slice(start, start + count) for start in range(0, features.shape[2], count))


class PackedInputs(Network):
    """Stands in for a network, and unpacks and normalises its inputs part by part."""

    def __init__(self, network: Network, scaling: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._run, self._scaling, self.state_size = network.stacked, scaling, network.state_size

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        outputs, states = [], []
        for part in split_samples(x):
            inputs = self._scaling(unpack_features(x[..., part].contiguous()))
            output, advanced = self._run(
                weights, inputs, state if state is None else state[..., part]
            )
            outputs.append(output)
            states += [] if advanced is None else [advanced]
        return torch.cat(outputs, 2), torch.cat(states, 2) if states else None
