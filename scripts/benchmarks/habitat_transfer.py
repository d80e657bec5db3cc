"""Trains on one scenario of habitat or on three, and then composes teams for an unseen one.

    python scripts/benchmarks/habitat_transfer.py [--seeds N ...] [--log-dir FOLDER]

Both runs have the same budget. On the unseen scenario, Variegated, no weight may change. A run that
the folder already holds is not trained again.
"""

import argparse
from pathlib import Path

import numpy as np
from habitat_scores import describe, score
from marks import print_table

import algatross
from algatross.pareto.indicators import hypervolume
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front

CONFIGS = Path(__file__).parents[2] / "config" / "habitat"
UNSEEN, COMPOSING_STEPS = "variegated", 300_000


def train(config: str, run: Path, seed: int, *overrides: str) -> Path:
    if not run.exists():
        place = f"log_dir={run.parent}", f"experiment_name={run.name}", "ray.address=inline"
        quiet = "ckpt_interval_epochs=1000", "plot_interval_epochs=0"
        algatross.train(CONFIGS / f"{config}.yml", [f"seed={seed}", *place, *quiet, *overrides])
    return run


def measure(run: Path, scenario: str, *mainlands: str) -> list[float]:
    """Return the hypervolume and the mean fitness of the teams of some mainlands, or of all."""
    saved = RunFolder(run).checkpoint()
    names = mainlands or saved.units["mainlands"]
    scores = np.concatenate([score(read_front(saved, name), scenario) for name in names])
    return [hypervolume(scores[:, :2], np.zeros(2), np.ones(2)), scores[:, 2].mean()]


def transfer(config: str, seed: int, folder: Path) -> list[float]:
    """Return both measures on Flock, and on the unseen scenario before and after composing."""
    trained = train(config, folder / f"{config}-{seed}", seed)
    composed = train(
        "moaim",
        folder / f"{config}-{seed}-composed",
        seed,
        f"env.params.scenario={UNSEEN}",
        f"warm_start={{run: {trained.name}, frozen: true}}",
        f"max_env_steps={COMPOSING_STEPS}",
    )
    before, after = measure(trained, UNSEEN), measure(composed, UNSEEN)
    return [*measure(trained, "flock", "teams"), *before, *after]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--log-dir", type=Path, default=Path("experiments/habitat_transfer"))
    arguments, rows = parser.parse_args(), []
    for config in ("moaim", "three_tasks"):
        runs = np.array([transfer(config, seed, arguments.log_dir) for seed in arguments.seeds])
        print(config, runs.round(3).tolist(), flush=True)
        rows.append([config, *map(describe, runs.T, (".1f", ".3f") * 3)])
    places = ("Flock", "Unseen, before", "Unseen, after")
    print_table(["Config", *(f"{x}: {y}" for x in places for y in ("volume", "fitness"))], rows)


if __name__ == "__main__":
    main()
