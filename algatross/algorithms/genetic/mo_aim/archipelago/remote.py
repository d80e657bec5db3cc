"""An archipelago on Ray, as its driver sees it."""

from algatross.algorithms.genetic.mo_aim.archipelago.hosts import hosts_for
from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import MOAIMRayArchipelago
from algatross.algorithms.genetic.mo_aim.parcels import Client
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor


class RemoteArchipelago:
    """Snapshots go straight between the driver and the population, not through a third actor."""

    def __init__(self, plan: ArchipelagoPlan, executor: Executor, gpus: int) -> None:
        self._executor, hosts = executor, hosts_for(plan, executor, gpus)
        # It has the most to import, so it does not wait for the archipelago to start it.
        self._actor = executor.start(PopulationServer, plan)
        self._archipelago = executor.start(
            MOAIMRayArchipelago, plan, executor, gpus, self._actor, hosts
        )
        self._population = Client(self._actor, plan.widths)

    def restore(self, snapshot: Snapshot | None) -> None:
        ready = (self._archipelago, "host", (snapshot is not None,))
        # The population gets ready, empty, while the servers do.
        self._executor.gather([ready, (self._actor, "restore", (None,))])
        if snapshot:
            self._population.restore(snapshot)

    def evolve(self) -> EpochReport:
        self._archipelago.play()
        return self._population.conclude()

    def close(self) -> None:
        for actor in (self._archipelago, self._actor):
            self._executor.stop(actor)
