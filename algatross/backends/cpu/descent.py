"""Runs the PPO kernel for a block of learners. It takes only arrays, so a helper needs no torch."""

import numpy as np
from numpy.typing import NDArray

from algatross.backends.cpu import ppo as kernel
from algatross.backends.cpu.layouts import Dense, Head
from algatross.backends.cpu.products import SLACK
from algatross.backends.cpu.rounding import Bf16Buffers
from algatross.backends.cpu.vectors import LANES, workspace

Array = NDArray[np.float32]


def descend_block(
    net: Dense,
    head: Head,
    settings: kernel.Settings,
    state: tuple[Array, Array, Array],
    samples: tuple[Array, Array, NDArray[np.int64], NDArray[np.int64]],
    bf16: bool,
) -> tuple[Array, Array, Array]:
    """Train one network of each learner, and return the genomes, the moments and the metrics.

    `state` is the kernel's genomes, moments and KL coefficients, which may be changed in place.
    `samples` is its inputs, fields, orders and bounds.
    """
    genomes, moments, kl_coefs = map(np.ascontiguousarray, state)
    fields, metrics = samples[1], np.zeros((len(genomes), 4), np.float32)
    kernel.descend(
        *(net, head, settings, (0, len(genomes)), genomes, moments, kl_coefs, *samples, metrics),
        workspace((1 if bf16 else settings.panels) * net.panel_rows + fields.shape[1] + 4),
        np.zeros(moments.shape[2] + SLACK, np.float32),
        np.empty(fields.shape[2] + LANES, np.int64),
        Bf16Buffers.allocate(net, settings.panels) if bf16 else None,
    )
    return genomes, moments, metrics
