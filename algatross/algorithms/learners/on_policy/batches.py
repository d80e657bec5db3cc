"""The training samples of an on-policy update, and their division into minibatches."""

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
class RolloutBatch:
    """The S samples of one rollout for P learners, ready for gradient steps.

    Each tensor is (P, ·, S). For a recurrent actor it holds N sequences instead, as (P, ·, T, N),
    and `acting`, `ended` and `first_state` are set. A *column* is an index on the last axis, so it
    is a sample or a sequence. A critic's batch has no actions.
    """

    inputs: Tensor
    advantages: Tensor
    targets: Tensor
    weights: Tensor
    """1 for a step that is a sample, and 0 for a step that the loss ignores."""
    raw_actions: Tensor | None = None
    log_probs: Tensor | None = None
    mask: Tensor | None = None
    acting: Tensor | None = None
    ended: Tensor | None = None
    first_state: Tensor | None = None

    @property
    def flat_mask(self) -> Tensor | None:
        """The action mask as (P, M, S), if there is one."""
        return None if self.mask is None else self.mask.flatten(2)

    def select_columns(self, chosen: Tensor, run: int = 1) -> "RolloutBatch":
        """Return a batch of the `chosen` columns, or of the chosen runs of `run` columns."""

        def pick(values: Tensor) -> Tensor:
            rows = values.flatten(0, -2)
            rows = rows if run == 1 else rows.unflatten(1, (-1, run))
            return rows.index_select(1, chosen).view(*values.shape[:-1], -1)

        return RolloutBatch(**{name: pick(x) for name, x in vars(self).items() if x is not None})


def flat(values: Tensor) -> Tensor:
    """Turn values for each step into a row of samples for each learner.

    Args:
        values: A (T, P, N) tensor, such as the rewards of an `Experience`.

    Returns:
        A (P, 1, T·N) tensor, whose samples are in the order of `Experience.features.flatten(2)`.
    """
    return values.transpose(0, 1).flatten(1)[:, None]


def mean_over(values: Tensor, weights: Tensor) -> Tensor:
    """Average over the samples that count, for each learner.

    Args:
        values: A (..., P, 1, S) tensor.
        weights: A (P, 1, S) tensor that is 1 for a sample that counts, and 0 for any other.

    Returns:
        The (..., P) means. A learner with no samples gets 0.
    """
    return (values * weights).sum((-2, -1)) / weights.sum((-2, -1)).clamp_min(1)


def check_minibatches(config: LearnerConfig, samples: int) -> None:
    """Raise ConfigError if there are more minibatches than one learner has `samples`."""
    if config.minibatches > samples:
        raise ConfigError(
            f"a rollout has {samples} samples, too few for {config.minibatches} minibatches. "
            "Lower this, or raise num_envs or rollout_steps.",
            ("learner", "minibatches"),
        )


@dataclass(frozen=True)
class Shuffles:
    """A random order of a batch's columns for each pass over it. All learners share the orders."""

    orders: Tensor
    """A (passes, columns / run) tensor, with a permutation of the runs in each row."""
    run: int
    """The number of neighbouring columns that stay together."""
    count: int
    """The number of minibatches in a pass."""

    @classmethod
    def draw(cls, batch: RolloutBatch, config: LearnerConfig, seed: int) -> "Shuffles":
        """Draw an order for each of the `config.sgd_epochs` passes over `batch`."""
        count, columns, device = config.minibatches, batch.weights.shape[-1], batch.weights.device
        check_minibatches(config, batch.weights[0].numel())
        if count == 1:
            return cls(torch.arange(columns, device=device).expand(config.sgd_epochs, -1), 1, 1)
        run = _RUN if columns % _RUN == 0 and columns >= max(_LARGE, _RUN * count) else 1
        generator = torch.Generator(device).manual_seed(seed)
        orders = [
            torch.randperm(columns // run, generator=generator, device=device)
            for _ in range(config.sgd_epochs)
        ]
        return cls(torch.stack(orders), run, count)

    def sample_orders(self) -> Tensor:
        """Return the (passes, columns) orders, with each run expanded into its columns."""
        within = torch.arange(self.run, device=self.orders.device)
        return (self.orders[..., None] * self.run + within).flatten(1).contiguous()

    def bounds(self) -> list[int]:
        """Return where each minibatch starts in a row of `sample_orders`, and where all end."""
        size, longer = divmod(self.orders.shape[1], self.count)
        return [self.run * (n * size + min(n, longer)) for n in range(self.count + 1)]

    def minibatches(self, batch: RolloutBatch, pass_index: int) -> Iterator[RolloutBatch]:
        """Yield the minibatches of one pass, in which every sample counts once."""
        count, columns, order = self.count, batch.weights.shape[-1], self.orders[pass_index]
        if count == 1:
            yield batch
            return
        if count <= columns:
            yield from (
                batch.select_columns(chosen, self.run) for chosen in order.tensor_split(count)
            )
            return
        # There are fewer sequences than minibatches. Each minibatch runs its sequences whole, but
        # gives weight only to its own share of their steps.
        samples = batch.weights[0].numel()
        steps = samples // columns
        sample_indices = torch.arange(samples, device=order.device).view(columns, steps).T
        for start, stop in pairwise(samples * n // count for n in range(count + 1)):
            sequences = slice(start // steps, (stop - 1) // steps + 1)
            part, indices = batch.select_columns(order[sequences]), sample_indices[:, sequences]
            yield replace(part, weights=part.weights * ((indices >= start) & (indices < stop)))
