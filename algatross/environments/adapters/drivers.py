"""Says which driver serves an environment."""

from typing import Any

from algatross.environments.adapters.gymnasium_worlds import GymnasiumWorld
from algatross.environments.adapters.turns import TurnWorld
from algatross.environments.adapters.worlds import ParallelWorld, RLlibWorld, World

_BASES: dict[tuple[str, str], type[World]] = {
    ("pettingzoo.utils.env", "ParallelEnv"): ParallelWorld,
    ("pettingzoo.utils.env", "AECEnv"): TurnWorld,
    ("ray.rllib.env.multi_agent_env", "MultiAgentEnv"): RLlibWorld,
    ("momaland.utils.parallel_wrappers", "CentraliseAgent"): GymnasiumWorld,
    ("gymnasium.core", "Env"): GymnasiumWorld,
}


def find_driver(cls: type) -> type[World] | None:
    """Return the driver for an environment class, or None if it follows no known API.

    Base classes are compared by name, because RLlib is slow to import.
    """
    bases = ((base.__module__, base.__name__) for base in cls.__mro__)
    return next((_BASES[base] for base in bases if base in _BASES), None)


def find_driver_of(env: Any) -> type[World] | None:
    """Return the driver for an environment that has been made, and may be wrapped."""
    outer, inner = find_driver(type(env)), find_driver(type(getattr(env, "unwrapped", None)))
    # Gymnasium's wrappers may hold RLlib's environments.
    return inner if outer is None or (outer, inner) == (GymnasiumWorld, RLlibWorld) else outer
