"""The fronts of the multi-objective baselines on simple_spread, beside random play.

python scripts/benchmarks/spread_fronts.py [--steps 1e6] [--seed 1000] [--log-dir experiments]
"""

import argparse
from pathlib import Path

import algatross
from algatross.analysis.indicators import hypervolume
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import Worlds
from algatross.experiments.jobs import prepare
from algatross.policies.stacked import CPU
from algatross.runs.folder import RunFolder

CONFIGS = Path(__file__).parents[2] / "config" / "simple_spread"
REFERENCE = {"coverage": -60, "effort": 26}
RUNS = {
    "nsga2": ("nsga2.yml", []),
    "momappo": ("momappo.yml", []),
    "momappo, ols": ("momappo.yml", ["weights=ols"]),
}
COLUMNS = ("hypervolume", "front_size", "best/coverage", "best/effort")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=1e6)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--log-dir", default="experiments")
    given = parser.parse_args()
    shared = [
        f"seed={given.seed}",
        f"log_dir={given.log_dir}",
        f"max_env_steps={int(given.steps)}",
        f"mainlands.teams.reference_point={REFERENCE}",
        "epochs=null",
        "ray.address=inline",
        "device=cpu",
    ]
    print("| | env_steps |", " | ".join(COLUMNS), "|")
    plan = prepare(CONFIGS / "nsga2.yml", shared).plan
    (mainland,) = plan.mainlands
    worlds = Worlds(open_environment(plan.config.env, ()), CPU)
    chance = mainland.judge(plan, worlds).random_play().means
    volume = hypervolume(chance, list(REFERENCE.values()), mainland.signs)
    show("random play", 0, [volume, 1, *chance[0]])
    for name, (file, own) in RUNS.items():
        history = RunFolder(algatross.train(CONFIGS / file, [*shared, *own])).metrics()
        last = [history[0], *(each for each in history if each["env_steps"] <= given.steps)][-1]
        show(name, last["env_steps"], [last[f"teams/{column}"] for column in COLUMNS])


def show(name: str, steps: int, values: list[float]) -> None:
    print(f"| {name} | {steps:,} |", " | ".join(f"{x:.3g}" for x in values), "|", flush=True)


if __name__ == "__main__":
    main()
