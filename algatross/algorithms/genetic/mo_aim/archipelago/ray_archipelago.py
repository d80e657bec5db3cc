"""The archipelago gives each unit's epoch to a server, and waits for them all."""

from collections.abc import Mapping
from typing import Any

from algatross.algorithms.genetic.mo_aim.islands.components import has_custom_parts
from algatross.algorithms.genetic.mo_aim.islands.ray_islands import IslandServer
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.algorithms.placement import request_servers
from algatross.algorithms.server_group import ServerGroup
from algatross.core.errors import ConfigError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources


class MOAIMRayArchipelago:
    """Plays the epochs of a run that has mainlands. It lives in the driver.

    A unit's state travels with its task, so any server can play any unit. The units that took
    longest in the last epoch go first, each to the next server that is idle.
    """

    def __init__(self, plan: ArchipelagoPlan, executor: Executor) -> None:
        self.plan, self._executor = plan, executor
        self.population = PopulationServer(plan)
        # Until they have been timed, mainlands are taken to be slower than islands.
        self._seconds = {name: float(name in self.population.mainlands) for name in plan.units}
        requests = self._request_servers()
        self._group = ServerGroup(plan, executor, requests, IslandServer)
        self.servers = self._group.servers.copy()
        """The servers that the run starts with."""
        # A user's archive, emitter or descriptor may hold more than can be saved, so it stays put.
        self._is_pinned = plan.config.ray.reserves or any(
            has_custom_parts(x.config) for x in plan.islands
        )
        self._server_of = {
            name: self.servers[i % len(requests)] for i, name in enumerate(plan.units)
        }
        ray = plan.config.ray
        is_fixed = self._is_pinned or ray.island_servers or ray.max_cpus or requests[0].gpus
        self._missing = (len(plan.units) - len(requests)) * (executor.may_grow and not is_fixed)

    def restore(self, snapshot: Snapshot | None) -> None:
        """Go back to the end of an epoch, and have the servers get ready."""
        self.population = PopulationServer(self.plan, snapshot)
        calls = []
        for server in self.servers:
            names = [
                x for x, own in self._server_of.items() if own is server or not self._is_pinned
            ]
            calls.append((server, "reset", (names,)))
        self._executor.gather(calls)
        self._group.add_waiting(self._missing)
        self._missing = 0

    def evolve(self) -> EpochReport:
        """Play the next epoch. Epoch 0 warms islands up, then fills and scores mainlands."""
        config, population = self.plan.config, self.population
        if population.epoch:
            generations = dict.fromkeys(population.mainlands, config.mainland_iterations)
            self._play(population.schedule_islands() | generations)
        else:
            self._play(population.schedule_islands())
            population.initialise_mainlands()
            self._play(dict.fromkeys(population.mainlands, 1))
        units = self._group.played
        if tasks := population.make_league_tasks():
            names = [next(iter(task.plan.sides)) for task in tasks]
            played = self._group.play([*zip(names, tasks, strict=True)], self._find_homes(names))
            population.add_league_results([each.result for each in played])
        return self._group.add_cpu_use(population.end_epoch(), units)

    def close(self) -> None:
        """Stop the servers."""
        self._group.close()

    def _request_servers(self) -> list[Resources]:
        plan = self.plan
        try:
            return request_servers(plan, self._executor, list(plan.units))
        except ConfigError:
            if plan.islands or plan.config.ray.units.keys() & plan.units.keys():
                raise
            # Mainlands with no islands may share one reservation, if they cannot each have one.
            return request_servers(plan, self._executor, [""])

    def _find_homes(self, names: list[str]) -> list[Any] | None:
        return [self._server_of[name] for name in names] if self._is_pinned else None

    def _play(self, iterations: Mapping[str, int]) -> None:
        names = sorted(iterations, key=lambda name: -self._seconds[name])
        jobs = [(name, self.population.make_task(name, iterations[name])) for name in names]
        played = dict(zip(names, self._group.play(jobs, self._find_homes(names)), strict=True))
        self.population.add_results({name: each.result for name, each in played.items()})
        if self.population.epoch:
            self._seconds |= {name: each.seconds for name, each in played.items()}
