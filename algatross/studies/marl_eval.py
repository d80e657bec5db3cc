"""Results in the JSON form of marl-eval (Gorsane et al. 2022).

Within one of its environments, every task must have the same algorithms, runs and steps.
"""

from collections.abc import Sequence
from typing import Any

from algatross.studies.results import Result, TaskResults
from algatross.studies.tables import ALL_TASKS, scopes


def marl_eval_data(name: str, tasks: Sequence[TaskResults], points: int) -> dict[str, Any]:
    """The environment `name` has what all tasks share. A task with more methods has its own too."""
    *singles, (_, everywhere, common) = scopes(tasks)
    groups = [(ALL_TASKS, everywhere, common), *(x for x in singles if x[2] != common)]
    data = {}
    for label, scope, methods in groups:
        finished = [{r.run.config.seed for r in t.methods[m]} for t in scope for m in methods]
        if seeds := finished and set.intersection(*finished):
            data[name if label == ALL_TASKS else f"{name}/{label}"] = {
                each.task.name: {
                    str(method).replace(",", ";"): {
                        f"seed_{r.run.config.seed}": _run(each, r, points)
                        for r in each.methods[method]
                        if r.run.config.seed in seeds
                    }
                    for method in methods
                }
                for each in scope
            }
    return data


def _run(results: TaskResults, result: Result, points: int) -> dict[str, Any]:
    steps: dict[str, Any] = {}
    for number, mark in enumerate(results.marks(result.run.method, "env_steps", points), 1):
        measured = results.measure(result.front_at("env_steps", mark))
        # Asked to normalise one metric, marl-eval drops any other whose name contains it.
        metrics = {name.removeprefix("hypervolume_"): [x] for name, x in measured.items()}
        steps[f"step_{number}"] = {"step_count": mark, **metrics}
    return steps | {"absolute_metrics": metrics}
