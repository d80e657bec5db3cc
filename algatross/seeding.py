"""Seeds by hashing. Sums of seed, rank and counter collide; hashes of them do not."""

import hashlib
import json

import numpy as np


def derive(*address: object) -> int:
    """A 63-bit seed that depends on every part of `address`, on any machine."""
    text = json.dumps(address, sort_keys=True, default=_plain)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def generator(*address: object) -> np.random.Generator:
    """The NumPy generator for one purpose."""
    return np.random.default_rng(derive(*address))


def _plain(part: object) -> object:
    """A NumPy number is the same address as the Python one that a saved run gives back."""
    if isinstance(part, np.generic | np.ndarray):
        return part.tolist()
    raise TypeError(f"A seed's address holds text, numbers, lists and dicts, not {part!r}.")
