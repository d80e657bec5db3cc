"""Samples, and their division into minibatches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from algatross.config.learning import LearnerConfig
from algatross.core.errors import ConfigError

# A large batch is shuffled in runs of neighbours, which are gathered three times as fast.
# Neighbours come from different worlds, so they are no more alike than any other samples.
_LARGE, _RUN = 4000, 8


@dataclass(frozen=True)
class Batch:
    """Samples: (P, ·, S), or for a recurrent actor sequences, (P, ·, T, N)."""

    inputs: Tensor
    advantages: Tensor
    targets: Tensor
    weights: Tensor
    """1 for a sample, 0 for a step that is none."""
    raw_actions: Tensor | None = None
    log_probs: Tensor | None = None
    mask: Tensor | None = None
    acting: Tensor | None = None
    ended: Tensor | None = None
    first_state: Tensor | None = None

    @property
    def flat_mask(self) -> Tensor | None:
        return None if self.mask is None else self.mask.flatten(2)

    def columns(self, chosen: Tensor, run: int = 1) -> "Batch":
        """The `chosen` columns, or the chosen runs of `run` columns."""

        def pick(x: Tensor) -> Tensor:
            rows = x.flatten(0, -2)
            rows = rows if run == 1 else rows.unflatten(1, (-1, run))
            return rows.index_select(1, chosen).view(*x.shape[:-1], -1)

        return Batch(**{name: pick(x) for name, x in vars(self).items() if x is not None})


def flat(values: Tensor) -> Tensor:
    """(T, P, N) to (P, 1, T·N)."""
    return values.transpose(0, 1).flatten(1)[:, None]


def mean_over(values: Tensor, weights: Tensor) -> Tensor:
    """(..., P, 1, S) to (..., P), over the samples."""
    return (values * weights).sum((-2, -1)) / weights.sum((-2, -1)).clamp_min(1)


def check_minibatches(config: LearnerConfig, samples: int) -> None:
    """Refuse more minibatches than one learner's rollout has steps."""
    if config.minibatches > samples:
        raise ConfigError(
            f"a rollout has {samples} samples, too few for {config.minibatches} minibatches. "
            "Lower this, or raise num_envs or rollout_steps.",
            ("learner", "minibatches"),
        )


@dataclass(frozen=True)
class Shuffles:
    """For each pass over a batch, a fresh order of its columns, which all learners share."""

    orders: Tensor
    """(passes, columns / run)"""
    run: int
    """The neighbouring columns that stay together."""
    count: int
    """The minibatches in a pass."""

    @classmethod
    def of(cls, batch: Batch, config: LearnerConfig, seed: int) -> "Shuffles":
        count, columns, device = config.minibatches, batch.weights.shape[-1], batch.weights.device
        check_minibatches(config, batch.weights[0].numel())
        if count == 1:
            return cls(torch.arange(columns, device=device).expand(config.sgd_epochs, -1), 1, 1)
        run = _RUN if columns % _RUN == 0 and columns >= max(_LARGE, _RUN * count) else 1
        draws = torch.Generator(device).manual_seed(seed)
        orders = [
            torch.randperm(columns // run, generator=draws, device=device)
            for _ in range(config.sgd_epochs)
        ]
        return cls(torch.stack(orders), run, count)

    def samples(self) -> Tensor:
        """(passes, columns): the orders, column by column."""
        within = torch.arange(self.run, device=self.orders.device)
        return (self.orders[..., None] * self.run + within).flatten(1).contiguous()

    def bounds(self) -> list[int]:
        """Where each minibatch starts in a row of `samples`, and where the last ends."""
        size, longer = divmod(self.orders.shape[1], self.count)
        return [self.run * (n * size + min(n, longer)) for n in range(self.count + 1)]

    def minibatches(self, batch: Batch, number: int) -> Iterator[Batch]:
        """Those of one pass: every sample once."""
        count, columns, order = self.count, batch.weights.shape[-1], self.orders[number]
        if count == 1:
            yield batch
            return
        if count <= columns:
            yield from (batch.columns(chosen, self.run) for chosen in order.tensor_split(count))
            return
        # Too few sequences to go round: each is run whole, and counts for a stretch of its steps.
        samples = batch.weights[0].numel()
        steps = samples // columns
        place = torch.arange(samples, device=order.device).view(columns, steps).T
        for start, stop in pairwise(samples * n // count for n in range(count + 1)):
            span = slice(start // steps, (stop - 1) // steps + 1)
            part, own = batch.columns(order[span]), place[:, span]
            yield replace(part, weights=part.weights * ((own >= start) & (own < stop)))
