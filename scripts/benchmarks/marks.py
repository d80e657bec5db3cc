"""Gives the benchmarks a run that notes its time and memory at the end of each epoch."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import psutil

from algatross.experiments.ray_experiment import RayExperiment
from algatross.experiments.supervisor import Supervisor

ACTORS = ("IslandServer",)
"""The Ray actors of an MO-AIM run. The archipelago and the PopulationServer live in the driver."""


@dataclass(frozen=True)
class Mark:
    """What a run has used up to one moment."""

    clock: float
    cpu: float
    """The CPU-seconds of a process and of all that it has started."""
    memory: Counter[str]
    """The private MB of each kind of process, without shared libraries or the object store."""


def mark(pid: int | None = None) -> Mark:
    """Measure a process, by default this one, together with its descendants."""
    clock, cpu, memory, first = time.time(), 0.0, Counter(), psutil.Process(pid)
    for process in [first, *first.children(recursive=True)]:
        with suppress(psutil.Error), process.oneshot():
            title, held = " ".join(process.cmdline()[:1]), process.memory_info()
            kind = next((name for name in ACTORS if name in title), "Ray's own")
            cpu += sum(process.cpu_times()[:4])
            memory["driver" if process is first else kind] += (held.rss - held.shared) / 1e6
    return Mark(clock, cpu, memory)


class MarkedRun(RayExperiment):
    """Trains in a temporary folder, and takes a mark at the end of each epoch.

    The span between two marks holds an epoch, and the checkpoint and plots of the one before it.
    """

    def __init__(self, config: Any, overrides: Iterable[str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        fixed = ["threads=1", "device=cpu", f"log_dir={self._folder.name}"]
        super().__init__(config, [*fixed, *overrides], progress=False)
        self.marks: list[Mark] = []

    def run(self) -> list[Mark]:
        """Train to the end, and return the marks."""
        evolve = Supervisor.evolve

        def marked(supervisor: Supervisor) -> Any:
            self.before_epoch(supervisor)
            self.report = evolve(supervisor)
            self.marks.append(mark())
            self.after_epoch(supervisor)
            return self.report

        with self._folder, mock.patch.object(Supervisor, "evolve", marked):
            self.run_experiment()
        return self.marks

    def before_epoch(self, supervisor: Supervisor) -> None:
        """Let a subclass act before each epoch."""

    def after_epoch(self, supervisor: Supervisor) -> None:
        """Let a subclass act after each epoch's mark has been taken."""


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table in Markdown."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
