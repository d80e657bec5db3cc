"""Decides how many servers a run has, and what each of them asks of the executor."""

import math
from collections.abc import Sequence

from algatross.algorithms.base import Plan
from algatross.core.errors import ConfigError
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources, even_share


def count_gpus(plan: Plan, executor: Executor) -> int:
    """Return how many of the executor's GPUs the plan may use."""
    gpus = 0 if plan.config.device == "cpu" or plan.cpu_only else executor.gpus()
    if plan.config.device == "cuda" and not gpus:
        raise ConfigError("there is no GPU on Ray's nodes. Use cpu or auto.", ("device",))
    return gpus


def request_servers(plan: Plan, executor: Executor, units: Sequence[str]) -> list[Resources]:
    """Return the resources of each server. With reservations there is one for each unit.

    Otherwise there are as many as the cores and any GPUs allow, and each can play any unit.
    """
    ray, threads, gpus = plan.config.ray, plan.config.threads, count_gpus(plan, executor)
    places = sum(int(node.cpus // threads) for node in executor.nodes().values())
    cores = max(min(executor.cpus(), ray.max_cpus or math.inf), 1)
    if ray.max_cpus and threads > ray.max_cpus and executor.remote:
        raise ConfigError(
            f"a server needs {threads} CPUs for its `threads`. Raise this.", ("ray", "max_cpus")
        )
    places = min(places, int(cores // threads))
    # Each server on a card would hold a CUDA context of its own, and they would only take turns.
    usual = max(min(places, gpus or places), 1)
    count = len(units) if ray.reserves else min(ray.island_servers or usual, len(units))
    # Each asks for whole cores or for a share of one, as Ray allows, so that all find a place.
    cpus = threads if count <= places else even_share(int(cores), count)
    default = Resources(cpus, even_share(gpus, count))
    if not ray.reserves:
        return [default] * count
    return list(executor.grant([_reserve(plan, executor, unit, default) for unit in units]))


def _reserve(plan: Plan, executor: Executor, unit: str, default: Resources) -> Resources:
    config = plan.config
    wanted = config.ray.get_reservation(unit)
    if wanted.gpus and not default.gpus and (executor.remote or config.device == "cpu"):
        raise ConfigError(
            f"there is no GPU for {config.algorithm} with `device: {config.device}`. Remove this, "
            "or change the device or the cluster.",
            ("ray", "gpus_per_unit" if config.ray.gpus_per_unit else "units"),
        )
    if wanted.gpus == 0 and config.device == "cuda":
        message = "a unit with no GPU runs on the CPU. Use auto, or give each unit one."
        raise ConfigError(message, ("device",))
    return Resources(
        default.cpus if wanted.cpus is None else wanted.cpus,
        wanted.gpus if wanted.gpus is not None and default.gpus else default.gpus,
    )
