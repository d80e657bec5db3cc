"""Measures MO-AIM's time and memory with ten times the teams, archive, islands or epochs.

    python scripts/benchmarks/scaling.py [--scale N] [teams] [archive] [islands] [epochs]

Each case is a run on simple_tag in which the rest is kept small, so that a fixed cost hides little.
Every run is a fresh process. Checkpoints and plots count, but epochs 0 and 1 do not.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from marks import Mark, MarkedRun, print_table

ISLAND = {"plays": "adversary", "reward": {"tag_score": 1, "closest_adversary_distance": -1}}
OBJECTIVES = {"tag_score": "max", "closest_landmark_distance": "min"}
SMALL = {
    "env": {"name": "simple_tag", "params": {"num_good": 2, "continuous_actions": True}},
    "ray": {"address": "inline"},
    "epochs": 3,
    "warmup_iterations": 1,
    "island_iterations": 1,
    "mainland_iterations": 2,
    "candidate_updates": 1,
    "archive_size": 8,
    "n_teams": 8,
    "selection": {"episodes": 16},
    "front": {"episodes": 16},
    "refinement": {"updates": 1, "blends": 2},
    "learner": {"num_envs": 8, "rollout_steps": 25, "minibatches": 1, "sgd_epochs": 1},
    "islands": {"hunter": ISLAND},
    "mainlands": {"predators": {"team": "adversary", "objectives": OBJECTIVES}},
}
SIZES = {"teams": 100, "archive": 50, "islands": 3, "epochs": 10}


def make_config(case: str, size: int) -> dict[str, Any]:
    """Return the small config, with the setting that `case` names raised to `size`."""
    if case == "teams":
        return SMALL | {"n_teams": size}
    if case == "islands":
        return SMALL | {"islands": {f"hunter-{i}": ISLAND for i in range(size)}}
    if case == "archive":  # Everything is novel, so the warm-up fills it.
        return SMALL | {
            "archive_size": size,
            "archive": {"name": "proximity", "params": {"novelty_threshold": 0}},
            "emitters": {"name": "gaussian", "params": {"batch_size": 25}},
            "warmup_iterations": -(-size // 25),
            "fitness_episodes": 32,
        }
    return SMALL | {"epochs": 1 + size, "ckpt_interval_epochs": 10}


def collect_marks(config: dict[str, Any]) -> list[Mark]:
    """Train, and return the marks from the end of epoch 1 on."""
    run = MarkedRun(config, ())
    marks = run.run()
    if "archive" in config:
        assert run.report.metrics["hunter/archive_size"] == config["archive_size"]
    return marks[1:]


def run_in_new_process(config: dict[str, Any]) -> list[Mark]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(collect_marks, config).result()


def make_row(name: str, size: int, small: list[Mark], large: list[Mark]) -> list[str]:
    """Compare the marks of a small run with those of one that is ten times its size."""
    cpu = [marks[-1].cpu - marks[0].cpu for marks in (small, large)]
    memory = [f"{marks[-1].memory.total():.0f}" for marks in (small, large)]
    times = [f"{cpu[0]:.2f} to {cpu[1]:.2f}", f"{cpu[1] / cpu[0]:.1f}×"]
    return [name, f"{size} to {10 * size}", *times, " to ".join(memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(SIZES))
    parser.add_argument("--scale", type=int, default=1, help="multiplies every size")
    arguments, rows = parser.parse_args(), []
    for case in arguments.cases:
        size = SIZES[case] * arguments.scale
        large = make_config(case, 10 * size)
        if case == "epochs":  # The short run is the start of the long one.
            for name, address in (("epochs", "inline"), ("epochs, on Ray", "local")):
                marks = run_in_new_process(large | {"ray": {"address": address}})
                rows.append(make_row(name, size, marks[: size + 1], marks))
        else:
            small = run_in_new_process(make_config(case, size))
            rows.append(make_row(case, size, small, run_in_new_process(large)))
    print_table(["Ten times the", "Size", "CPU-seconds", "Ratio", "Private MB at the end"], rows)


if __name__ == "__main__":
    main()
