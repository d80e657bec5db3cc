"""Finds the algorithm that a config names, and the settings that it has no use for."""

import inspect
from collections.abc import Iterator
from pkgutil import resolve_name

from pydantic import BaseModel

from algatross.algorithms.base import AlgorithmSpec, Plan, Trainer
from algatross.algorithms.learners.base import Learner
from algatross.algorithms.single_team.spec import SINGLE_TEAM
from algatross.config import registry
from algatross.config.base import Component
from algatross.config.evolution import IslandSettings, MainlandSettings
from algatross.config.operations import MonitoringSettings
from algatross.config.schema import Config, RunSettings
from algatross.core.errors import ConfigError
from algatross.core.snapshot import Snapshot
from algatross.distributed.executor import Executor


def find_algorithm(config: Config) -> AlgorithmSpec:
    """Return the spec for the config's `algorithm`, or raise ConfigError if there is none."""
    name, key = config.algorithm.name, ("algorithm",)
    if name in registry.WHOLE_RUNS:
        found = resolve_name(registry.WHOLE_RUNS[name])
    else:
        found = registry.find("algorithm", name, key)
    if isinstance(found, AlgorithmSpec):
        if config.algorithm.params:
            message = f"{name} takes no parameters, since its settings are keys of the config."
            raise ConfigError(f"{message} Remove this.", (*key, "params"))
        return found
    if inspect.isclass(found) and issubclass(found, Learner):
        return SINGLE_TEAM
    # A single team's run is spared the import of the whole search.
    from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
    from algatross.algorithms.genetic.mo_aim.spec import make_spec_without_islands

    if inspect.isclass(found) and issubclass(found, MainlandAlgorithm):
        return make_spec_without_islands(found)
    raise ConfigError(
        f"'{name}' must be a subclass of algatross.Learner or algatross.MainlandAlgorithm.", key
    )


def start_trainer(plan: Plan, executor: Executor) -> Trainer:
    """Start the servers for a plan, and return the trainer that drives them."""
    return find_algorithm(plan.config).start(plan, executor)


def check_resume(plan: Plan, before: Config, snapshot: Snapshot) -> None:
    """Raise ConfigError if the plan cannot go on from a snapshot that `before` made."""
    find_algorithm(plan.config).check_resume(plan, before, snapshot)


def list_unused_settings(plan: Plan) -> list[str]:
    """Return the settings that the plan does not read, and that are not at their defaults."""
    config = plan.config
    used = {*RunSettings.model_fields, *MonitoringSettings.model_fields} - {"ray"}
    used |= {"ray.address", "ray.files", "ray.max_cpus", "ray.cpus_per_unit", "ray.gpus_per_unit"}
    used |= plan.used_settings
    defaults = Config(env=config.env, algorithm=config.algorithm)
    unused = [*plan.unused_entries, *_find_changed(config, defaults, used, "")]
    for kind in sorted(used & {"islands", "mainlands", "learners"}):
        for name, unit in getattr(config, kind).items():
            unused += [f"{kind}.{name}.{key}" for key in _find_overridden(unit, used)]
    return sorted(unused)


def _find_overridden(unit: BaseModel, used: set[str]) -> Iterator[str]:
    """Yield the top-level settings that a unit gives for itself, and that are not `used`."""
    shared = {*IslandSettings.model_fields, *MainlandSettings.model_fields}
    for name in (unit.model_fields_set & shared) - used:
        if any(each.startswith(f"{name}.") for each in used):
            yield from {f"{name}.{key}" for key in getattr(unit, name).model_fields_set} - used
        else:
            yield name


def _find_changed(
    given: BaseModel, default: BaseModel, used: set[str], prefix: str
) -> Iterator[str]:
    for name, value in given:
        key, plain = prefix + name, getattr(default, name)
        if key in used or value == plain:
            continue
        if any(each.startswith(f"{key}.") for each in used) and not isinstance(value, Component):
            yield from _find_changed(value, plain, used, f"{key}.")
        else:
            yield key
