"""The archipelago: it places the units, and holds the barrier at the end of each epoch."""

from collections.abc import Mapping

from algatross.algorithms.genetic.mo_aim.islands.ray_islands import IslandServer
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer
from algatross.algorithms.placement import Inline, gpu_share
from algatross.runs.snapshot import EpochReport, Snapshot


class MOAIMRayArchipelago:
    """Runs as a Ray actor, or as a plain object with `ray.address: inline`."""

    def __init__(self, plan: ArchipelagoPlan, placement: Inline, gpus: int) -> None:
        self.plan, self.placement = plan, placement
        config, cores = plan.config, max(placement.cpus(), 1)
        wanted = config.ray.island_servers or max(cores // config.threads, 1)
        self.hosted = share_out({name: unit.cost for name, unit in plan.units.items()}, wanted)
        count = len(self.hosted)
        # In whole cores or in a share of one, as Ray allows, so that every server finds a place.
        cpus = min(config.threads, cores // count) or gpu_share(cores, count)
        self.population = placement.start(PopulationServer, plan)
        self.servers = [
            placement.start(
                IslandServer,
                plan,
                self.population,
                "cuda" if gpus else "cpu",
                cpus=cpus,
                gpus=gpu_share(gpus, count),
            )
            for _ in self.hosted
        ]
        self._founded = False

    def restore(self, snapshot: Snapshot | None) -> None:
        hosting = [
            (s, "host", (names,)) for s, names in zip(self.servers, self.hosted, strict=True)
        ]
        self.placement.side_by_side([(self.population, "restore", (snapshot,)), *hosting])
        self._founded = snapshot is not None

    def evolve(self) -> EpochReport:
        """Play an epoch. Epoch 0 warms the islands up alone, then fills and scores mainlands."""
        config = self.plan.config
        if self._founded:
            self._evolve(
                dict.fromkeys(config.islands, config.island_iterations)
                | dict.fromkeys(config.mainlands, config.mainland_iterations)
            )
        else:
            self._evolve(dict.fromkeys(config.islands, config.warmup_iterations))
            self.population.found_mainlands()
            self._evolve(dict.fromkeys(config.mainlands, 1))
            self._founded = True
        return self.population.conclude()

    def close(self) -> None:
        for server in [*self.servers, self.population]:
            self.placement.stop(server)

    def _evolve(self, iterations: Mapping[str, int]) -> None:
        self.placement.side_by_side([(server, "evolve", (iterations,)) for server in self.servers])


def share_out(costs: Mapping[str, float], servers: int) -> list[list[str]]:
    """Units by server: the dearest first, each to the server that has least so far."""
    hosted: list[list[str]] = [[] for _ in range(min(servers, len(costs)))]
    for name in sorted(costs, key=lambda each: -costs[each]):
        min(hosted, key=lambda names: sum(costs[each] for each in names)).append(name)
    return hosted
