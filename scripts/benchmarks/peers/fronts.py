"""Measures the fronts that outside peers find on the tasks of `config/studies/momaland.yml`.

    python scripts/benchmarks/peers/fronts.py PEER [--steps N] [--seeds N ...]

Each peer plays the kind of task that MOMAland's authors run it on.
The first run installs MORL-Baselines and MOMAland's learners outside the checkout. It needs a C
compiler and GMP's headers, and Linux, since each run is pinned to one core.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import moocore
import scratch

TASKS = {"pcn": "item_gathering", "gpi-ls": "item_gathering", "momappo": "catch"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=TASKS)
    parser.add_argument("--steps", type=int, default=150_000)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1003))
    parser.add_argument("--scratch", type=Path, default=scratch.default_folder())
    arguments = parser.parse_args()
    python = scratch.python_for("morl", arguments.scratch)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for seed in arguments.seeds:
        line = [
            python,
            Path(__file__).resolve().with_name("morl.py"),
            arguments.peer,
            TASKS[arguments.peer],
        ]
        with tempfile.TemporaryDirectory() as folder:
            printed = subprocess.check_output(
                [*line, str(seed), str(arguments.steps)],
                cwd=folder,
                env=os.environ | {"WANDB_MODE": "disabled", "TQDM_DISABLE": "1"},
            )
        result = json.loads(printed.splitlines()[-1])
        volume = moocore.hypervolume(result["front"], ref=result["corner"], maximise=True)
        print(f"seed {seed}: hypervolume {volume:.4g} in {result['seconds']:.0f} s", flush=True)


if __name__ == "__main__":
    main()
