"""Runs evaluation tasks on an executor's workers."""

from collections.abc import Sequence

import torch

from algatross.config.environment import EnvConfig
from algatross.distributed.executor import Executor
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.task import EvalResult, EvalTask

# A worker's environment outlives its task, since making one may take longer than playing in it.
_envs: dict[str, VecEnvCache] = {}


def run_on_workers(
    executor: Executor, context: WorkerContext, env: EnvConfig, tasks: Sequence[EvalTask]
) -> list[EvalResult]:
    """Run each task on a CPU of the executor. The results are in the order of the tasks."""
    return executor.map(_run_task, (context, env), tasks)


def _run_task(setting: tuple[WorkerContext, EnvConfig], task: EvalTask) -> EvalResult:
    context, env = setting
    if (name := context.origin + env.model_dump_json()) not in _envs:
        while _envs:
            _envs.popitem()[1].close()
        context.apply()
        _envs[name] = VecEnvCache(open_environment(env, context.plugins), torch.device("cpu"))
    return task.run(_envs[name])
