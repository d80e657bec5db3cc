"""Measures the time from launching `algatross` to its help, and to the end of its first update.

    python scripts/benchmarks/startup.py [--repeats N]

A first launch, which fills the caches of the system and of numba, is not counted. The runs load
this file as a plugin, and it notes when the first update ends.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
NOTE = "ALGATROSS_FIRST_UPDATE"
COMMAND = [sys.executable, "-m", "algatross"]
RUNS = {
    "First update, `ippo` inline": ("simple_spread/ippo.yml", "inline"),
    "First update, MO-AIM on embedded Ray": ("simple_tag/moaim.yml", "local"),
}


def note_updates(learner: Any) -> None:
    """Have a learner's class create a file, named for the time, at the end of each update."""
    learn = learner.learn

    def noted(*arguments: Any) -> Any:
        metrics = learn(*arguments)
        Path(os.environ[NOTE], repr(time.time())).touch()
        return metrics

    learner.learn = noted


def time_help() -> tuple[float, float]:
    """Return the seconds and the CPU-seconds that `algatross --help` takes."""
    started, before = time.time(), sum(os.times()[2:4])
    subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
    return time.time() - started, sum(os.times()[2:4]) - before


def time_first_update(config: str, address: str) -> tuple[float, float]:
    """Return the seconds and the CPU-seconds from a run's launch until its first update ends."""
    from marks import mark

    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as notes:
        settings = [f"ray.address={address}", f"log_dir={runs}", "plugins=startup", "device=cpu"]
        line = [*COMMAND, "train", HERE.parents[1] / "config" / config]
        line += [f"--set={each}" for each in settings]
        path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
        environment, started = os.environ | {NOTE: notes, "PYTHONPATH": path}, time.time()
        with subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True) as run:
            while not (ends := [float(note.name) for note in Path(notes).iterdir()]):
                if run.poll() is not None:
                    sys.exit(run.communicate()[1])
                time.sleep(0.02)
            cpu = mark(run.pid).cpu
            run.terminate()
            run.communicate()
    return min(ends) - started, cpu


def main() -> None:
    from marks import print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats

    def row(name: str, launch: Any, *arguments: str) -> list[str]:
        seconds, cpu = zip(*[launch(*arguments) for _ in range(1 + repeats)][1:], strict=True)
        medians = [f"{statistics.median(each):.2f}" for each in (seconds, cpu)]
        return [name, medians[0], f"{min(seconds):.2f} to {max(seconds):.2f}", medians[1]]

    rows = [row("`algatross --help`", time_help)]
    rows += [row(name, time_first_update, *run) for name, run in RUNS.items()]
    print_table(["From launch to", "Median seconds", "Range", "CPU-seconds"], rows)


if __name__ == "__main__":
    main()
elif module := sys.modules.get("algatross.algorithms.learners.base"):
    # As a plugin, this file imports nothing, and so acts only in a process that can train.
    note_updates(module.Learner)
