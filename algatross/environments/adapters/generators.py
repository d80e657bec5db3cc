"""Seeds and restores the global random generators, which all copies in a process share.

Many environments draw from those of `random`, NumPy or torch in place of one of their own.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_SPARE_BITS = np.random.MT19937(0)


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Let environments use the global random generators, then put those back as they were."""
    torch = sys.modules.get("torch")
    python_state, numpy_bits = random.getstate(), get_bit_generator()
    torch_state = torch.get_rng_state() if torch else None
    set_bit_generator(_SPARE_BITS)  # This is far quicker than get_state and set_state.
    try:
        yield
    finally:
        random.setstate(python_state)
        set_bit_generator(numpy_bits)
        if torch:
            torch.set_rng_state(torch_state)


def seed_generators(seed: int, step: int) -> None:
    """Seed the global generators for one call, from its episode and step alone."""
    mixed = (seed + (step + 1) * 0x9E3779B97F4A7C15) % 2**64
    mixed = (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9 % 2**64 >> 32
    random.seed(mixed)
    np.random.seed(mixed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(mixed)


def shorten_seed(seed: int) -> int:
    """Fold a seed into the 31 bits that every library takes. One that fits is unchanged."""
    return (seed ^ seed >> 31 ^ seed >> 62) % 2**31
