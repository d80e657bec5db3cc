"""Kills parts of runs at random moments, and compares what they save with an undisturbed run.

    python scripts/benchmarks/faults.py [--rounds N] [--seed N]

A round is one MO-AIM run on a cluster of a head and two workers, in which each kind of victim is
killed once, in a random order. A driver that was killed is started again by `train --resume`, and a
node is replaced. The script exits with 1 if any file differs from that of `ray.address: inline`.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median, median_low

import psutil
from loopback import RAY_ENV, Cluster
from marks import ACTORS, print_table

SIGNALS = {
    "driver, SIGKILL": signal.SIGKILL,
    "driver, SIGTERM": signal.SIGTERM,
    "driver, Ctrl-C": signal.SIGINT,
}
VICTIMS = (*ACTORS, "worker node", *SIGNALS)
CONFIG = """
extends: example:simple_tag/test_algatross
device: cpu
warmup_iterations: 1
mainland_iterations: 1
n_teams: 8
archive_size: 6
front: {episodes: 16}
refinement: {updates: 2, blends: 2}
policy: {hidden: [16]}
learner: {num_envs: 8}
selection: {episodes: 8}
islands: {evader: {candidate_updates: 3}, hunter: {candidate_updates: 3}}
plot_interval_epochs: 0
faults: {retries: 10}
"""
_EPOCHS_PER_KILL = 5
_PATIENCE = 300  # seconds


class Run:
    """A run whose driver is a process of its own, which can be killed and started again."""

    def __init__(self, folder: Path, name: str, address: str, epochs: int) -> None:
        (folder / "config.yml").write_text(CONFIG)
        settings = [f"experiment_name={name}", f"ray.address='{address}'", f"epochs={epochs}"]
        self._line = [sys.executable, "-m", "algatross", "train", "config.yml", "--resume"]
        self._line += [f"--set={each}" for each in settings]
        self.path, self.log = folder / "experiments" / name, folder / f"{name}.log"
        self.start()

    def start(self) -> None:
        """Start the driver, which goes on from the last checkpoint if there is one."""
        with self.log.open("a") as log:
            options = {"cwd": self.log.parent, "env": os.environ | RAY_ENV}
            self.driver = subprocess.Popen(self._line, stdout=log, stderr=log, **options)

    def count_epochs(self) -> int:
        """Count the epochs that have been saved."""
        return len(list(self.path.glob("epoch-*")))

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait for `condition`, and raise if the run ends or gets stuck first."""
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.driver.poll() is not None or time.monotonic() > deadline:
                self.driver.kill()
                raise RuntimeError(f"The run has stopped or is stuck:\n{self.log.read_text()}")
            time.sleep(0.01)

    def result(self) -> dict[str, object]:
        """Wait for the run to end, and return its epochs' files and its metrics, without times."""
        if self.driver.wait(_PATIENCE):
            raise RuntimeError(f"The run has failed:\n{self.log.read_text()}")
        files = {
            str(x.relative_to(self.path)): x.read_bytes() for x in self.path.glob("*epoch-*/**/*.*")
        }
        lines = (self.path / "metrics.jsonl").read_text().splitlines()
        return files | {"metrics": [json.loads(line) | {"seconds": 0} for line in lines]}


def kill(victim: str, run: Run, cluster: Cluster, rng: random.Random) -> float:
    """Kill one victim. Return the seconds that it took to stop if it is the driver, or else 0."""
    if victim in SIGNALS:
        began, said = time.monotonic(), len(run.log.read_text())
        run.driver.send_signal(SIGNALS[victim])
        status, seconds = run.driver.wait(_PATIENCE), time.monotonic() - began
        told = "algatross resume" in run.log.read_text()[said:]
        if SIGNALS[victim] != signal.SIGKILL and (status, told) != (130, True):
            raise RuntimeError(f"It exited with {status}:\n{run.log.read_text()}")
        run.start()
        return seconds
    if victim == "worker node":
        cluster.kill(rng.choice(cluster.workers))
        cluster.add_worker()
        return 0
    while True:
        run.wait_until(lambda: cluster.actors(victim))
        with suppress(psutil.NoSuchProcess, IndexError):
            rng.choice(list(cluster.actors(victim))).kill()
            return 0


def disturb(
    run: Run, cluster: Cluster, victims: Sequence[str], rng: random.Random, times: dict[str, list]
) -> None:
    """Kill each victim in turn, and add what `kill` returns to `times`.

    A kill comes at a random point of an epoch or its checkpoint. After the loss of an actor or a
    node, one kill in four comes during the recovery instead.
    """
    spans = []
    for number, victim in enumerate(victims):
        if number and victims[number - 1] not in SIGNALS and rng.random() < 0.25:
            _pause(run, rng.uniform(0, 5))
        else:
            _await_epoch(run)
            spans.append(_await_epoch(run))  # One span may hold a recovery, so take the median.
            _pause(run, rng.uniform(0, 1) * median_low(spans))
        stopped = kill(victim, run, cluster, rng)
        times[victim].append(stopped)
        print(
            f"{run.path.name}: killed {victim} after {run.count_epochs()} epochs", file=sys.stderr
        )


def _pause(run: Run, seconds: float) -> None:
    """Wait for `seconds`, but for two epochs at most, so that the run outlasts its kills."""
    before, end = run.count_epochs(), time.monotonic() + seconds
    run.wait_until(lambda: time.monotonic() > end or run.count_epochs() > before + 1)


def _await_epoch(run: Run) -> float:
    """Wait for the next checkpoint, and return the seconds that it took."""
    before, began = run.count_epochs(), time.monotonic()
    run.wait_until(lambda: run.count_epochs() > before)
    return time.monotonic() - began


def trial(
    folder: Path, rounds: int, seed: int, victims: Sequence[str] = VICTIMS
) -> tuple[int, dict[str, list[float]]]:
    """Return how many of the disturbed runs ended as the undisturbed one, and the kills' times."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Drivers would inherit "ignore".
    rng, epochs, times = random.Random(seed), _EPOCHS_PER_KILL * len(victims), defaultdict(list)
    expected, identical = Run(folder, "undisturbed", "inline", epochs).result(), 0
    with Cluster() as cluster:
        for number in range(rounds):
            run = Run(folder, f"round-{number}", cluster.address, epochs)
            try:
                disturb(run, cluster, rng.sample(victims, len(victims)), rng, times)
                identical += run.result() == expected
            finally:
                run.driver.kill()
        time.sleep(2)
        if left := cluster.actors(*ACTORS):
            raise RuntimeError(f"Actors have outlived their drivers: {left}")
    return identical, times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        identical, times = trial(Path(folder), arguments.rounds, arguments.seed)
        replayed = sum(x.read_text().count(" again (") for x in Path(folder).glob("*.log"))
    rows = [
        [
            victim,
            str(len(own := times[victim])),
            f"{median(own):.1f}, at most {max(own):.1f}" if victim in SIGNALS else "",
        ]
        for victim in VICTIMS
    ]
    print_table(["Victim", "Kills", "Seconds to stop"], rows)
    print(f"{identical} of {arguments.rounds} runs are identical. Epochs played again: {replayed}.")
    sys.exit(identical != arguments.rounds)


if __name__ == "__main__":
    main()
