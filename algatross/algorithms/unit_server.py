"""The one kind of server that does an algorithm's work: a Ray actor, or an object inline."""

from collections.abc import Callable
from typing import Any

import torch

from algatross.algorithms.base import Plan
from algatross.algorithms.placement import request_servers
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import identify

UnitFactory = Callable[[Any, str, VecEnvCache], Any]
"""Makes a unit from the plan, the unit's name and its environment."""


class UnitServer:
    """Holds one process's environments, and the units that have played in them.

    A unit is an island, a mainland or a single team. All that a server holds is a cache, which the
    driver can rebuild from its last snapshot.
    """

    def __init__(self, plan: Plan, resources: Resources, make_unit: UnitFactory) -> None:
        self.plan, self.device = plan, "cuda" if resources.gpus else "cpu"
        self._make_unit = make_unit
        self._units: dict[str, Any] = {}
        self._envs: dict[str, VecEnvCache] = {}

    def open_envs(self, unit: str = "") -> VecEnvCache:
        """Return a unit's environment, or the top level's. It is opened when first needed."""
        if not self._envs:
            self.plan.worker_context.apply()
        if (name := identify(env := self.plan.get_env(unit))) not in self._envs:
            source = open_environment(
                env, self.plan.config.plugins, needs_state=self.plan.needs_state
            )
            self._envs[name] = VecEnvCache(source, torch.device(self.device))
        return self._envs[name]

    def reset(self, names: list[str]) -> None:
        """Forget every unit, and make the named ones afresh."""
        self._close_units()
        self._units = {x: self._make_unit(self.plan, x, self.open_envs(x)) for x in names}

    def call(self, name: str, method: str, *arguments: Any) -> Any:
        """Call a method of the named unit, and return its result."""
        if name not in self._units:
            self._units[name] = self._make_unit(self.plan, name, self.open_envs(name))
        return getattr(self._units[name], method)(*arguments)

    def close(self) -> None:
        """Close the units and the environments."""
        self._close_units()
        for envs in self._envs.values():
            envs.close()

    def _close_units(self) -> None:
        while self._units:
            if close := getattr(self._units.popitem()[1], "close", None):
                close()


class SingleUnitTrainer:
    """Trains a run that is one unit, which has `restore` and `evolve`, on one server."""

    def __init__(self, plan: Plan, executor: Executor, make_unit: UnitFactory) -> None:
        (resources,) = request_servers(plan, executor, [""])
        self._executor = executor
        self.server = executor.start(UnitServer, plan, resources, make_unit, resources=resources)

    def restore(self, snapshot: Snapshot | None) -> None:
        self.server.call("", "restore", snapshot)

    def evolve(self) -> EpochReport:
        return self.server.call("", "evolve")

    def close(self) -> None:
        self._executor.stop(self.server)
