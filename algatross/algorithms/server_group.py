"""Starts a run's servers, gives them the units' epochs, and says how many CPUs those took."""

import math
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from algatross.algorithms.base import Plan
from algatross.algorithms.placement import request_servers
from algatross.algorithms.unit_server import Allowance, Played, UnitFactory, UnitServer
from algatross.core.errors import Fault
from algatross.core.snapshot import CpuUse, EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.helpers import warn
from algatross.distributed.ray_executor import RayExecutor
from algatross.distributed.resources import Resources


class ServerGroup:
    """The servers of one run.

    Args:
        plan: The run's plan.
        executor: Where the servers run.
        requests: What each of them reserves.
        cls: Their class, which takes the plan, its resources, its allowance and the `arguments`.
        arguments: Further arguments for that class.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        requests: Sequence[Resources],
        cls: Callable[..., UnitServer],
        *arguments: Any,
    ) -> None:
        self._plan, self._executor, self._requests = plan, executor, requests
        self._cls, self._arguments, self._run = cls, arguments, secrets.token_hex(8)
        self._starters: dict[Any, Callable[[], Any]] = {}
        self.played: list[Played] = []
        """What the last call of `play` returned."""
        # Those that ask for most start first, while the nodes are still empty.
        order = sorted(range(len(requests)), key=lambda i: (-requests[i].gpus, -requests[i].cpus))
        started = {i: self._start(requests[i], self._allow(i)) for i in order}
        self.servers = [started[i] for i in range(len(requests))]

    def add_waiting(self, count: int) -> None:
        """Ask for more servers, which take units if the cluster ever has room for them."""
        for _ in range(count):
            self._add(self._start(replace(self._requests[0], node=None), self._allow(0)))

    def play(
        self, jobs: Sequence[tuple[Any, ...]], homes: Sequence[Any] | None = None
    ) -> list[Played]:
        """Play units' epochs. A job is a unit's name and the arguments of its `evolve`."""

        def replace_lost(server: Any, job: int, fault: Fault) -> None:
            warn(f"{fault} Playing the epoch of '{jobs[job][0]}' again (1/1).")
            self.servers.remove(server)
            self._add(self._starters.pop(server)())

        recover = replace_lost if self._plan.config.faults.retries else None
        self.played = self._executor.distribute(self.servers, "evolve", jobs, homes, recover)
        return self.played

    def add_cpu_use(self, report: EpochReport, played: Sequence[Played]) -> EpochReport:
        """Return the report with what these epochs of units took of Ray, if there is one."""
        if not isinstance(self._executor, RayExecutor):
            return report
        ray, total = self._plan.config.ray, self._executor.cpus()
        share = self._requests[0].cpus
        own = math.ceil(round(share * sum(each.has_started for each in self.servers), 2))
        if ray.reserves:
            taken = math.ceil(sum(each.cpus for each in self._requests))
            why = "Those are what its units have reserved."
        else:
            helpers = sum(each.helpers for each in played)
            taken = min(own + helpers, total, ray.max_cpus or total)
            wanted = sum(each.demand.processes for each in played)
            slowest = max(played, key=lambda each: each.seconds).demand
            why = f"More would not pay, because {slowest.limit}."
            if wanted > taken:
                cap = "ray.max_cpus allows no more" if taken == ray.max_cpus else "no more are free"
                why = f"It could use {wanted}, but {cap}."
        return replace(
            report, cpu_use=CpuUse(taken, f"The run uses {taken} of Ray's {total} CPUs. {why}")
        )

    def close(self) -> None:
        """Stop the servers."""
        for server in self.servers:
            self._executor.stop(server)

    def _allow(self, number: int) -> Allowance | None:
        """Share the CPUs that the servers leave among them, if that number is fixed."""
        ray, executor = self._plan.config.ray, self._executor
        # A helper on Ray is reached through a socket's file descriptor, which Windows lacks.
        if ray.reserves or not isinstance(executor, RayExecutor) or sys.platform == "win32":
            return None
        limit, count = None, len(self._requests)
        if ray.max_cpus or not executor.may_grow:
            cpus = min(ray.max_cpus or math.inf, math.inf if executor.may_grow else executor.cpus())
            spare = max(int(cpus - sum(each.cpus for each in self._requests)), 0)
            limit = spare // count + (number < spare % count)
        return Allowance(limit, self._run, executor.may_grow)

    def _start(self, resources: Resources, allowance: Allowance | None) -> Any:
        held = resources if self._executor.remote else replace(resources, cpus=0)
        given = self._plan, held, allowance, *self._arguments
        server = self._executor.start(self._cls, *given, resources=resources)
        self._starters[server] = partial(self._start, resources, allowance)
        return server

    def _add(self, server: Any) -> None:
        self._executor.call_later(server, "reset", [])
        self.servers.append(server)


class SingleUnitTrainer:
    """Trains a run that is one unit, which has `restore` and `evolve`, on one server."""

    def __init__(self, plan: Plan, executor: Executor, make_unit: UnitFactory) -> None:
        requests = request_servers(plan, executor, [""])
        self._group = ServerGroup(plan, executor, requests, UnitServer, make_unit)
        (self.server,) = self._group.servers

    def restore(self, snapshot: Snapshot | None) -> None:
        self.server.call("", "restore", snapshot)

    def evolve(self) -> EpochReport:
        played = self._group.play([("",)])
        return self._group.add_cpu_use(played[0].result, played)

    def close(self) -> None:
        self._group.close()
