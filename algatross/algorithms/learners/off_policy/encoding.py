"""The encoding in which replay stores actions, and critics take them."""

import numpy as np
import torch
from torch import Tensor

from algatross.core.spaces import ActionCodec


class ActionEncoding:
    """Encodes one agent's action as `size` floats.

    The continuous entries come first, scaled so that −1 and 1 are the bounds. Each discrete choice
    follows as a one-hot vector.
    """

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
        """For each of a mask's M flags: the choice that it belongs to, and its option there."""
        self._rows = self.entries * max(codec.choices, default=0) + self.options

    def __call__(self, actions: Tensor) -> Tensor:
        """Encode (..., D, N) actions, as the environment took them, as (..., size, N)."""
        c = self.continuous
        numbers = ((actions[..., :c, :] - self._middle) / self._half).clamp(-1, 1)
        chosen = actions.index_select(-2, c + self.entries) == self.options[:, None]
        return torch.cat([numbers, chosen.float()], -2)

    def remove_padding(self, values: Tensor) -> Tensor:
        """Flatten (K, choices, options, N), as a head lays out its logits, to (K, M, N)."""
        return values.flatten(1, 2).index_select(1, self._rows)

    def alternatives(self, encoded: Tensor) -> Tensor:
        """Return (size, M, N) variants of a (size, N) action, one that takes each option.

        A variant changes only the choice that its option belongs to.
        """
        c, same = self.continuous, (self.entries[:, None] == self.entries)[..., None]
        taken = (self.options[:, None] == self.options)[..., None].float()
        numbers = encoded[:c, None].expand(-1, len(same), -1)
        return torch.cat([numbers, taken.where(same, encoded[c:, None])])
