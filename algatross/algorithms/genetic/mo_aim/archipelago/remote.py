"""An archipelago on Ray, as its driver sees it."""

from algatross.algorithms.genetic.mo_aim.archipelago.hosts import hosts_for
from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import MOAIMRayArchipelago
from algatross.algorithms.genetic.mo_aim.parcels import Client
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.algorithms.placement import Inline
from algatross.runs.snapshot import EpochReport, Snapshot


class RemoteArchipelago:
    """Snapshots go straight between the driver and the population, not through a third actor."""

    def __init__(self, plan: ArchipelagoPlan, placement: Inline, gpus: int) -> None:
        self._placement, hosts = placement, hosts_for(plan, placement, gpus)
        # It has the most to import, so it does not wait for the archipelago to start it.
        self._actor = placement.start(PopulationServer, plan)
        self._archipelago = placement.start(
            MOAIMRayArchipelago, plan, placement, gpus, self._actor, hosts
        )
        self._population = Client(self._actor, plan.widths)

    def restore(self, snapshot: Snapshot | None) -> None:
        ready = (self._archipelago, "host", (snapshot is not None,))
        # The population gets ready, empty, while the servers do.
        self._placement.side_by_side([ready, (self._actor, "restore", (None,))])
        if snapshot:
            self._population.restore(snapshot)

    def evolve(self) -> EpochReport:
        self._archipelago.play()
        return self._population.conclude()

    def close(self) -> None:
        for actor in (self._archipelago, self._actor):
            self._placement.stop(actor)
