"""Counter-based random numbers: each world draws from its own seed, with no loop over worlds."""

import torch
from torch import Tensor

# SplitMix64 (Steele, Lea and Flood 2014), with its constants as signed 64-bit integers.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)


def _xor_shift(x: Tensor, bits: int) -> Tensor:
    # The mask makes the shift unsigned, because torch's own shift keeps the sign.
    return x ^ ((x >> bits) & (2 ** (64 - bits) - 1))


def hash_counters(seeds: Tensor | int, counters: Tensor) -> Tensor:
    """Return the non-negative int64 at position `counters` of each seed's random stream.

    The shapes of `seeds` and `counters` broadcast.
    """
    x = (counters + 1) * _GAMMA + seeds
    x = _xor_shift(x, 30) * _MULTIPLIERS[0]
    x = _xor_shift(x, 27) * _MULTIPLIERS[1]
    return _xor_shift(x, 31) & (2**63 - 1)


def uniform(seeds: Tensor, count: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Draw (count, B) numbers in [0, 1) from (B,) seeds. They are the same on every device."""
    counters = torch.arange(count, device=seeds.device)[:, None]
    return (hash_counters(seeds, counters) >> 39).to(dtype) / 2**24
