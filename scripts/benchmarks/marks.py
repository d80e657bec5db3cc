"""For the benchmarks: a run that notes its time and memory at the end of each epoch."""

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

ACTORS = ("MOAIMRayArchipelago", "PopulationServer", "IslandServer")


@dataclass(frozen=True)
class Mark:
    clock: float
    cpu: float
    """Seconds, over a process and all that it started."""
    memory: Counter[str]
    """Private megabytes, by kind of process. Libraries' code and the object store are shared."""


def mark(pid: int | None = None) -> Mark:
    clock, cpu, memory, first = time.time(), 0.0, Counter(), psutil.Process(pid)
    for process in [first, *first.children(recursive=True)]:
        with suppress(psutil.Error), process.oneshot():
            title, held = " ".join(process.cmdline()[:1]), process.memory_info()
            kind = next((name for name in ACTORS if name in title), "Ray's own")
            cpu += sum(process.cpu_times()[:4])
            memory["driver" if process is first else kind] += (held.rss - held.shared) / 1e6
    return Mark(clock, cpu, memory)


class MarkedRun(RayExperiment):
    """The span between two marks holds an epoch, and the checkpoint and plots before it."""

    def __init__(self, config: Any, overrides: Iterable[str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        fixed = ["threads=1", "device=cpu", f"log_dir={self._folder.name}"]
        super().__init__(config, [*fixed, *overrides], progress=False)
        self.marks: list[Mark] = []

    def run(self) -> list[Mark]:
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
        pass

    def after_epoch(self, supervisor: Supervisor) -> None:
        pass


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
