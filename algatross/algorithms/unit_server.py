"""The one kind of server that does an algorithm's work: a Ray actor, or an object inline."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from algatross.algorithms.base import Plan
from algatross.algorithms.devices import explain_fault
from algatross.backends.cuda import probe
from algatross.distributed.child_helpers import Children
from algatross.distributed.demand import Demand
from algatross.distributed.helpers import HelperPool, use_pool, warn
from algatross.distributed.ray_helpers import Invitation, RayHelpers
from algatross.distributed.resources import Resources
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import EnvRecipe, identify

UnitFactory = Callable[[Any, str, VecEnvCache], Any]
"""Makes a unit from the plan, the unit's name and its environment."""


@dataclass(frozen=True)
class Allowance:
    """How many helpers a server may ask Ray for, and the token of its run. See `RayHelpers`."""

    limit: int | None
    run: str
    shares_ray: bool


@dataclass(frozen=True)
class Played:
    """The result of a unit's epoch, and what it took."""

    result: Any
    seconds: float
    helpers: int
    """The CPUs that its helpers held, not counting those of other servers."""
    demand: Demand


class UnitServer:
    """Holds one process's environments, the units that have played in them, and its helpers.

    A unit is an island, a mainland or a single team. All that a server holds is a cache, which the
    driver can rebuild from its last snapshot. With no `allowance`, its only helpers are child
    processes on the CPUs that it has reserved.
    """

    def __init__(
        self, plan: Plan, resources: Resources, allowance: Allowance | None, make_unit: UnitFactory
    ) -> None:
        self.plan, self.device = plan, "cuda" if resources.gpus else "cpu"
        self._make_unit, self._run = make_unit, allowance.run if allowance else ""
        self._units: dict[str, Any] = {}
        self._envs: dict[str, VecEnvCache] = {}
        context, spare = plan.worker_context, int(resources.cpus) - plan.config.threads
        self._ray: RayHelpers | None = None
        if allowance:
            self._ray = RayHelpers(context, allowance.limit, self._run * allowance.shares_ray)
        self._supply = self._ray or Children(spare, context.apply)
        self._pool = HelperPool(self._supply) if allowance or spare > 0 else None
        if self._pool:  # Rounding depends on the number of threads, and a helper has one.
            self._pool.takes_blocks = self.device == "cpu" and plan.config.threads == 1

    def open_envs(self, unit: str = "") -> VecEnvCache:
        """Return a unit's environment, or the top level's. It is opened when first needed."""
        if not self._envs:
            self.plan.worker_context.apply()
            if self.device == "cuda" and (gpu := probe.try_gpu()).fault:
                warn(explain_fault(self.plan.config.device, gpu))
                self.device = "cpu"
        if (name := identify(env := self.plan.get_env(unit))) not in self._envs:
            config, needs_state = self.plan.config, self.plan.needs_state
            source = open_environment(
                env, config.plugins, needs_state=needs_state, retries=config.faults.retries
            )
            recipe = EnvRecipe(env, config.plugins, self._run, needs_state)
            reopen = recipe if self._pool and source.shareable else None
            self._envs[name] = VecEnvCache(source, torch.device(self.device), reopen=reopen)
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

    def evolve(self, name: str, *arguments: Any) -> Played:
        """Play an epoch of the named unit, with as many helpers as it can use and can get."""
        started, pool = time.perf_counter(), self._pool
        with use_pool(pool):
            result = self.call(name, "evolve", *arguments)
        demand, helpers = pool.end_job() if pool else Demand(), self._supply.running
        if self._ray:
            self._ray.end_job(demand.processes - 1)
        return Played(result, time.perf_counter() - started, helpers, demand)

    def invite(self) -> Invitation | None:
        """Return what another server needs in order to help with the next call of `evolve`."""
        return self._ray.invite() if self._ray else None

    def help(self, invitation: Invitation | None) -> None:
        """Help another server until it has finished its unit's epoch."""
        if self._ray and invitation:
            if not self._envs:
                self.plan.worker_context.apply()
            self._ray.help(invitation)

    def close(self) -> None:
        """Close the units, the environments and the helpers."""
        self._close_units()
        for envs in self._envs.values():
            envs.close()
        if self._pool:
            self._pool.close()

    def _close_units(self) -> None:
        while self._units:
            if close := getattr(self._units.popitem()[1], "close", None):
                close()
