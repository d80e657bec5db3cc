"""Builds the tables of a study's results. Each becomes a CSV file, and some go in `report.md`."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, get_args

import moocore
import numpy as np

from algatross.core.seeding import generator
from algatross.core.snapshot import Table
from algatross.pareto.dominance import non_dominated_rows
from algatross.studies.design import Method
from algatross.studies.protocol import Scores
from algatross.studies.results import INDICATORS, SHARE, Axis, TaskResults
from algatross.studies.statistics import (
    Estimate,
    adjust_p_values,
    compute_p_value,
    iqm_estimate,
    probability_of_improvement,
)
from algatross.studies.tuning import TrialResult

ALL_TASKS = "(all)"  # No task can have this name.
Curve = Sequence[tuple[float, Estimate]]
Curves = Mapping[Axis, Mapping[Method, Curve]]
_METHOD_COLUMNS = ("task", "algorithm", "setting")


def group_tasks(
    tasks: Sequence[TaskResults],
) -> Iterator[tuple[str, list[TaskResults], list[Method]]]:
    """Yield the groups of tasks that are reported: each task alone, and then all of them pooled.

    Each item holds the group's name, its tasks, and the methods with results on all those tasks.
    A study of one task has no pooled group.
    """
    for results in tasks:
        yield results.task.name, [results], list(results.methods)
    if len(tasks) > 1:
        common = [m for m in tasks[0].methods if all(m in results.methods for results in tasks)]
        yield ALL_TASKS, list(tasks), common


def _estimate_iqm(strata: Sequence[Sequence[float]]) -> Estimate:
    # The generator is seeded afresh, so that an interval depends only on its own runs.
    return iqm_estimate(strata, generator("bootstrap"))


def tabulate_runs(tasks: Sequence[TaskResults]) -> Table:
    """Tabulate each run's final indicators, with the epoch at which they were measured."""
    rows = [
        [
            *(results.task.name, *astuple(method), result.run.config.seed),
            *(result.last.epoch, result.last.env_steps, result.last.seconds),
            *(measured[name] for name in INDICATORS),
            result.run.path,
        ]
        for results in tasks
        for method, runs in results.methods.items()
        for result, measured in zip(runs, results.final_indicators[method], strict=True)
    ]
    columns = [*_METHOD_COLUMNS, "seed", "epoch", "env_steps", "seconds", *INDICATORS, "run"]
    return Table(columns, rows)


def tabulate_summary(tasks: Sequence[TaskResults]) -> Table:
    """Tabulate the interquartile mean and interval of every indicator, for each method and task."""
    rows = []
    for name, group, methods in group_tasks(tasks):
        for method, indicator in itertools.product(methods, INDICATORS):
            # Raw hypervolumes cannot be pooled, since their units differ between tasks.
            if name != ALL_TASKS or indicator != "hypervolume":
                strata = [results.values(method, indicator) for results in group]
                count, estimate = sum(map(len, strata)), _estimate_iqm(strata)
                rows.append([name, *astuple(method), indicator, count, *astuple(estimate)])
    return Table([*_METHOD_COLUMNS, "indicator", "runs", "iqm", "low", "high"], rows)


def tabulate_improvement(tasks: Sequence[TaskResults]) -> Table:
    """Tabulate, for each pair of methods, the chance that the first has more hypervolume.

    The p-values are corrected together, for all the comparisons of the study.
    """
    rows: list[list[Any]] = []
    for name, group, methods in group_tasks(tasks):
        for pair in itertools.combinations(methods, 2):
            first, second = ([results.values(m, "hypervolume") for results in group] for m in pair)
            chance = probability_of_improvement(first, second, generator("bootstrap"))
            rows.append([name, *astuple(pair[0]), *astuple(pair[1]), *astuple(chance)])
            rows[-1].append(compute_p_value(first, second))
    adjusted = adjust_p_values([row[-1] for row in rows])
    columns = [*_METHOD_COLUMNS, "over_algorithm", "over_setting", "probability", "low", "high"]
    return Table(
        [*columns, "p", "adjusted_p"], [[*x, p] for x, p in zip(rows, adjusted, strict=True)]
    )


