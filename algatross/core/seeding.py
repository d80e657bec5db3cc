"""Derives seeds by hashing.

Sums of a seed, a rank and a counter collide with each other, whereas hashes of them do not.
"""

import hashlib
import json

import numpy as np


def derive(*address: object) -> int:
    """Return a 63-bit seed that depends on every part of `address`, and is the same everywhere.

    The parts may be text, numbers, lists and dicts, as in `derive(seed, "noise", epoch)`.
    """
    text = json.dumps(address, sort_keys=True, default=_to_python)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def generator(*address: object) -> np.random.Generator:
    """Return a NumPy generator that is seeded with `derive(*address)`."""
    return np.random.default_rng(derive(*address))


class SeedStream:
    """An endless sequence of seeds for one unit of a run, such as an island.

    Its only state is `position`. Going back to a position gives the same seeds, and so the same
    episodes, which is why a checkpoint never has to hold the state of a world.
    """

    def __init__(self, seed: int, unit: str, position: int = 0) -> None:
        self.seed, self.unit, self.position = seed, unit, position

    def next_seed(self) -> int:
        """Return the seed at the present position, and move on by one."""
        self.position += 1
        return derive(self.seed, self.unit, self.position - 1)


def _to_python(part: object) -> object:
    """Convert a NumPy value to Python's, so that it hashes the same after a run is reloaded."""
    if isinstance(part, np.generic | np.ndarray):
        return part.tolist()
    raise TypeError(f"A seed's address holds text, numbers, lists and dicts, not {part!r}.")
