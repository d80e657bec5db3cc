"""What kernels are told about a network and its actions. This module needs no numba."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ACTIVATIONS = ("tanh", "relu", "elu")
TANH, RELU = 0, 1
FORBIDDEN = -1e9
"""A finite logit whose probability is exactly 0, so that 0·log 0 is 0."""


class Dense(NamedTuple):
    """Dense layers. A panel has a row for each input and unit, then one for each unit's slope."""

    widths: NDArray[np.int64]
    """Of the input, then of each layer."""
    starts: NDArray[np.int64]
    """Where in a genome each layer's (outputs, inputs) weights lie, with its biases after them."""
    end: int
    activation: int
    exchanges: NDArray[np.int64]
    """A sorting network over the inputs. A row holds the number of entries in an entity's key and
    in the entity, then the entries of two entities. The one with the shorter key goes first."""
    to_slopes: int
    """The rows from a unit to its slope."""
    panel_rows: int

    @classmethod
    def of(
        cls, widths: Sequence[int], start: int, activation: str, exchanges: Sequence[Sequence[int]]
    ) -> "Dense":
        *starts, end = accumulate(((a + 1) * b for a, b in pairwise(widths)), initial=start)
        table = np.zeros((len(exchanges), max(map(len, exchanges), default=0)), np.int64)
        for row, exchange in zip(table, exchanges, strict=True):
            row[: len(exchange)] = exchange
        units = sum(widths[1:])
        rows = (widths[0] + 2 * units) | 1  # Odd, so that panels fall in different sets of a cache.
        arrays = np.array(widths, np.int64), np.array(starts, np.int64)
        return cls(*arrays, end, ACTIVATIONS.index(activation), table, units, rows)


class Head(NamedTuple):
    """As `policies.distributions.ActionHead`. Each log σ follows the actor in the genome."""

    scaling: NDArray[np.float32]
    """For each continuous entry: its middle, half its range, and its bounds."""
    choices: NDArray[np.int64]
