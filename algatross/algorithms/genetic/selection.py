"""Choosing parents."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def tournament(order: Indices, winners: int, size: int, rng: np.random.Generator) -> Indices:
    """For each winner, the best of `size` uniform draws from `order`, which is best first."""
    return order[rng.integers(len(order), size=(winners, size)).min(1)]
