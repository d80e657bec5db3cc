"""Action distributions: a diagonal Gaussian, and a categorical for each discrete entry."""

import math

import numpy as np
import torch
from torch import Tensor

from algatross.backends.cpu.layouts import FORBIDDEN
from algatross.core.spaces import ActionCodec

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionHead:
    """Turns an actor's outputs into a distribution over one action space.

    Tensors are (K, entries, N), for K genomes with N samples each. The outputs hold the means of
    the C continuous entries, and then the logits of every discrete entry. `log_std` is (K, C, 1),
    and a `mask` has a flag for each logit.

    A *raw* action holds the Gaussian sample, in units where the bounds are ±1, and then the chosen
    indices. `to_env` converts it to the environment's units.
    """

    def __init__(self, codec: ActionCodec, device: torch.device) -> None:
        self.continuous = codec.continuous
        self.size = codec.size
        self.mask_size = codec.mask_size
        self.outputs = codec.continuous + codec.mask_size
        bounded = np.isfinite(codec.low) & np.isfinite(codec.high)
        low, high = np.where(bounded, codec.low / 2, -0.5), np.where(bounded, codec.high / 2, 0.5)
        # With only one bound, 0 may lie outside it, where every sample would be clipped.
        middle = np.clip(high + low, codec.low, codec.high)
        self._bounded, self._low, self._high, self._middle, self._half_range = (
            torch.tensor(column, device=device)[:, None]
            for column in (bounded, codec.low, codec.high, middle, high - low)
        )
        self.scaling = self._middle, self._half_range, self._low, self._high
        """The offset, the factor and the two bounds that `to_env` applies, each (C, 1)."""
        self._shape = (len(codec.choices), max(codec.choices, default=0))
        # Entries with fewer choices than the largest are padded. This holds the row of the logits
        # for each padded choice, and flags for the choices that do not exist.
        self._padding: tuple[Tensor, Tensor] | None = None
        if len(set(codec.choices)) > 1:
            counts = torch.tensor(codec.choices, device=device)[:, None]
            option = torch.arange(self._shape[1], device=device)
            rows = counts.cumsum(0) - counts + option.minimum(counts - 1)
            self._padding = rows.flatten(), (option >= counts)[..., None]

    def logits(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """Return (K, discrete entries, choices, N) logits. Masked choices have probability 0."""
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
        """Sample a raw action with standard normal `noise`. Without noise, take the greedy one."""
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
                quantile = torch.special.ndtr(noise[:, c:, None]).clamp_max(1 - 1e-6)
                chosen = (cumulative <= quantile * cumulative[:, :, -1:]).sum(2)
            parts.append(chosen.float())
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def uniform(self, mask: Tensor | None, noise: Tensor) -> Tensor:
        """Sample a raw action uniformly within the bounds and the mask.

        A continuous entry that lacks a bound is drawn from a standard normal instead.
        """
        c = self.continuous
        means = torch.erf(noise[:, :c] / 2**0.5).where(self._bounded, noise[:, :c])
        equal_logits = noise.new_zeros(len(noise), self.mask_size, noise.shape[2])
        return self.choose(
            torch.cat([means, equal_logits], 1), noise.new_full((), -math.inf), mask, noise
        )

    def log_prob_and_entropy(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, raw: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the log probability of the action `raw`, and the distribution's entropy.

        Both are (K, N), and are summed over the action's entries.
        """
        c = self.continuous
        log_prob = entropy = outputs.new_zeros(())
        if c:
            z = (raw[:, :c] - outputs[:, :c]) * (-log_std).exp()
            scale = log_std.sum(1) + c * _LOG_ROOT_TWO_PI
            log_prob, entropy = -0.5 * (z * z).sum(1) - scale, scale + 0.5 * c
        if self.mask_size:
            log_probs = self.logits(outputs, mask).log_softmax(2)
            log_prob = log_prob + log_probs.gather(2, raw[:, c:, None].long()).sum((1, 2))
            entropy = entropy - (log_probs.exp() * log_probs).sum((1, 2))
        return log_prob, entropy.expand_as(log_prob)

    def divergence(
        self,
        old: Tensor,
        old_log_std: Tensor,
        new: Tensor,
        new_log_std: Tensor,
        mask: Tensor | None,
    ) -> Tensor:
        """Return the (K, N) divergence KL(old ‖ new) between the distributions of two outputs."""
        c, kl = self.continuous, new.new_zeros(())
        if c:
            shift, change = (
                (old[:, :c] - new[:, :c]) * (-new_log_std).exp(),
                old_log_std - new_log_std,
            )
            kl = (0.5 * (shift * shift + (2 * change).exp() - 1) - change).sum(1)
        if self.mask_size:
            before, after = (self.logits(outputs, mask).log_softmax(2) for outputs in (old, new))
            kl = kl + (before.exp() * (before - after)).sum((1, 2))
        return kl

    def to_env(self, raw: Tensor) -> Tensor:
        """Scale a raw action's continuous entries to the environment's units, and clip them."""
        c = self.continuous
        if not c:
            return raw
        scaled = self._middle.addcmul(raw[:, :c], self._half_range).clamp_(self._low, self._high)
        return torch.cat([scaled, raw[:, c:]], 1) if self.mask_size else scaled
