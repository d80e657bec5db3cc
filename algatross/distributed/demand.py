"""Works out how many processes pay for a unit, from the work that it has lately had."""

import math
from collections import defaultdict
from dataclasses import dataclass

# Each doubling of a unit's processes must make it at least this much faster.
MIN_GAIN = 0.08


@dataclass(frozen=True)
class Demand:
    """How many processes some work can keep busy, counting the unit's own, and what limits that."""

    processes: int = 1
    limit: str = "most of the work is too short to divide, or must be done in order"


class Workload:
    """The seconds that a unit's work would take in one process, by how far it can be divided."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = defaultdict(float)
        self._demands = {1: Demand()}

    def add(self, demand: Demand, seconds: float) -> None:
        """Note some work. The seconds may be negative, to take back what was noted."""
        self._seconds[demand.processes] += seconds
        self._demands[demand.processes] = demand

    def fade(self) -> None:
        """Have all work so far count for half, and forget what is then negligible."""
        least = sum(self._seconds.values()) / 1000
        kept = {most: seconds / 2 for most, seconds in self._seconds.items() if seconds > least}
        self._seconds = defaultdict(float, kept)

    def choose(self) -> Demand:
        """Return the greatest demand that is worth meeting."""
        best = 1
        for processes in sorted(self._seconds):
            gain = (1 + MIN_GAIN) ** math.log2(processes / best)
            if self._estimate(best) >= gain * self._estimate(processes):
                best = processes
        return self._demands[best]

    def _estimate(self, processes: int) -> float:
        return sum(max(x, 0) / min(most, processes) for most, x in self._seconds.items())
