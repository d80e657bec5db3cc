"""The IslandServer: one process's environment, and the islands and mainlands that play in it."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.genetic.mo_aim.population import PopulationServer

if TYPE_CHECKING:
    from algatross.algorithms.genetic.mo_aim.islands.island import Island
    from algatross.environments.runners import VecEnvCache


class IslandServer:
    """All that it holds is a cache. The process that starts it need not import torch."""

    def __init__(self, plan: ArchipelagoPlan, population: PopulationServer, device: str) -> None:
        self.plan, self.population, self.device = plan, population, device
        self._islands: dict[str, Island] = {}

    @cached_property
    def _worlds(self) -> "VecEnvCache":
        import torch

        from algatross.environments.catalogue import open_environment
        from algatross.environments.runners import VecEnvCache

        self.plan.worker_context.apply()
        source = open_environment(self.plan.config.env, self.plan.config.plugins)
        return VecEnvCache(source, torch.device(self.device))

    def host(self, names: list[str]) -> None:
        from algatross.algorithms.genetic.mo_aim.islands.island import Island

        self._islands = {
            name: self._islands.get(name) or Island(self.plan, name, self._worlds) for name in names
        }

    def evolve(self, iterations: Mapping[str, int]) -> dict[str, float]:
        """Evolve those of its units that are named. Returns the seconds that each took."""
        seconds = {}
        for name, island in self._islands.items():
            if name in iterations:
                started = time.perf_counter()
                island.evolve(self.population, iterations[name])
                seconds[name] = time.perf_counter() - started
        return seconds

    def rllib_env(self, reward: Mapping[str, float] | None = None) -> Any:
        """The environment as an RLlib `MultiAgentEnv`, whatever its source."""
        from algatross.environments.adapters.rllib import as_rllib_env

        return as_rllib_env(self._worlds.source, reward)

    def close(self) -> None:
        if "_worlds" in vars(self):
            self._worlds.close()
