"""The softmax by which a mainland draws on the islands of one agent type."""

import numpy as np
from numpy.typing import NDArray

from algatross.config.evolution import TopologyConfig

Vector = NDArray[np.float64]


def _log_softmax(logits: Vector) -> Vector:
    return logits - np.logaddexp.reduce(logits)


def shares(logits: Vector) -> Vector:
    return np.exp(_log_softmax(logits))


def updated(logits: Vector, credit: Vector, epoch: int, config: TopologyConfig) -> Vector:
    """A step of gradient ascent on Σ pᵢ·creditᵢ + ν·H(p), or the periodic return to uniform."""
    if epoch and epoch % config.softmax_reset_interval == 0:
        return np.zeros_like(logits)
    p = shares(logits)
    gain = credit - config.entropy * _log_softmax(logits)
    return logits + config.lr * p * (gain - p @ gain)
