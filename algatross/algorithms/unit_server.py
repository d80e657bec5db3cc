"""The one kind of server that does an algorithm's work: a Ray actor, or an object inline."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from algatross.algorithms.base import Plan
from algatross.algorithms.placement import request_servers
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache

UnitFactory = Callable[[Any, str, VecEnvCache], Any]
"""Makes a unit from the plan, the unit's name and the server's environment."""


class UnitServer:
    """Holds one process's environment, and the units that have played in it.

    A unit is an island, a mainland or a single team. All that a server holds is a cache, which the
    driver can rebuild from its last snapshot.
    """

    def __init__(self, plan: Plan, resources: Resources, make_unit: UnitFactory) -> None:
        self.plan, self.device = plan, "cuda" if resources.gpus else "cpu"
        self._make_unit = make_unit
        self._units: dict[str, Any] = {}

    @cached_property
    def envs(self) -> VecEnvCache:
        """The run's environment, which is opened when it is first needed."""
        self.plan.worker_context.apply()
        config = self.plan.config
        source = open_environment(config.env, config.plugins, needs_state=self.plan.needs_state)
        return VecEnvCache(source, torch.device(self.device))

    def reset(self, names: list[str]) -> None:
        """Forget every unit, and make the named ones afresh."""
        self._close_units()
        self._units = {name: self._make_unit(self.plan, name, self.envs) for name in names}

    def call(self, name: str, method: str, *arguments: Any) -> Any:
        """Call a method of the named unit, and return its result."""
        if name not in self._units:
            self._units[name] = self._make_unit(self.plan, name, self.envs)
        return getattr(self._units[name], method)(*arguments)

    def close(self) -> None:
        """Close the units and the environment."""
        self._close_units()
        if "envs" in vars(self):
            self.envs.close()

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
