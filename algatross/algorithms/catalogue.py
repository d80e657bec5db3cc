"""From `algorithm:` to a plan, and to the settings that it has no use for."""

import importlib
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from algatross.algorithms.base import Plan
from algatross.algorithms.single_team.plan import plan_single_team
from algatross.config import registry
from algatross.config.base import Component
from algatross.config.evolution import IslandSettings, MainlandSettings
from algatross.config.operations import WatchingSettings
from algatross.config.schema import Config, RunSettings
from algatross.core.spec import EnvSpec
from algatross.distributed.worker_context import WorkerContext
from algatross.policies.front import Front


def make_plan(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> Plan:
    planner = plan_single_team
    if config.algorithm in registry.PLANNERS:
        module, _, name = registry.PLANNERS[config.algorithm].partition(":")
        planner = getattr(importlib.import_module(module), name)
    return planner(config, spec, external_teams, worker_context)


def unused_settings(plan: Plan) -> list[str]:
    """Those that the plan does not read, and that are not at their defaults."""
    config = plan.config
    used = {*RunSettings.model_fields, *WatchingSettings.model_fields} - {"ray"}
    used |= {"ray.address", "ray.files", "ray.cpus_per_unit", "ray.gpus_per_unit"}
    used |= plan.used_settings()
    unused = [*plan.unused, *_changed(config, Config(env=config.env), used, "")]
    for kind in sorted(used & {"islands", "mainlands", "learners"}):
        for name, unit in getattr(config, kind).items():
            unused += [f"{kind}.{name}.{key}" for key in _overridden(unit, used)]
    return sorted(unused)


def _overridden(unit: BaseModel, used: set[str]) -> Iterator[str]:
    """The top-level settings that a unit gives for itself, and that are not `used`."""
    shared = {*IslandSettings.model_fields, *MainlandSettings.model_fields}
    for name in (unit.model_fields_set & shared) - used:
        if any(each.startswith(f"{name}.") for each in used):
            yield from {f"{name}.{key}" for key in getattr(unit, name).model_fields_set} - used
        else:
            yield name


def _changed(given: BaseModel, default: BaseModel, used: set[str], prefix: str) -> Iterator[str]:
    for name, value in given:
        key, plain = prefix + name, getattr(default, name)
        if key in used or value == plain:
            continue
        if any(each.startswith(f"{key}.") for each in used) and not isinstance(value, Component):
            yield from _changed(value, plain, used, f"{key}.")
        else:
            yield key
