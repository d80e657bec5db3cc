"""Measures how much faster one run is on several of Ray's CPUs than in one process.

    python scripts/benchmarks/scale_out.py [--only waiting/mappo spread] [--repeats N]

Each trial is a fresh process. *One process* is `ray.address: inline` with `env.workers: 1`, and the
others are a private Ray that is told that it has so many CPUs. A rate counts the world steps and
the wall time of the epochs after a warm-up. The script exits with 1 if the trials of a
case do not all save the same bytes.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from marks import print_table

from algatross.distributed.cluster import embedded_ray
from algatross.distributed.executor import Executor
from algatross.distributed.ray_executor import RayExecutor
from algatross.experiments.ray_experiment import RayExperiment

WARM_UP = {"mpe2/mappo": 6, "spread/momappo": 3}
"""The last epoch that is not counted, if not 2. In these a helper loads the kernel only by then."""
_WAITING = {"env": {"name": "waiting:Waiting"}}
_TEAM = {"env": {"name": "waiting:Waiting", "params": {"scalar": True}}, "epochs": 4}
_FRONT = {"mainlands": {"teams": {"objectives": {"reward_0": "max", "reward_1": "max"}}}}
# The epochs are those of a run with `max_env_steps: 300_000`, which is stopped early.
_SIZED = {"epoch_steps": 10_000, "epochs": 5}
_SPREAD = {"env": {"name": "simple_spread"}}
_COVER = {"mainlands": {"teams": {"objectives": {"coverage": "max", "effort": "min"}}}}
_MPE2 = {"env": {"name": "pettingzoo/mpe2.simple_spread_v4"}}
CASES: dict[str, tuple[dict[str, Any], tuple[int, ...]]] = {
    "waiting/moaim": (_WAITING | _FRONT | _SIZED, (8, 16)),
    "waiting/mappo": (_TEAM | {"algorithm": "mappo"}, (8, 16)),
    "waiting/momappo": (_WAITING | _FRONT | _SIZED | {"algorithm": "momappo"}, (8, 16)),
    "waiting/nsga2": (_WAITING | _FRONT | _SIZED | {"algorithm": "nsga2", "epochs": 3}, (8,)),
    "waiting/had3qn": (_TEAM | {"algorithm": "had3qn", "epochs": 3}, (8,)),
    "spread/moaim": (_SPREAD | _COVER | {"epoch_steps": 50_000, "epochs": 10}, (2,)),
    "spread/mappo": (
        _SPREAD
        | {"algorithm": "mappo", "epochs": 4}
        | {"learner": {"num_envs": 1024, "updates_per_epoch": 10}},
        (2,),
    ),
    "spread/momappo": (_SPREAD | _COVER | {"algorithm": "momappo", "epochs": 8}, (2,)),
    "mpe2/mappo": (_MPE2 | {"algorithm": "mappo", "epochs": 9}, (2,)),
}


@contextmanager
def open_private_ray(cpus: int) -> Iterator[Executor]:
    """Start a private Ray that has so many CPUs, however many cores there are."""
    with embedded_ray(cpus=cpus):
        yield RayExecutor(is_private=True)


def train(case: str, place: str, overrides: list[str]) -> dict[str, Any]:
    """Train a case in `place`: `one`, a number of CPUs or an address. Return rate and digest."""
    with tempfile.TemporaryDirectory() as folder:
        config = CASES[case][0] | {"log_dir": folder, "plot_interval_epochs": 0, "loggers": []}
        settings = ["device=cpu", "ckpt_interval_epochs=100", *overrides]
        if place == "one":
            settings += ["ray.address=inline", "env.workers=1"]
        elif not place.isdigit():
            settings += [f"ray.address='{place}'"]
        experiment = RayExperiment(config, settings)
        if place.isdigit():
            experiment.open_executor = lambda: open_private_ray(int(place))
        run = experiment.run_experiment()
        lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        saved = b"".join(path.read_bytes() for path in sorted(run.rglob("*.safetensors")))
    steps, seconds = (
        lines[-1][key] - lines[WARM_UP.get(case, 2)][key] for key in ("env_steps", "seconds")
    )
    return {"rate": steps / seconds, "digest": hashlib.sha256(saved).hexdigest()}


def run_trial(case: str, place: object, *overrides: str) -> Any:
    """Call `train` in a fresh process."""
    line = [sys.executable, __file__, "--trial", case, str(place), "--set", *overrides]
    done = subprocess.run(line, stdout=subprocess.PIPE, check=True, cwd=Path(__file__).parent)
    return json.loads(done.stdout.splitlines()[-1])


def describe(values: list[float], form: str) -> str:
    """Format the median of some values, and their range if there are several."""
    low, middle, high = (format(f(values), form) for f in (min, statistics.median, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="The starts of cases' names.")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--set", nargs="*", default=[], help="Overrides for every trial.")
    parser.add_argument("--trial", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.trial:
        print(json.dumps(train(*given.trial, given.set)))
        return
    differing = []

    def measure(case: str) -> Iterator[list[object]]:
        places = ["one", *CASES[case][1]]
        rounds = [[run_trial(case, x, *given.set) for x in places] for _ in range(given.repeats)]
        if len({trial["digest"] for trials in rounds for trial in trials}) > 1:
            differing.append(case)
        alone = describe([trials[0]["rate"] for trials in rounds], ",.0f")
        for n, cpus in enumerate(places[1:], 1):
            rate = describe([trials[n]["rate"] for trials in rounds], ",.0f")
            ratio = describe([trials[n]["rate"] / trials[0]["rate"] for trials in rounds], ".2f")
            yield [case, alone, cpus, rate, ratio]

    cases = [case for case in CASES if case.startswith(tuple(given.only))]
    header = ["Case", "One process", "Ray's CPUs", "World steps a second", "Faster by"]
    print_table(header, (row for case in cases for row in measure(case)))
    if differing:
        sys.exit(f"The saved bytes differ between the trials of {', '.join(differing)}.")


if __name__ == "__main__":
    main()
