"""A study whose runs take a few hundredths of a second each."""

import csv
from dataclasses import replace
from pathlib import Path

import yaml

from algatross.studies.history import read_history

ORCHARD = """
env: tests.support.tasks:Orchard
device: cpu
mainland_iterations: 1
n_teams: 4
selection: {episodes: 2}
front: {episodes: 2}
policy: {hidden: []}
learner: {lr: 0.05, num_envs: 4, rollout_steps: 4, updates_per_epoch: 2, minibatches: 1}
mainlands:
  harvest: {team: [picker], objectives: {apples: max, pears: max}}
"""


def orchard_task(**changes):
    return {"config": yaml.safe_load(ORCHARD) | changes}


def small_study(log_dir, **changes):
    return {
        "name": "study",
        "log_dir": str(log_dir),
        "ray": {"address": "inline"},
        "env_steps": 250,
        "seeds": [1],
        "episodes": 4,
        "curve_points": 3,
        "tasks": {"orchard": orchard_task()},
        "algorithms": ["nsga2"],
    } | changes


def runs_in(folder):
    """Return the folders of the runs that a study has reported."""
    return [Path(row["run"]) for row in rows_of(folder / "runs.csv")]


def scores_of(run):
    """Return a run's `scores.jsonl`, without the times."""
    return [replace(each, seconds=0) for each in read_history(run)]


def rows_of(path, **wanted):
    """Return the rows of a CSV file that have the `wanted` values."""
    with path.open(newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
