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


class SeedStream:
    """An endless sequence of seeds for one unit of a run. Its only state is `position`.

    Going back to a position replays its episodes, so nothing of a live world is ever saved.
    """

    def __init__(self, seed: int, unit: str, position: int = 0) -> None:
        self.seed, self.unit, self.position = seed, unit, position

    def next_seed(self) -> int:
        """Return the seed at the present position, and move on by one."""
        self.position += 1
        return derive(self.seed, self.unit, self.position - 1)


def _plain(part: object) -> object:
    """A NumPy number is the same address as the Python one that a saved run gives back."""
    if isinstance(part, np.generic | np.ndarray):
        return part.tolist()
    raise TypeError(f"A seed's address holds text, numbers, lists and dicts, not {part!r}.")