def compute_curves(results: TaskResults, points: int) -> Curves:
    """Return each method's share of hypervolume at `points` positions in steps and in seconds."""

    def curve(method: Method, axis: Axis) -> Curve:
        runs = results.methods[method]
        return [
            (at, _estimate_iqm([[results.share(run.front_at(axis, at)) for run in runs]]))
            for at in results.curve_positions(method, axis, points)
        ]

    return {axis: {m: curve(m, axis) for m in results.methods} for axis in get_args(Axis)}


def tabulate_curves(curves: Mapping[str, Curves]) -> Table:
    """Tabulate every point of the curves, which are keyed by task name."""
    rows = [
        [task, *astuple(method), axis, position, *astuple(estimate)]
        for task, by_axis in curves.items()
        for axis, by_method in by_axis.items()
        for method, curve in by_method.items()
        for position, estimate in curve
    ]
    return Table([*_METHOD_COLUMNS, "axis", "at", SHARE, "low", "high"], rows)


def tabulate_fronts(results: TaskResults) -> Table:
    """Tabulate each seed's last front, without the teams dominated on the study's episodes."""
    rows = [
        [*astuple(method), result.run.config.seed, result.last.teams[row], *result.last.scores[row]]
        for method, runs in results.methods.items()
        for result in runs
        for row in non_dominated_rows(np.array(result.last.scores) * results.task.signs)
    ]
    return Table(["algorithm", "setting", "seed", "team", *results.task.objectives], rows)


def compute_attainment(results: TaskResults) -> dict[Method, dict[str, Scores]]:
    """Return the corners of each method's attainment surfaces, on a task of two objectives.

    The `best` surface bounds what any seed attains, the `median` what half of them do, and the
    `worst` what all do.
    """
    signs, surfaces = results.task.signs, {}
    for method, runs in results.methods.items():
        fronts = [-signs * np.array(each.last.scores) for each in runs]
        seeds = np.repeat(np.arange(len(fronts)), [*map(len, fronts)]) + 1
        levels = {"best": 1, "median": -(-len(fronts) // 2), "worst": len(fronts)}
        corners = moocore.eaf(np.concatenate(fronts), seeds)
        attained = np.round(corners[:, 2] * len(fronts) / 100)
        surfaces[method] = {k: -signs * corners[attained == n, :2] for k, n in levels.items()}
    return surfaces


def tabulate_attainment(results: TaskResults) -> Table:
    """Tabulate those corners."""
    rows = [
        [*astuple(method), level, *corner]
        for method, surfaces in compute_attainment(results).items()
        for level, corners in surfaces.items()
        for corner in corners.tolist()
    ]
    return Table(["algorithm", "setting", "surface", *results.task.objectives], rows)


def tabulate_scales(tasks: Sequence[TaskResults]) -> Table:
    """Tabulate each objective's reference value, ideal value and score under random play."""
    rows = [
        [results.task.name, name, objective.goal, *numbers, results.full_hypervolume]
        for results in tasks
        for (name, objective), *numbers in zip(
            results.task.objectives.items(),
            results.task.reference.tolist(),
            results.ideal.tolist(),
            results.task.random_play[0].tolist(),
            strict=True,
        )
    ]
    columns = ["task", "objective", "goal", "reference", "ideal", "random_play", "full_hypervolume"]
    return Table(columns, rows)


def tabulate_tuning(trials: Sequence[TrialResult]) -> Table:
    """Tabulate each tuning trial's values and hypervolume, and whether it was chosen."""

    def values(result: TrialResult) -> dict[str, Any]:
        return {key: node.to_python() for key, node in result.trial.items()}

    rows = [
        [x.task, x.algorithm, x.number, x.hypervolume, x.chosen, json.dumps(values(x))]
        for x in trials
    ]
    return Table(["task", "algorithm", "trial", "hypervolume", "chosen", "values"], rows)
