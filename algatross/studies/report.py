"""Writes a study's tables, plots and JSON."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from algatross.config.study import StudyConfig
from algatross.core.snapshot import Table
from algatross.pareto.dominance import non_dominated_rows
from algatross.runs.files import encode_json, replace_file
from algatross.studies import tables
from algatross.studies.latex import format_table
from algatross.studies.markdown import PLOT_NAMES, format_report
from algatross.studies.marl_eval import build_marl_eval_data
from algatross.studies.results import TaskResults
from algatross.studies.tuning import TrialResult

_AXES = {"env_steps": "environment steps", "seconds": "seconds of training"}


def write_report(
    folder: Path,
    study: StudyConfig,
    tasks: Sequence[TaskResults],
    trials: Sequence[TrialResult],
    failures: Table,
) -> str:
    """Write all of the study's report files to `folder`, and return the text of `report.md`."""
    curves = {each.task.name: tables.compute_curves(each, study.curve_points) for each in tasks}
    summary, improvement = tables.tabulate_summary(tasks), tables.tabulate_improvement(tasks)
    sheets = {
        "runs": tables.tabulate_runs(tasks),
        "summary": summary,
        "improvement": improvement,
        "curves": tables.tabulate_curves(curves),
        "scales": tables.tabulate_scales(tasks),
        "tuning": tables.tabulate_tuning(trials),
        "failures": failures,
        **{f"tasks/{each.task.name}/fronts": tables.tabulate_fronts(each) for each in tasks},
    }
    for each in (each for each in tasks if len(each.task.signs) == 2):
        sheets[f"tasks/{each.task.name}/attainment"] = tables.tabulate_attainment(each)
    text = format_report(study, tasks, summary, improvement, failures)
    files = {f"{name}.csv": table.to_csv().encode() for name, table in sheets.items()}
    files["summary.tex"] = format_table(tasks, summary, improvement).encode()
    files["marl_eval.json"] = encode_json(
        build_marl_eval_data(study.name, tasks, study.curve_points)
    )
    for name, content in (files | {"report.md": text.encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        replace_file(folder / name, content)
    methods = list(dict.fromkeys(str(method) for each in tasks for method in each.methods))
    for results in tasks:
        _plot(folder / "tasks" / results.task.name, results, curves[results.task.name], methods)
    return text


def _plot(folder: Path, results: TaskResults, curves: tables.Curves, methods: list[str]) -> None:
    """Draw all of one task's plots, or remove them if it has no results."""
    from algatross.studies.plots import ReferenceMarkers, plot_attainment, plot_curves, plot_fronts

    task = results.task
    if not results.methods:  # Plots left by an earlier report would be misleading.
        for name in PLOT_NAMES:
            for suffix in ("png", "pdf"):
                (folder / f"{name}.{suffix}").unlink(missing_ok=True)
        return
    share = f"share of the {'true' if task.true_hypervolume else 'pooled'} hypervolume"
    for axis, by_method in curves.items():
        named = {str(method): curve for method, curve in by_method.items()}
        plot_curves(folder / axis, task.name, (_AXES[axis], share), named, methods)
    fronts = {}
    for method, runs in results.methods.items():
        worst_first = sorted(runs, key=lambda result: result.hypervolume)
        last_fronts = [np.array(result.last.scores) for result in worst_first]
        fronts[str(method)] = [x[non_dominated_rows(x * task.signs)] for x in last_fronts]
    labels = [f"{name} ({objective.goal})" for name, objective in task.objectives.items()]
    markers = ReferenceMarkers(task.random_play, task.true_front)
    plot_fronts(folder / "fronts", task.name, labels, task.signs, fronts, markers, methods)
    if len(labels) == 2:
        surfaces = {str(method): x for method, x in tables.compute_attainment(results).items()}
        plot_attainment(folder / "attainment", task.name, labels, task.signs, surfaces, methods)
