"""The make-ups that a team may have. A make-up is the number of its members of each type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from algatross.policies.teams import Flags, Integers

_STEP_ENDS = 0.5
"""The chance that a mutation ends after each of its steps."""


@dataclass(frozen=True)
class Composition:
    """The bounds on the make-up of a team with S slots and K types.

    A team that has n members of a type fills the first n of that type's slots.
    """

    types: Sequence[str]
    slot_types: Integers
    """The (S,) place in `types` of each slot's type."""
    least: Integers
    """The (K,) fewest members of each type."""
    most: Integers
    capacity: int
    """The most members in all. It is within the sums of `least` and of `most`."""
    values_small: bool = False
    """Whether a team's size is measured, so that new teams should come in every size."""

    @property
    def is_fixed(self) -> bool:
        """Whether there is only one make-up."""
        return int(self.least.sum()) == self.capacity

    @property
    def even(self) -> Integers:
        """The (K,) make-up that fills the capacity as evenly as the bounds allow."""
        return self.repair(self.most[None])[0]

    def to_flags(self, counts: Integers) -> Flags:
        """Turn (..., K) make-ups into (..., S) flags for the slots that are filled."""
        same = self.slot_types[:, None] == self.slot_types
        return np.tril(same, -1).sum(1) < counts[..., self.slot_types]

    def count(self, flags: Flags) -> Integers:
        """Undo `to_flags`."""
        return flags @ np.eye(len(self.types), dtype=np.int64)[self.slot_types]

    def repair(self, counts: Integers) -> Integers:
        """Bring (N, K) make-ups within the bounds. The largest types lose members first."""
        counts = counts.clip(self.least, self.most)
        while len(rows := np.flatnonzero(counts.sum(1) > self.capacity)):
            spare = np.where(counts[rows] > self.least, counts[rows], -1)
            counts[rows, len(self.types) - 1 - spare[:, ::-1].argmax(1)] -= 1
        counts[~counts.any(1), self.most.argmax()] = 1
        return counts

    def repair_flags(self, flags: Flags) -> Flags:
        """Return (N, S) flags that are within the bounds. Rows that were so are left alone."""
        counts = self.count(flags)
        repaired = self.repair(counts)
        return np.where((repaired == counts).all(1, keepdims=True), flags, self.to_flags(repaired))

    def draw(
        self, count: int, rng: np.random.Generator, weights: NDArray[np.float64] | None = None
    ) -> Integers:
        """Draw (count, K) make-ups, whose places go to the types with chances by (K,) `weights`."""
        counts, smallest = np.tile(self.least, (count, 1)), max(self.least.sum(), 1)
        for row in counts:
            shares = rng.dirichlet(np.full(len(row), 4)) if weights is None else weights + 1e-12
            size = rng.integers(smallest, self.capacity + 1) if self.values_small else self.capacity
            for _ in range(size - row.sum()):
                open_shares = shares * (row < self.most)
                row[rng.choice(len(row), p=open_shares / open_shares.sum())] += 1
        return counts

    def mutate(self, counts: Integers, rng: np.random.Generator) -> Integers:
        """Change (N, K) make-ups by some steps. A step adds, removes or replaces one member."""
        units = np.eye(len(self.types) + 1, len(self.types), dtype=np.int64)
        steps = (units[:, None] - units)[~np.eye(len(units), dtype=bool)]
        counts = counts.copy()
        for row in counts:
            for _ in range(rng.geometric(_STEP_ENDS)):
                near = row + steps
                near = near[(self.repair(near) == near).all(1)]
                row[:] = rng.choice(near) if len(near) else row
        return counts

    def explore(self, known: Integers, count: int, rng: np.random.Generator) -> Integers:
        """Return `count` make-ups. Most are at or near the (N, K) `known` ones."""
        near = known[rng.integers(len(known), size=count)]
        kind = rng.random((count, 1))
        near = np.where(kind < 0.25, near, self.mutate(near, rng))
        return np.where(kind < 0.8, near, self.draw(count, rng))
