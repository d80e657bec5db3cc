"""Actions as a critic takes them."""

import numpy as np
import torch
from torch import Tensor

from algatross.core.spaces import ActionCodec


class ActionEncoding:
    """`size` floats: the continuous entries, where ±1 are the bounds, then each choice one-hot."""

    def __init__(self, codec: ActionCodec, device: torch.device) -> None:
        self.continuous, self.choices = codec.continuous, codec.choices
        self.size = codec.continuous + codec.mask_size
        half = codec.high / 2 - codec.low / 2
        self._middle, self._half = (
            torch.tensor(column, device=device)[:, None]
            for column in (codec.low + half, np.where(half > 0, half, np.float32(1)))
        )
        pairs = [(entry, option) for entry, n in enumerate(codec.choices) for option in range(n)]
        numbers = torch.tensor(pairs, dtype=torch.int64, device=device).view(len(pairs), 2)
        self.entries, self.options = numbers.unbind(1)
        """(M,): for each flag of a mask, its choice and its number within that choice."""
        self._rows = self.entries * max(codec.choices, default=0) + self.options

    def __call__(self, actions: Tensor) -> Tensor:
        """From (..., D, N) actions as the environment took them, to (..., size, N)."""
        c = self.continuous
        numbers = ((actions[..., :c, :] - self._middle) / self._half).clamp(-1, 1)
        chosen = actions.index_select(-2, c + self.entries) == self.options[:, None]
        return torch.cat([numbers, chosen.float()], -2)

    def unpadded(self, values: Tensor) -> Tensor:
        """From (K, choices, options, N), as a head lays out its logits, to (K, M, N)."""
        return values.flatten(1, 2).index_select(1, self._rows)

    def alternatives(self, encoded: Tensor) -> Tensor:
        """(size, M, N): a (size, N) action with each option in turn taken in its own choice."""
        c, same = self.continuous, (self.entries[:, None] == self.entries)[..., None]
        taken = (self.options[:, None] == self.options)[..., None].float()
        numbers = encoded[:c, None].expand(-1, len(same), -1)
        return torch.cat([numbers, taken.where(same, encoded[c:, None])])
