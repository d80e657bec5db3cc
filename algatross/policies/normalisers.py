"""Running means and variances, one set per genome."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

CLIP = 10.0


@dataclass(frozen=True)
class Normaliser:
    """Views into K genomes: mean and variance are (K, F, 1), and count is (K, 1, 1)."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def deviation(self) -> Tensor:
        # Relative, so that any unit works, and rounding in a constant feature is not magnified.
        return (self.variance + 1e-8 * self.mean.square() + 1e-16).sqrt()

    def pooled(self, spans: Sequence[slice]) -> "Normaliser":
        """A copy in which the features of each span share one mean and one variance."""
        mean, variance = self.mean.clone(), self.variance.clone()
        for span in spans:
            between, mean[:, span] = torch.var_mean(mean[:, span], 1, correction=0, keepdim=True)
            variance[:, span] = variance[:, span].mean(1, keepdim=True) + between
        return Normaliser(mean, variance, self.count)

    def update(self, samples: Tensor, weights: Tensor, memory: float) -> None:
        """Take in (K, F, N) samples where (K, 1, N) `weights` are 1.

        What went before counts as at most `memory` samples, so that the statistics can follow.
        """
        added = weights.sum(2, keepdim=True)
        mean = (samples * weights).sum(2, keepdim=True) / added.clamp_min(1)
        variance = ((samples - mean).square() * weights).sum(2, keepdim=True) / added.clamp_min(1)
        self.count.clamp_(max=memory).add_(added)
        share = added / self.count.clamp_min(1)
        shift = mean - self.mean
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift.square())
        self.mean.add_(share * shift)
