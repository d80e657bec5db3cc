"""The archipelago: it places the units, and holds the barrier at the end of each epoch."""

from collections.abc import Mapping, Sequence

from algatross.algorithms.genetic.mo_aim.archipelago.balance import evened
from algatross.algorithms.genetic.mo_aim.archipelago.hosts import Host, hosts_for
from algatross.algorithms.genetic.mo_aim.islands.ray_islands import IslandServer
from algatross.algorithms.genetic.mo_aim.parcels import Client
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor


class MOAIMRayArchipelago:
    """Runs as a Ray actor, or as a plain object with `ray.address: inline`."""

    def __init__(
        self,
        plan: ArchipelagoPlan,
        executor: Executor,
        gpus: int,
        population: PopulationServer | None = None,
        hosts: Sequence[Host] = (),
    ) -> None:
        self.plan, self.executor = plan, executor
        hosts = hosts or hosts_for(plan, executor, gpus)
        self.hosted = [host.units for host in hosts]
        self.population = population or executor.start(PopulationServer, plan)
        self.servers = [
            executor.start(
                IslandServer,
                plan,
                Client(self.population, plan.widths) if executor.remote else self.population,
                "cuda" if host.room.gpus else "cpu",
                resources=host.room,
            )
            for host in hosts
        ]
        self._founded = False
        self._seconds: dict[str, float] = {}
        """What each unit has been taking for an epoch."""

    def restore(self, snapshot: Snapshot | None) -> None:
        self.population.restore(snapshot)
        self.host(snapshot is not None)

    def host(self, founded: bool) -> None:
        """Have the servers get ready for their units. Mainlands are `founded` by epoch 0."""
        shares = zip(self.servers, self.hosted, strict=True)
        self.executor.gather([(server, "host", (names,)) for server, names in shares])
        self._founded = founded

    def evolve(self) -> EpochReport:
        self.play()
        return self.population.conclude()

    def play(self) -> None:
        """An epoch up to its end. Epoch 0 warms islands up, then fills and scores mainlands."""
        config = self.plan.config
        if self._founded:
            seconds = self._evolve(
                dict.fromkeys(config.islands, config.island_iterations)
                | dict.fromkeys(config.mainlands, config.mainland_iterations)
            )
            if not config.ray.reserves:
                self._rebalance(seconds)
        else:
            self._evolve(dict.fromkeys(config.islands, config.warmup_iterations))
            self.population.found_mainlands()
            self._evolve(dict.fromkeys(config.mainlands, 1))
            self._founded = True

    def close(self) -> None:
        for server in [*self.servers, self.population]:
            self.executor.stop(server)

    def _evolve(self, iterations: Mapping[str, int]) -> dict[str, float]:
        calls = [(server, "evolve", (iterations,)) for server in self.servers]
        return {name: x for own in self.executor.gather(calls) for name, x in own.items()}

    def _rebalance(self, seconds: Mapping[str, float]) -> None:
        """The plan's costs are guesses. A unit keeps nothing between epochs, so it may move."""
        self._seconds = {name: (x + self._seconds.get(name, x)) / 2 for name, x in seconds.items()}
        if (hosted := evened(self.hosted, self._seconds)) != self.hosted:
            self.hosted = hosted
            self.host(founded=True)
