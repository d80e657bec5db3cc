"""Descriptions of a network and its actions, for the kernels. This module needs no numba."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ACTIVATIONS = ("tanh", "relu", "elu")
TANH, RELU = 0, 1
FORBIDDEN = -1e9
"""The logit of a masked option. Its probability is exactly 0, but it is finite, so 0·log 0 is 0."""


class Dense(NamedTuple):
    """Says where a dense network lies in a genome, and how its activations lie in a panel.

    A panel has a row for each input and each unit, and then a row for each unit's gradient.
    """

    widths: NDArray[np.int64]
    """The width of the input, and then that of each layer."""
    starts: NDArray[np.int64]
    """The offset in a genome of each layer's (outputs, inputs) weights. Its biases follow them."""
    end: int
    """The offset just past the last layer's biases."""
    activation: int
    """An index into `ACTIVATIONS`."""
    exchanges: NDArray[np.int64]
    """A sorting network over the inputs, with one compare-and-swap in each row. A row holds the
    number of entries in an entity's key, the number in the whole entity, and then the input indices
    of two entities. The entity whose key has the smaller norm goes first.
    """
    grad_offset: int
    """The number of rows from a unit to its gradient."""
    panel_rows: int

    @classmethod
    def of(
        cls, widths: Sequence[int], start: int, activation: str, exchanges: Sequence[Sequence[int]]
    ) -> "Dense":
        """Lay out layers of the given widths, beginning at offset `start` of a genome."""
        *starts, end = accumulate(((a + 1) * b for a, b in pairwise(widths)), initial=start)
        table = np.zeros((len(exchanges), max(map(len, exchanges), default=0)), np.int64)
        for row, exchange in zip(table, exchanges, strict=True):
            row[: len(exchange)] = exchange
        units = sum(widths[1:])
        rows = (widths[0] + 2 * units) | 1  # Odd, so that panels fall in different sets of a cache.
        arrays = np.array(widths, np.int64), np.array(starts, np.int64)
        return cls(*arrays, end, ACTIVATIONS.index(activation), table, units, rows)


class Head(NamedTuple):
    """Describes a `policies.distributions.ActionHead`. Its log σ follows the actor in a genome."""

    scaling: NDArray[np.float32]
    """A row for each continuous entry, which holds its midpoint, half its range and its bounds."""
    choices: NDArray[np.int64]
    """The number of options in each discrete choice."""


class HabitatRules(NamedTuple):
    """The constants of a habitat task."""

    kinds: NDArray[np.int64]
    """For each agent, 0 if it is a rover, 1 for an excavator, and 2 for a drone."""
    curve: NDArray[np.float32]
    """The objective `fine` for each number of fine sites. It stays at its last value."""
    coarse: int
    """The number of coarse sites, which come first."""
    coupling: int
    mark_steps: int
    half: float
    """Half of the map's side. This and the next two are float32."""
    stride: float
    reach: float
