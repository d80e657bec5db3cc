"""MO-AIM's world steps a second, inline on one thread, and where the time goes.

    python scripts/benchmarks/moaim_speed.py [CONFIG] [--epochs N] [--set KEY=VALUE]...

The rate is read from the run's own metrics.jsonl, so it includes selection, checkpoints and plots.
"""

import argparse
import functools
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import algatross
from algatross.algorithms.genetic.mo_aim.archive import IslandArchive
from algatross.algorithms.genetic.mo_aim.islands.algorithm import NSGA2, QualityDiversityPPO
from algatross.algorithms.genetic.mo_aim.islands.problem import IslandProblem, MainlandProblem
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.algorithms.on_policy.ppo import StackedPPO
from algatross.experiments.ray_experiment import RayExperiment
from algatross.runs.folder import RunFolder
from algatross.runs.writer import RunWriter

CONFIG = Path(__file__).parents[2] / "config/simple_tag/moaim.yml"
# Phase, class, method, and the phase whose time includes it.
PHASES = [
    ("island rollouts", QualityDiversityPPO, "train", None),
    ("PPO updates", StackedPPO, "update", "island rollouts"),
    ("island fitness", IslandProblem, "assess", None),
    ("emitters, PCA and archives", IslandArchive, "ask", None),
    ("emitters, PCA and archives", IslandArchive, "tell", None),
    ("emitters, PCA and archives", IslandArchive, "rescore", None),
    ("selection and variation", NSGA2, "evolve", None),
    ("scoring teams", MainlandProblem, "score", "selection and variation"),
    ("scoring the front", MainlandProblem, "judge", "selection and variation"),
    ("migration", PopulationServer, "conclude", None),
    ("checkpoints", RunWriter, "save", None),
    ("plots", RayExperiment, "_plot", None),
]
spent: Counter[str] = Counter()


def timed(method: Any, phase: str, outer: str | None) -> Any:
    @functools.wraps(method)
    def wrapper(*arguments: Any) -> Any:
        started = time.thread_time()
        result = method(*arguments)
        seconds = time.thread_time() - started
        spent.update({phase: seconds, **({outer: -seconds} if outer else {})})
        return result

    return wrapper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=CONFIG)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    for phase, cls, name, outer in PHASES:
        setattr(cls, name, timed(getattr(cls, name), phase, outer))
    with tempfile.TemporaryDirectory() as folder:
        fixed = [
            "ray.address=inline",
            "threads=1",
            f"log_dir={folder}",
            f"epochs={arguments.epochs}",
        ]
        last = RunFolder(algatross.train(arguments.config, [*fixed, *arguments.set])).metrics()[-1]
    steps, total = last["env_steps"], spent.total()
    print(f"{steps:,} steps in {last['seconds']:.1f} s: {steps / last['seconds']:,.0f} a second")
    print(f"{steps / total:,.0f} per CPU-second of these phases:")
    for phase, seconds in spent.most_common():
        print(f"{phase:>28} {seconds:7.2f} s {seconds / total:6.1%}")


if __name__ == "__main__":
    main()
