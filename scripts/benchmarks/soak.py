"""Looks for leaks in 500 short epochs of MO-AIM on a private Ray.

    python scripts/benchmarks/soak.py [--epochs N] [--set KEY=VALUE]...

Each epoch gets a checkpoint and plots. For each fifth of the run, the script prints the median time
of an epoch, and the median private memory of each kind of process.
"""

import argparse
from itertools import pairwise
from statistics import median

import yaml
from faults import CONFIG
from marks import ACTORS, MarkedRun, print_table

KINDS = ("driver", *ACTORS, "Ray's own")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    if arguments.epochs < 5:
        parser.error("--epochs must be at least 5.")
    # The kept front is full early on, so every epoch has the same work to do.
    settings = [f"epochs={arguments.epochs}", "plot_interval_epochs=1", "front.size=8"]
    marks = MarkedRun(yaml.safe_load(CONFIG), [*settings, *arguments.set]).run()
    rows, span = [], arguments.epochs // 5
    for start in range(0, 5 * span, span):
        own = marks[start : start + span + 1]
        seconds = [(b.clock - a.clock, b.cpu - a.cpu) for a, b in pairwise(own)]
        times = [f"{median(each):.2f}" for each in zip(*seconds, strict=True)]
        memory = [round(median(each.memory[kind] for each in own)) for kind in KINDS]
        rows.append([f"{start + 1} to {start + span}", *times, *memory])
    print_table(["Epochs", "Seconds", "CPU-seconds", *(f"{kind}, MB" for kind in KINDS)], rows)


if __name__ == "__main__":
    main()
