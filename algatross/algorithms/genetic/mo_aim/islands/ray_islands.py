"""The IslandServer, which is the unit server of islands and mainlands."""

from collections.abc import Mapping
from typing import Any

from algatross.algorithms.genetic.mo_aim.islands.unit import IslandUnit
from algatross.algorithms.genetic.mo_aim.mainlands.unit import MainlandUnit
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan
from algatross.algorithms.unit_server import Allowance, UnitServer
from algatross.distributed.resources import Resources
from algatross.environments.runners import VecEnvCache


class IslandServer(UnitServer):
    """Plays an epoch of whichever island or mainland it is given."""

    def __init__(
        self, plan: ArchipelagoPlan, resources: Resources, allowance: Allowance | None
    ) -> None:
        super().__init__(plan, resources, allowance, _make_unit)

    def rllib_env(self, reward: Mapping[str, float] | None = None) -> Any:
        """Return the environment as an RLlib `MultiAgentEnv`, whatever its source."""
        from algatross.environments.adapters.rllib import as_rllib_env

        return as_rllib_env(self.open_envs().source, reward)


def _make_unit(plan: ArchipelagoPlan, name: str, envs: VecEnvCache) -> IslandUnit | MainlandUnit:
    unit = plan.units[name]
    if isinstance(unit, IslandPlan):
        return IslandUnit(plan, unit, envs)
    return MainlandUnit(plan, unit, envs)
