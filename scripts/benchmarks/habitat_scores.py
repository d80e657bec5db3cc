"""Scores the fronts of habitat runs by the paper's measures, and prints them for a study.

    python scripts/benchmarks/habitat_scores.py experiments/habitat

The paper's fitness is the share of all sites that count. Here it is averaged over a front's teams.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from marks import print_table

from algatross.config.schema import Config
from algatross.environments.native.habitat import TYPES
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from algatross.studies.protocol import Scorer, build_protocol
from algatross.studies.statistics import iqm_estimate

EPISODES = 128


def score(front: Front, scenario: str) -> np.ndarray:
    """Return each team's `coarse`, `fine` and fitness, on a study's episodes."""
    objectives = dict.fromkeys(("coarse", "fine", "share_counted"), "max")
    env = {"name": "habitat", "params": {"scenario": scenario}}
    config = Config.model_validate({"env": env, "mainlands": {"teams": {"objectives": objectives}}})
    with closing(Scorer(build_protocol(config, "teams", EPISODES))) as scorer:
        return scorer.score(front)


def describe(values: Sequence[float], form: str) -> str:
    """Return the interquartile mean and its interval."""
    found = iqm_estimate([values], np.random.default_rng(0))
    interval = "" if found.low is None else f" [{found.low:{form}}, {found.high:{form}}]"
    return f"{found.value:{form}}{interval}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    study, methods = parser.parse_args().study, defaultdict(list)
    with (study / "runs.csv").open(newline="", encoding="utf-8-sig") as table:
        for row in csv.DictReader(table):
            front = read_front(RunFolder(Path(row["run"])).checkpoint(int(row["epoch"])), None)
            fitness = score(front, row["task"])[:, 2].mean()
            counts = [front.counts[kind].mean() for kind in TYPES]
            method = row["task"], row["algorithm"], row["setting"]
            methods[method].append([float(row["hypervolume"]), fitness, *counts])
    rows = []
    for method, runs in methods.items():
        volumes, fitness, *counts = np.transpose(runs)
        make_up = ", ".join(f"{each.mean():.1f}" for each in counts)
        rows.append([*method, describe(volumes, ".1f"), describe(fitness, ".3f"), make_up])
    print_table(["Task", "Algorithm", "Setting", "Hypervolume", "Fitness", "Make-up"], rows)


if __name__ == "__main__":
    main()
