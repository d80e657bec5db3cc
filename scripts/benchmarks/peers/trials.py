"""Runs one contestant in a fresh, pinned process, and reads its progress as it goes."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[3]
_POLL_SECONDS = 0.01
_THREADS = ("OMP", "MKL", "OPENBLAS", "NUMBA")


@dataclass(frozen=True)
class Point:
    """A contestant's report of training."""

    steps: int
    """World steps that it has trained on."""
    seconds: float
    """By its own timer, whose start does not matter."""
    since_launch: float
    episode_return: float | None
    """Per agent, over the training episodes since the point before."""


@dataclass
class Trial:
    points: list[Point] = field(default_factory=list)
    elapsed: float = 0.0
    peak_bytes: int = 0
    core_share: float = 0.0
    """CPU time over wall time. Well under 1, something else was using the core."""


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    report: Path
    """The file to which it adds lines of JSON."""
    read: Callable[[Mapping[str, Any]], tuple[int, float | None]]
    """From such a line to a point's steps and return."""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Core:
    number: int
    cpu_clock: bool = False
    """Take all times from the process's CPU time, for a machine that is busy."""

    def start(
        self, command: Sequence[str], variables: Mapping[str, str], out: Any, errors: Any = None
    ) -> subprocess.Popen[bytes]:
        threads = {f"{each}_NUM_THREADS": "1" for each in _THREADS}
        return subprocess.Popen(
            ["taskset", "--cpu-list", str(self.number), *command],
            cwd=ROOT,
            env={**os.environ, **threads, "CUDA_VISIBLE_DEVICES": "", **variables},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            start_new_session=True,
        )

    def watch(self, launch: Launch, log: Path, enough: Callable[[Trial], bool]) -> Trial:
        trial, seen, launched = Trial(), 0, time.perf_counter()
        with log.open("wb") as out:
            process = self.start(launch.command, launch.variables, out, out)
        cores = os.sched_getaffinity(0)
        try:
            os.sched_setaffinity(0, cores - {self.number} or cores)  # Watch from another core.
            while not enough(trial):
                time.sleep(_POLL_SECONDS)
                if process.poll() is not None:
                    ending = log.read_text(errors="replace")[-3000:]
                    raise SystemExit(f"{' '.join(launch.command)} has stopped:\n{ending}")
                wall, cpu = time.perf_counter() - launched, _cpu_seconds(process.pid)
                trial.elapsed, trial.core_share = cpu if self.cpu_clock else wall, cpu / wall
                for line in _whole_lines(launch.report, seen):
                    seen, values = seen + len(line), json.loads(line)
                    steps, episode_return = launch.read(values)
                    seconds = cpu if self.cpu_clock else values["seconds"]
                    if steps:
                        trial.points.append(Point(steps, seconds, trial.elapsed, episode_return))
            trial.peak_bytes = _peak_bytes(process.pid)
            return trial
        finally:
            os.sched_setaffinity(0, cores)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _whole_lines(path: Path, start: int) -> list[bytes]:
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(start)
        return [line for line in file.read().splitlines(keepends=True) if line.endswith(b"\n")]


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _peak_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
