"""Converts a study's results to the JSON format of marl-eval (Gorsane et al. 2022).

marl-eval groups tasks into "environments". Within one, every task must have the same algorithms,
runs and steps.
"""

from collections.abc import Sequence
from typing import Any

from algatross.studies.results import Result, TaskResults
from algatross.studies.tables import ALL_TASKS, group_tasks


def build_marl_eval_data(name: str, tasks: Sequence[TaskResults], points: int) -> dict[str, Any]:
    """Return the content of `marl_eval.json`, with `points` steps for each run.

    The environment `name` holds the methods that all tasks share. A task with more methods also
    gets an environment of its own, `name/task`. A seed that failed anywhere in an environment is
    left out of it.
    """
    *single_tasks, (_, all_tasks, common) = group_tasks(tasks)
    groups = [(ALL_TASKS, all_tasks, common), *(x for x in single_tasks if x[2] != common)]
    data = {}
    for label, group, methods in groups:
        finished = [
            {result.run.config.seed for result in results.methods[m]}
            for results in group
            for m in methods
        ]
        if seeds := finished and set.intersection(*finished):
            data[name if label == ALL_TASKS else f"{name}/{label}"] = {
                results.task.name: {
                    str(method).replace(",", ";"): {
                        f"seed_{result.run.config.seed}": _describe_run(results, result, points)
                        for result in results.methods[method]
                        if result.run.config.seed in seeds
                    }
                    for method in methods
                }
                for results in group
            }
    return data


def _describe_run(results: TaskResults, result: Result, points: int) -> dict[str, Any]:
    steps: dict[str, Any] = {}
    positions = results.curve_positions(result.run.method, "env_steps", points)
    for number, position in enumerate(positions, 1):
        measured = results.compute_indicators(result.front_at("env_steps", position))
        # When marl-eval normalises a metric, it drops any other whose name contains that one's.
        # So `hypervolume_share` is written as `share`.
        metrics = {name.removeprefix("hypervolume_"): [x] for name, x in measured.items()}
        steps[f"step_{number}"] = {"step_count": position, **metrics}
    return steps | {"absolute_metrics": metrics}
