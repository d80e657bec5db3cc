"""A network that reads the entities of each kind nearest first."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from algatross.config.base import Count
from algatross.config.learning import Activation
from algatross.core.spaces import Image
from algatross.policies.networks import MLP
from algatross.policies.tokens import Entities, kinds_of, pixels_of


class NearestFirst(MLP):
    """The MLP, after the entities of each kind in `tokens` are sorted by their distance.

    That is the length of an entity's first block, such as its position relative to the agent. The
    order of entities then does not matter, at far less cost than attention's.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: tuple[Count, ...],
        activation: Activation,
        tokens: Mapping[str, Entities],
        images: Sequence[Image] = (),
        gain: float = 1.0,
    ) -> None:
        super().__init__(inputs, outputs, hidden, activation, images, gain)
        kinds_of(tokens, inputs, pixels_of(images))
        self.kinds = list(tokens.values())

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self._sorted(x.mT).mT)

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        # With pictures, the MLP goes through `forward`.
        return super().stacked(weights, x if self.encoders else self._sorted(x), state)

    def exchanges(self) -> list[list[int]]:
        """The same sort, as `kernels.layouts.Dense` takes it."""
        return [
            [kind.size[0], sum(kind.size), *kind.entries()[i], *kind.entries()[i + 1]]
            for kind in self.kinds
            for i in _neighbours(kind.count)
        ]

    def _sorted(self, x: Tensor) -> Tensor:
        """(..., inputs, N)"""
        result = x.clone()
        for kind in self.kinds:
            spans = [
                slice(a, a + kind.count * n) for a, n in zip(kind.start, kind.size, strict=True)
            ]
            blocks = [x[..., span, :].unflatten(-2, (kind.count, -1)) for span in spans]
            distances = (blocks[0] * blocks[0]).sum(-2, keepdim=True).detach()
            entities = list(torch.cat([distances, *blocks], -2).unbind(-3))
            for i in _neighbours(kind.count):
                first, second = entities[i : i + 2]
                swap = (first[..., :1, :] > second[..., :1, :]).to(x.dtype)
                entities[i : i + 2] = first.lerp(second, swap), second.lerp(first, swap)
            parts = torch.stack(entities, -3).split([1, *kind.size], -2)[1:]
            for span, part in zip(spans, parts, strict=True):
                result[..., span, :] = part.flatten(-3, -2)
        return result


def _neighbours(count: int) -> list[int]:
    """The first of each pair that odd-even transposition compares. For a few, it beats `sort`."""
    return [i for sweep in range(count) for i in range(sweep % 2, count - 1, 2)]
