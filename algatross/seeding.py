"""Seeds by hashing. Sums of seed, rank and counter collide; hashes of them do not."""

import hashlib
import json

import numpy as np


def derive(*address: object) -> int:
    """A 63-bit seed that depends on every part of `address`, on any machine."""
    text = json.dumps(address, sort_keys=True, default=str)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def generator(*address: object) -> np.random.Generator:
    """The NumPy generator for one purpose."""
    return np.random.default_rng(derive(*address))
