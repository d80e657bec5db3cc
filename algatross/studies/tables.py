"""A study's results as tables. They go to CSV files, and some of them to `report.md`."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, get_args

import numpy as np

from algatross.core.seeding import generator
from algatross.core.snapshot import Table
from algatross.pareto.dominance import non_dominated_rows
from algatross.studies.design import Method
from algatross.studies.results import INDICATORS, SHARE, Axis, TaskResults
from algatross.studies.statistics import Estimate, iqm_estimate, probability_of_improvement
from algatross.studies.tuning import TrialResult

ALL_TASKS = "(all)"  # No task can have this name.
Curve = Sequence[tuple[float, Estimate]]
Curves = Mapping[Axis, Mapping[Method, Curve]]
_WHO = ("task", "algorithm", "setting")


def scopes(tasks: Sequence[TaskResults]) -> Iterator[tuple[str, list[TaskResults], list[Method]]]:
    """Each task, then all together, with the methods that have results throughout."""
    for each in tasks:
        yield each.task.name, [each], list(each.methods)
    if len(tasks) > 1:
        common = [m for m in tasks[0].methods if all(m in each.methods for each in tasks)]
        yield ALL_TASKS, list(tasks), common


def _iqm(strata: Sequence[Sequence[float]]) -> Estimate:
    # Seeded afresh, so that an interval depends on its own runs alone.
    return iqm_estimate(strata, generator("bootstrap"))


def runs_table(tasks: Sequence[TaskResults]) -> Table:
    rows = [
        [
            *(each.task.name, *astuple(method), result.run.config.seed),
            *(result.last.epoch, result.last.env_steps, result.last.seconds),
            *(measured[name] for name in INDICATORS),
            result.run.path,
        ]
        for each in tasks
        for method, own in each.methods.items()
        for result, measured in zip(own, each.finals[method], strict=True)
    ]
    return Table([*_WHO, "seed", "epoch", "env_steps", "seconds", *INDICATORS, "run"], rows)


def summary_table(tasks: Sequence[TaskResults]) -> Table:
    rows = []
    for name, scope, methods in scopes(tasks):
        for method, indicator in itertools.product(methods, INDICATORS):
            if name != ALL_TASKS or indicator != "hypervolume":  # Its units differ by task.
                strata = [each.values(method, indicator) for each in scope]
                count = sum(map(len, strata))
                rows.append([name, *astuple(method), indicator, count, *astuple(_iqm(strata))])
    return Table([*_WHO, "indicator", "runs", "iqm", "low", "high"], rows)


def improvement_table(tasks: Sequence[TaskResults]) -> Table:
    rows = []
    for name, scope, methods in scopes(tasks):
        for pair in itertools.combinations(methods, 2):
            first, second = ([each.values(m, "hypervolume") for each in scope] for m in pair)
            chance = probability_of_improvement(first, second, generator("bootstrap"))
            rows.append([name, *astuple(pair[0]), *astuple(pair[1]), *astuple(chance)])
    return Table([*_WHO, "over_algorithm", "over_setting", "probability", "low", "high"], rows)


def curves_of(results: TaskResults, points: int) -> Curves:
    def curve(method: Method, axis: Axis) -> Curve:
        own = results.methods[method]
        return [
            (mark, _iqm([[results.share(each.front_at(axis, mark)) for each in own]]))
            for mark in results.marks(method, axis, points)
        ]

    return {axis: {m: curve(m, axis) for m in results.methods} for axis in get_args(Axis)}


def curves_table(curves: Mapping[str, Curves]) -> Table:
    rows = [
        [task, *astuple(method), axis, mark, *astuple(estimate)]
        for task, by_axis in curves.items()
        for axis, by_method in by_axis.items()
        for method, curve in by_method.items()
        for mark, estimate in curve
    ]
    return Table([*_WHO, "axis", "at", SHARE, "low", "high"], rows)


def fronts_table(results: TaskResults) -> Table:
    """Every seed's teams, less those that its others dominate on the study's episodes."""
    rows = [
        [*astuple(method), each.run.config.seed, each.last.teams[row], *each.last.scores[row]]
        for method, own in results.methods.items()
        for each in own
        for row in non_dominated_rows(np.array(each.last.scores) * results.task.signs)
    ]
    return Table(["algorithm", "setting", "seed", "team", *results.task.objectives], rows)


def scales_table(tasks: Sequence[TaskResults]) -> Table:
    rows = [
        [each.task.name, name, objective.goal, *numbers, each.full_hypervolume]
        for each in tasks
        for (name, objective), *numbers in zip(
            each.task.objectives.items(),
            each.task.reference.tolist(),
            each.ideal.tolist(),
            each.task.random_play[0].tolist(),
            strict=True,
        )
    ]
    columns = ["task", "objective", "goal", "reference", "ideal", "random_play", "full_hypervolume"]
    return Table(columns, rows)


def tuning_table(trials: Sequence[TrialResult]) -> Table:
    def values(each: TrialResult) -> dict[str, Any]:
        return {key: node.plain() for key, node in each.trial.items()}

    rows = [
        [x.task, x.algorithm, x.number, x.hypervolume, x.chosen, json.dumps(values(x))]
        for x in trials
    ]
    return Table(["task", "algorithm", "trial", "hypervolume", "chosen", "values"], rows)
