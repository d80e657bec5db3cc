"""Writes a study's tables, plots and JSON."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from algatross.config.study import StudyConfig
from algatross.core.snapshot import Table
from algatross.pareto.dominance import non_dominated_rows
from algatross.runs.files import json_bytes, replace_file
from algatross.studies import tables
from algatross.studies.markdown import PICTURES, markdown
from algatross.studies.marl_eval import marl_eval_data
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
    """Returns the text of `report.md`."""
    curves = {each.task.name: tables.curves_of(each, study.curve_points) for each in tasks}
    summary, improvement = tables.summary_table(tasks), tables.improvement_table(tasks)
    sheets = {
        "runs": tables.runs_table(tasks),
        "summary": summary,
        "improvement": improvement,
        "curves": tables.curves_table(curves),
        "scales": tables.scales_table(tasks),
        "tuning": tables.tuning_table(trials),
        "failures": failures,
        **{f"tasks/{each.task.name}/fronts": tables.fronts_table(each) for each in tasks},
    }
    text = markdown(study, tasks, summary, improvement, failures)
    files = {f"{name}.csv": table.to_csv().encode() for name, table in sheets.items()}
    files["marl_eval.json"] = json_bytes(marl_eval_data(study.name, tasks, study.curve_points))
    for name, content in (files | {"report.md": text.encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        replace_file(folder / name, content)
    methods = list(dict.fromkeys(str(method) for each in tasks for method in each.methods))
    for each in tasks:
        _plot(folder / "tasks" / each.task.name, each, curves[each.task.name], methods)
    return text


def _plot(folder: Path, results: TaskResults, curves: tables.Curves, methods: list[str]) -> None:
    from algatross.studies.plots import Landmarks, plot_curves, plot_fronts

    task = results.task
    if not results.methods:  # Pictures of an earlier pass would mislead.
        for name in PICTURES:
            for suffix in ("png", "pdf"):
                (folder / f"{name}.{suffix}").unlink(missing_ok=True)
        return
    share = f"share of the {'true' if task.true_hypervolume else 'pooled'} hypervolume"
    for axis, by_method in curves.items():
        named = {str(method): curve for method, curve in by_method.items()}
        plot_curves(folder / axis, task.name, (_AXES[axis], share), named, methods)
    fronts = {}
    for method, own in results.methods.items():
        lasts = [np.array(each.last.scores) for each in sorted(own, key=lambda r: r.hypervolume)]
        fronts[str(method)] = [x[non_dominated_rows(x * task.signs)] for x in lasts]
    labels = [f"{name} ({each.goal})" for name, each in task.objectives.items()]
    landmarks = Landmarks(task.random_play, task.true_front)
    plot_fronts(folder / "fronts", task.name, labels, fronts, landmarks, methods)
