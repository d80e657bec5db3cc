"""From a network's outputs to actions: a diagonal Gaussian, then a categorical per choice."""

import math

import numpy as np
import torch
from torch import Tensor

from algatross.backends.cpu.layouts import FORBIDDEN
from algatross.core.spaces import ActionCodec

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionHead:
    """The action distribution of one space. Tensors are (K, entries, N).

    Outputs hold the C Gaussian means, then every choice's logits. A *raw* action holds the
    Gaussian sample, where ±1 are the bounds, then the chosen indices.
    """

    def __init__(self, codec: ActionCodec, device: torch.device) -> None:
        self.continuous = codec.continuous
        self.size = codec.size
        self.mask_size = codec.mask_size
        self.outputs = codec.continuous + codec.mask_size
        bounded = np.isfinite(codec.low) & np.isfinite(codec.high)
        low, high = np.where(bounded, codec.low / 2, -0.5), np.where(bounded, codec.high / 2, 0.5)
        # With one open side, 0 may lie beyond the other, where every sample would be clipped.
        middle = np.clip(high + low, codec.low, codec.high)
        self._bounded, self._low, self._high, self._middle, self._half = (
            torch.tensor(column, device=device)[:, None]
            for column in (bounded, codec.low, codec.high, middle, high - low)
        )
        self.scaling = self._middle, self._half, self._low, self._high
        """What `to_env` adds, multiplies by and clips to, each (C, 1)."""
        self._shape = (len(codec.choices), max(codec.choices, default=0))
        self._padding: tuple[Tensor, Tensor] | None = None
        if len(set(codec.choices)) > 1:
            counts = torch.tensor(codec.choices, device=device)[:, None]
            option = torch.arange(self._shape[1], device=device)
            rows = counts.cumsum(0) - counts + option.minimum(counts - 1)
            self._padding = rows.flatten(), (option >= counts)[..., None]

    def logits(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """(K, choices, options, N), with what is forbidden at probability 0."""
        logits = outputs[:, self.continuous :]
        if mask is not None:
            logits = logits.where(mask, FORBIDDEN)
        if self._padding is None:
            return logits.unflatten(1, self._shape)
        rows, unused = self._padding
        return logits[:, rows].unflatten(1, self._shape).masked_fill(unused, 2 * FORBIDDEN)

    def choose(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> Tensor:
        """A raw action from standard normal `noise`, or the greedy one if there is none."""
        c = self.continuous
        parts = []
        if c:
            means = outputs[:, :c]
            parts.append(means if noise is None else means.addcmul(noise[:, :c], log_std.exp()))
        if self.mask_size:
            logits = self.logits(outputs, mask)
            if noise is None:
                chosen = logits.max(2).indices
            else:
                cumulative = logits.softmax(2).cumsum(2)
                share = torch.special.ndtr(noise[:, c:, None]).clamp_max(1 - 1e-6)
                chosen = (cumulative <= share * cumulative[:, :, -1:]).sum(2)
            parts.append(chosen.float())
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def uniform(self, mask: Tensor | None, noise: Tensor) -> Tensor:
        """A raw action that is uniform within bounds and masks, and normal where unbounded."""
        c = self.continuous
        spread = torch.erf(noise[:, :c] / 2**0.5).where(self._bounded, noise[:, :c])
        level = noise.new_zeros(len(noise), self.mask_size, noise.shape[2])
        return self.choose(
            torch.cat([spread, level], 1), noise.new_full((), -math.inf), mask, noise
        )

    def log_prob_and_entropy(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, raw: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both (K, N), summed over the action's entries."""
        c = self.continuous
        log_prob = entropy = outputs.new_zeros(())
        if c:
            z = (raw[:, :c] - outputs[:, :c]) * (-log_std).exp()
            scale = log_std.sum(1) + c * _LOG_ROOT_TWO_PI
            log_prob, entropy = -0.5 * (z * z).sum(1) - scale, scale + 0.5 * c
        if self.mask_size:
            logs = self.logits(outputs, mask).log_softmax(2)
            log_prob = log_prob + logs.gather(2, raw[:, c:, None].long()).sum((1, 2))
            entropy = entropy - (logs.exp() * logs).sum((1, 2))
        return log_prob, entropy.expand_as(log_prob)

    def divergence(
        self,
        old: Tensor,
        old_log_std: Tensor,
        new: Tensor,
        new_log_std: Tensor,
        mask: Tensor | None,
    ) -> Tensor:
        """KL(old ‖ new), (K, N), from two sets of outputs."""
        c, kl = self.continuous, new.new_zeros(())
        if c:
            shift, change = (
                (old[:, :c] - new[:, :c]) * (-new_log_std).exp(),
                old_log_std - new_log_std,
            )
            kl = (0.5 * (shift * shift + (2 * change).exp() - 1) - change).sum(1)
        if self.mask_size:
            before, after = (self.logits(each, mask).log_softmax(2) for each in (old, new))
            kl = kl + (before.exp() * (before - after)).sum((1, 2))
        return kl

    def to_env(self, raw: Tensor) -> Tensor:
        """Continuous entries scaled to the environment's units and clipped to its bounds."""
        c = self.continuous
        if not c:
            return raw
        scaled = self._middle.addcmul(raw[:, :c], self._half).clamp_(self._low, self._high)
        return torch.cat([scaled, raw[:, c:]], 1) if self.mask_size else scaled
