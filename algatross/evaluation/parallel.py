"""Runs evaluation tasks on an executor's workers."""

from collections.abc import Sequence

from algatross.config.environment import EnvConfig
from algatross.distributed.executor import Executor
from algatross.distributed.worker_context import WorkerContext, apply_once
from algatross.environments.sources import EnvRecipe
from algatross.evaluation.task import EvalResult, EvalTask


def run_on_workers(
    executor: Executor, context: WorkerContext, env: EnvConfig, tasks: Sequence[EvalTask]
) -> list[EvalResult]:
    """Run each task on a CPU of the executor. The results are in the order of the tasks."""
    return executor.map(
        _run_task, (context, EnvRecipe(env, context.plugins, context.origin)), tasks
    )


def _run_task(setting: tuple[WorkerContext, EnvRecipe], task: EvalTask) -> EvalResult:
    context, open_envs = setting
    apply_once(context)
    return task.run(open_envs())
