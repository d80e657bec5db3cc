"""A network that sorts the entities in an observation by their distance from the agent."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from algatross.config.base import Count
from algatross.config.learning import Activation
from algatross.core.spaces import Image
from algatross.policies.networks import MLP
from algatross.policies.tokens import Entities, find_pixel_entries, find_token_entries


class NearestFirst(MLP):
    """An MLP that first sorts the entities of each kind in `tokens`, nearest first.

    An entity's distance is the length of its first block, such as its position relative to the
    agent. The order of entities then does not matter, at far less cost than with attention.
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
        find_token_entries(tokens, inputs, find_pixel_entries(images))  # Checks that they fit.
        self.kinds = list(tokens.values())

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self._sort_entities(x.mT).mT)

    def stacked(
        self, weights: Mapping[str, Tensor], x: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        # With images, `MLP.stacked` calls `forward`, which does the sorting.
        return super().stacked(weights, x if self.encoders else self._sort_entities(x), state)

    def sorting_network(self) -> list[list[int]]:
        """Describe the sort as compare-and-swap steps, in the form of `Dense.exchanges`."""
        return [
            [kind.size[0], sum(kind.size), *kind.entries()[i], *kind.entries()[i + 1]]
            for kind in self.kinds
            for i in _comparison_order(kind.count)
        ]

    def _sort_entities(self, x: Tensor) -> Tensor:
        """Return a copy of (..., inputs, N) `x` with the entities of each kind nearest first."""
        result = x.clone()
        for kind in self.kinds:
            spans = [
                slice(a, a + kind.count * n) for a, n in zip(kind.start, kind.size, strict=True)
            ]
            blocks = [x[..., span, :].unflatten(-2, (kind.count, -1)) for span in spans]
            distances = (blocks[0] * blocks[0]).sum(-2, keepdim=True).detach()
            entities = list(torch.cat([distances, *blocks], -2).unbind(-3))
            for i in _comparison_order(kind.count):
                first, second = entities[i : i + 2]
                swap = (first[..., :1, :] > second[..., :1, :]).to(x.dtype)
                entities[i : i + 2] = first.lerp(second, swap), second.lerp(first, swap)
            parts = torch.stack(entities, -3).split([1, *kind.size], -2)[1:]
            for span, part in zip(spans, parts, strict=True):
                result[..., span, :] = part.flatten(-3, -2)
        return result


def _comparison_order(count: int) -> list[int]:
    """Return each i for which odd-even transposition sort compares items i and i + 1, in order.

    For a few items, that sort is faster than `torch.sort`.
    """
    return [i for sweep in range(count) for i in range(sweep % 2, count - 1, 2)]
