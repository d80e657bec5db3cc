"""Trains on noisy multi-agent tasks whose best fronts are known, and reports the share reached.

    python scripts/benchmarks/known_fronts.py [--tasks NAME ...] [--seeds N ...] [--set KEY=VALUE]

A run's front is scored on fresh episodes, and a team that violates a constraint on them counts for
nothing. Its hypervolume is divided by that of the best front of 100 teams, and of the same size.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from marks import print_table

import algatross
from algatross.config.loader import to_config
from algatross.pareto.indicators import hypervolume
from algatross.pareto.subsets import thin_front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from algatross.studies.protocol import Scorer, build_protocol

EPISODES, _CANDIDATES, _PRICES = 2048, 2000, 4000


def solve_concave() -> np.ndarray:
    """Return points of the front, on which the square roots of the two scores add up to 1."""
    shares = np.linspace(0, 1, _CANDIDATES)
    return np.stack([shares, 1 - shares], 1) ** 2


def solve_orders(workers: int, products: int, least: float | None = None) -> np.ndarray:
    """Return points of the front. A best team fills the orders whose weighted price is highest.

    With `least`, the last product is no objective, and has the least weight that earns that much.
    """
    rng = np.random.default_rng(0)
    prices, points = rng.uniform(0.5, 1.5, (_PRICES, products)), []
    prices += 1 - prices.mean(0)

    def earn(weights: np.ndarray) -> np.ndarray:
        values = prices * weights
        return 10 * (prices * (values >= np.sort(values, 1)[:, [-workers]])).mean(0)

    for weights in np.exp(
        rng.normal(0, 1, (_CANDIDATES, products)) * rng.uniform(0, 0.6, (_CANDIDATES, 1))
    ):
        low, high = 0.0, 3 * weights.max()
        for _ in range(0 if least is None else 12):
            middle = (low + high) / 2
            is_enough = earn(np.append(weights[:-1], middle))[-1] >= least
            low, high = (low, middle) if is_enough else (middle, high)
        points.append(earn(weights) if least is None else earn(np.append(weights[:-1], high))[:-1])
    return np.array(points)


@dataclass(frozen=True)
class Task:
    """A task whose objectives are all maximised, from a reference point of zeros."""

    env: dict[str, Any]
    objectives: list[str]
    steps: int
    solve: Callable[[], np.ndarray]
    constraints: dict[str, Any]


def make_orders(workers: int, products: int, least: float | None = None) -> Task:
    names = [f"product_{j}" for j in range(products)]
    return Task(
        {"name": "orders", "params": {"N": workers, "products": products}},
        names if least is None else names[:-1],
        2_000_000,
        lambda: solve_orders(workers, products, least),
        {} if least is None else {names[-1]: {"min": least}},
    )


TASKS = {
    "concave": Task(
        {"name": "concave", "params": {"noise": 0.2}},
        ["west", "east"],
        1_000_000,
        solve_concave,
        {},
    ),
    "orders": make_orders(2, 4),
    "constrained": make_orders(1, 3, 5),
    "constrained_team": make_orders(2, 4, 4),
}


def measure(task: Task, best: np.ndarray, seed: int, settings: list[str]) -> list[float]:
    """Train once. Return both shares of hypervolume, the front's size and its feasible share."""
    corner, signs = np.zeros(len(task.objectives)), np.ones(len(task.objectives))
    mainland = {
        "objectives": dict.fromkeys(task.objectives, "max"),
        "constraints": task.constraints,
        "reference_point": dict.fromkeys(task.objectives, 0),
    }
    with tempfile.TemporaryDirectory() as folder:
        config = {"env": task.env, "mainlands": {"teams": mainland}, "max_env_steps": task.steps}
        config |= {"seed": seed, "log_dir": folder, "ray": {"address": "inline"}}
        config |= {"ckpt_interval_epochs": 1000, "plot_interval_epochs": 0}
        run = RunFolder(algatross.train(config, settings))
        front, trained = read_front(run.checkpoint(), None), to_config(run.config_tree())
    protocol = build_protocol(trained, "teams", EPISODES)
    # Noise that is only added to the scores leaves their means as they are, so it is turned off.
    params = {name: x for name, x in trained.env.params.items() if name != "noise"}
    env = trained.env.model_copy(update={"params": params})
    with closing(Scorer(replace(protocol, env=env, infeasible_scores=corner - 1))) as scorer:
        scores = scorer.score(front)
    volume = hypervolume(scores, corner, signs)
    subsets = [best[thin_front(best, corner, size)] for size in (100, len(scores))]
    shares = [volume / hypervolume(each, corner, signs) for each in subsets]
    return [*shares, len(scores), (scores > corner - 1).all(1).mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--set", action="append", default=[])
    arguments, rows = parser.parse_args(), []
    for name in arguments.tasks:
        best = TASKS[name].solve()
        runs = np.array([measure(TASKS[name], best, x, arguments.set) for x in arguments.seeds])
        print(name, runs.round(3).tolist(), flush=True)
        cells = zip(runs.T, (".1%", ".1%", ".0f", ".1%"), strict=True)
        rows.append([name, *(f"{x.mean():{f}} ({x.min():{f}} to {x.max():{f}})" for x, f in cells)])
    print_table(["Task", "Of the best 100", "Of the same size", "Teams", "Feasible"], rows)


if __name__ == "__main__":
    main()
