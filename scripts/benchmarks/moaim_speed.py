"""Measures where an MO-AIM epoch's time goes, inline and on Ray, and what a second core gains.

    python scripts/benchmarks/moaim_speed.py [CONFIG] [--epochs N] [--set KEY=VALUE]...

Each run is a fresh process that is pinned to its cores, which needs Linux. Epochs 0 and 1 are not
counted, and the five after them hold one checkpoint of the default config, with its plots.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import phases
from marks import ACTORS, MarkedRun, print_table

CONFIG = Path(__file__).parents[2] / "config/simple_tag/moaim.yml"
RUNS = {"inline": ("inline", 1), "Ray, 1 core": ("local", 1), "Ray, 2 cores": ("local", 2)}


@dataclass(frozen=True)
class Epoch:
    """The mean of the epochs that are counted."""

    seconds: float
    cpu: float
    spent: dict[str, float]
    memory: Counter[str]
    plain_rate: float | None

    @property
    def overhead(self) -> float:
        """The CPU-seconds in which no world is played and no network trained."""
        return self.cpu - sum(self.spent.get(name, 0) for name in phases.PLAY)


class Run(MarkedRun):
    plain_rate = None

    def before_epoch(self, supervisor: Any) -> None:
        phases.install()

    def after_epoch(self, supervisor: Any) -> None:
        if self.config.ray.address == "inline" and self.report.snapshot.epoch == self.config.epochs:
            self.plain_rate = measure_plain_rate(supervisor._trainer)


def measure_plain_rate(archipelago: Any) -> float:
    """Train each island four more times, and return its training loop's samples per CPU-second."""
    started, (server,) = time.time(), archipelago.servers
    for name in archipelago.population.islands:
        server.evolve(name, archipelago.population.make_task(name, iterations=4))
    spent = phases.read_totals(started, time.time())
    return spent[phases.SAMPLES] / (spent[phases.UPDATES] + spent[phases.ROLLOUTS])


def measure(arguments: argparse.Namespace, address: str, cores: int) -> Epoch:
    """Train once in this process, with this `ray.address` and on this many cores."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with tempfile.NamedTemporaryFile() as log:
        os.environ[phases.LOG] = log.name
        fixed = [f"ray.address={address}", f"epochs={arguments.epochs + 1}", "plugins=phases"]
        run = Run(arguments.config, [*fixed, *arguments.set])
        _, first, *_, last = run.run()
        spent = phases.read_totals(first.clock, last.clock)
    return Epoch(
        (last.clock - first.clock) / arguments.epochs,
        (last.cpu - first.cpu) / arguments.epochs,
        {name: total / arguments.epochs for name, total in spent.items()},
        last.memory,
        run.plain_rate,
    )


def report(epochs: dict[str, Epoch]) -> None:
    """Print the tables, with a column for each run."""

    def row(name: str, text: Any) -> list[str]:
        return [name, *map(text, epochs.values())]

    def rest(epoch: Epoch) -> float:
        return epoch.overhead - sum(epoch.spent.get(name, 0) for name in phases.OVERHEAD)

    shares = [
        row(name, lambda each, name=name: f"{each.spent.get(name, 0) / each.cpu:.1%}")
        for name in phases.PLAY | phases.OVERHEAD
    ]
    shares += [
        row("Ray, and all else", lambda each: f"{rest(each) / each.cpu:.1%}"),
        row("**Emitters and all below**", lambda each: f"**{each.overhead / each.cpu:.1%}**"),
    ]
    print_table(["Share of the CPU time", *epochs], shares)
    totals = [
        row("Seconds", lambda each: f"{each.seconds:.2f}"),
        row("CPU-seconds", lambda each: f"{each.cpu:.2f}"),
        row(
            "Islands' PPO samples a second", lambda e: f"{e.spent[phases.SAMPLES] / e.seconds:,.0f}"
        ),
        row("MB between processes", lambda each: f"{each.spent.get(phases.BYTES, 0) / 1e6:.1f}"),
        *(
            row(f"Private MB: {kind}", lambda each, kind=kind: f"{each.memory[kind]:.0f}")
            for kind in ("driver", *ACTORS, "Ray's own")
        ),
    ]
    print_table(["An epoch", *epochs], totals)
    ratios = []
    if (inline := epochs.get("inline")) and inline.plain_rate:
        ratios.append(["Plain stacked PPO's samples per CPU-second", f"{inline.plain_rate:,.0f}"])
        for name, each in epochs.items():
            plain = each.spent[phases.SAMPLES] / inline.plain_rate
            share = (plain + inline.spent.get(phases.REFINEMENT, 0)) / each.cpu
            ratios.append([f"MO-AIM's as a share of that, {name}", f"{share:.0%}"])
    if (one := epochs.get("Ray, 1 core")) and (two := epochs.get("Ray, 2 cores")):
        ratios.append(["Two cores against one, on Ray", f"{one.seconds / two.seconds:.2f}×"])
    print_table(["Comparison", "Result"], ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=CONFIG)
    parser.add_argument("--epochs", type=int, default=5, help="how many epochs to count")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--set", action="append", default=[])
    arguments, epochs = parser.parse_args(), {}
    phases.check_targets()
    for name in arguments.runs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            epochs[name] = fresh.submit(measure, arguments, *RUNS[name]).result()
    report(epochs)


if __name__ == "__main__":
    main()
