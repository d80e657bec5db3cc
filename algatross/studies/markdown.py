"""Formats a study's main tables as the Markdown of `report.md`."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from algatross.config.study import StudyConfig
from algatross.core.snapshot import Table
from algatross.pareto.dominance import non_dominated_rows
from algatross.studies.design import Method
from algatross.studies.results import INDICATORS, SHARE, TaskResults
from algatross.studies.statistics import FEWEST_RUNS
from algatross.studies.tables import group_tasks

_HEADINGS = ("Hypervolume", "Share", "Expected utility", "IGD+", "Cardinality", "Sparsity")
_LEAST_SHARE = 0.95
PLOT_NAMES = ("fronts", "attainment", "env_steps", "seconds")
_TOO_FEW = "too few seeds"


def format_report(
    study: StudyConfig,
    tasks: Sequence[TaskResults],
    summary: Table,
    improvement: Table,
    failures: Table,
) -> str:
    """Return the text of `report.md`: the failed runs, then each task, then all tasks pooled."""
    lines = [f"# {study.name}", "", *_describe_study(study), ""]
    if failures.rows:
        lines += ["## Failed runs", "", "They are left out of everything below.", ""]
        lines += _format_table(["Run", "Cause"], [row[-2:] for row in failures.rows])
    for name, group, methods in group_tasks(tasks):
        single = len(group) == 1
        lines += [f"## {name if single else 'All tasks'}", ""]
        lines += [*_describe_task(group[0]), ""] if single else []
        lines += _format_indicators(
            [row for row in summary.rows if row[0] == name], methods, single
        )
        lines += _format_steps(group[0]) if single and methods else []
        if pairs := [row for row in improvement.rows if row[0] == name]:
            rows = [
                [
                    *(Method(*x[1:3]), Method(*x[3:5])),
                    _format_estimate(x[5:8], ".2f") + f" ({_TOO_FEW})" * (x[6] is None),
                    _TOO_FEW if x[-1] is None else f"{x[-1]:.2g}",
                ]
                for x in pairs
            ]
            lines += _format_table(
                ["Method", "Over", "Probability of improvement", "Adjusted p"], rows
            )
        if single and methods:
            plots = [x for x in PLOT_NAMES if x != "attainment" or len(group[0].task.signs) == 2]
            lines += [" ".join(f"![{x}](tasks/{quote(name)}/{x}.png)" for x in plots), ""]
    return "\n".join(lines)


def _describe_study(study: StudyConfig) -> list[str]:
    intervals = (
        "with 95% bootstrap intervals. The p-values are those of Mann–Whitney tests, adjusted for "
        "all the comparisons by Benjamini and Hochberg's method"
    )
    if len(study.seeds) < FEWEST_RUNS:
        intervals = f"which are too few for an interval or a test. Those need {FEWEST_RUNS}"
    lines = [
        f"Interquartile means over seeds {_join(study.seeds)}, {intervals}.",
        f"A run counts at its last epoch within the budget, on {study.episodes} unseen episodes.",
    ]
    if tuning := study.tuning:
        budget = f", at {tuning.env_steps:,} steps a run" if tuning.env_steps else ""
        return [
            *lines,
            f"Each algorithm had {tuning.trials} trials of tuning on each task, on seeds "
            f"{_join(tuning.seeds)}{budget}.",
        ]
    return [*lines, "The study did no tuning."]


def _describe_task(results: TaskResults) -> list[str]:
    task = results.task
    corner = zip(task.objectives.items(), task.reference, strict=True)
    point = _join(f"{name} ({objective.goal}) {x:.4g}" for (name, objective), x in corner)
    whole = "the true hypervolume" if task.true_hypervolume else "all runs' hypervolume together"
    lines = [
        f"{task.budget:,} steps a run. The reference point is {point}.",
        f"The share is of {whole}, {results.full_hypervolume:.5g}.",
    ]
    outside_reference = 0
    for result in (run for runs in results.methods.values() for run in runs):
        margins = (np.array(result.last.scores) - task.reference) * task.signs
        outside_reference += int((margins[non_dominated_rows(margins)] <= 0).any(1).sum())
    if outside_reference:
        lines.append(
            f"Teams that add no hypervolume, being no better than that point: {outside_reference}."
        )
    return lines


def _format_steps(results: TaskResults) -> list[str]:
    """Give the steps at which each method's runs were compared, and flag any that fell short."""
    rows = []
    for method, runs in results.methods.items():
        steps = [run.last.env_steps for run in runs]
        is_short = min(steps) < _LEAST_SHARE * results.task.budget
        note = "Over 5% short of the budget. Give it smaller epochs." if is_short else ""
        rows.append([method, _join(f"{x:,}" for x in steps), note])
    return _format_table(["Method", "Steps of each run", "Note"], rows)


def _format_indicators(
    rows: Sequence[Sequence[Any]], methods: Sequence[Method], single: bool
) -> list[str]:
    """Format rows of the summary table with one line per method and one column per indicator."""
    # Pooled tasks have no column for the raw hypervolume, whose units differ between tasks.
    shown = dict(list(zip(INDICATORS, _HEADINGS, strict=True))[not single :])
    forms = {"hypervolume": ".5g", SHARE: ".1%"}
    cells = {(Method(*x[1:3]), x[3]): _format_estimate(x[5:], forms.get(x[3], ".3g")) for x in rows}
    counts = {Method(*x[1:3]): x[4] for x in rows}
    body = [[m, counts[m], *(cells[m, name] for name in shown)] for m in methods]
    return _format_table(["Method", "Runs", *shown.values()], body)


def _format_estimate(estimate: Sequence[Any], form: str) -> str:
    value, low, high = estimate
    return f"{value:{form}}" + ("" if low is None else f" [{low:{form}}, {high:{form}}]")


def _format_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    def format_row(cells: Sequence[Any]) -> str:
        texts = (" ".join(str(x).split()).replace("|", "\\|").replace("<", "&lt;") for x in cells)
        return f"| {' | '.join(texts)} |"

    return [format_row(columns), "|" + "---|" * len(columns), *map(format_row, rows), ""]


def _join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
