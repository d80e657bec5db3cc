"""Running means and variances for normalisation. Each genome holds its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.backends import cpu

CLIP = 10.0
"""Standardised features are clipped to this many standard deviations."""
_MIN_KERNEL_SAMPLES = 512


@dataclass(frozen=True)
class Normaliser:
    """The running statistics of F features, as views into K genomes.

    `mean` and `variance` are (K, F, 1), and `count` is (K, 1, 1).
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    def deviation(self) -> Tensor:
        """Return the (K, F, 1) standard deviation, which is never zero."""
        # The epsilon is relative to the mean, so that features work in any unit, and so that
        # rounding errors in a constant feature are not magnified.
        return (self.variance + 1e-8 * self.mean.square() + 1e-16).sqrt()

    def pooled(self, spans: Sequence[slice]) -> "Normaliser":
        """Return a copy in which the features of each span share one mean and one variance."""
        mean, variance = self.mean.clone(), self.variance.clone()
        for span in spans:
            between, mean[:, span] = torch.var_mean(mean[:, span], 1, correction=0, keepdim=True)
            variance[:, span] = variance[:, span].mean(1, keepdim=True) + between
        return Normaliser(mean, variance, self.count)

    def update(self, samples: Tensor, weights: Tensor, memory: float) -> None:
        """Update the statistics in place with the (K, F, N) samples whose (K, 1, N) weight is 1.

        The past counts as at most `memory` samples, so that the statistics can follow a
        distribution that changes.
        """
        added = weights.sum(2, keepdim=True)
        mean, variance = _moments(samples, weights, added.clamp_min(1))
        self.count.clamp_(max=memory).add_(added)
        share = added / self.count.clamp_min(1)
        shift = mean - self.mean
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift.square())
        self.mean.add_(share * shift)


def standardise(features: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """Return `(features - mean) * scale`, clipped to ±`CLIP`.

    `features` is (K, F, N), and the statistics are (K, F, 1). The K axis may be left out.
    """
    # A kernel is not worth loading for a few observations.
    stacked = features.ndim == 3 and mean.shape == (*features.shape[:2], 1)
    if (
        not stacked
        or features.shape[2] < _MIN_KERNEL_SAMPLES
        or not cpu.accepts(features, mean, scale)
    ):
        return (features - mean).mul_(scale).clamp_(-CLIP, CLIP)
    from algatross.backends.cpu import samples

    assert mean.shape == scale.shape
    result = torch.empty_like(features)
    samples.scale(features.numpy(), mean.numpy(), scale.numpy(), CLIP, result.numpy())
    return result


def _moments(samples: Tensor, weights: Tensor, count: Tensor) -> Sequence[Tensor]:
    """Return the weighted mean and variance of (K, F, N) `samples`, each (K, F, 1)."""
    if not cpu.accepts(samples, weights):
        mean = (samples * weights).sum(2, keepdim=True) / count
        return mean, ((samples - mean).square() * weights).sum(2, keepdim=True) / count
    from algatross.backends.cpu.samples import moments

    assert weights.shape == (len(samples), 1, samples.shape[2])
    result = samples.new_empty(2, *samples.shape[:2])
    moments(samples.numpy(), weights.numpy(), result.numpy())
    return result[..., None].unbind()
