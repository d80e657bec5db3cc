"""From the `env` block to an environment."""

import inspect
from dataclasses import replace

import torch

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.environments.native.particles import MPE2_ONLY
from algatross.environments.protocol import BatchedEnv, EnvSource
from algatross.environments.spec import EnvSpec
from algatross.environments.time_limit import with_time_limit
from algatross.errors import AlgatrossError, ConfigError, unknown


def open_environment(config: EnvConfig) -> EnvSource:
    """Find and check the environment. Raises ConfigError if it cannot be used."""
    found = registry.find("env", config.name, ("env", "name"))
    if not (inspect.isclass(found) and issubclass(found, BatchedEnv)):
        raise ConfigError(
            f"'{config.name}' must be a subclass of algatross.BatchedEnv.", ("env", "name")
        )
    if registry.is_built_in("env", config.name) and (only := MPE2_ONLY & set(config.params)):
        raise ConfigError("only mpe2 itself has this option.", ("env", "params", min(only)))
    source = with_time_limit(_native(found, config), config.max_steps)
    return replace(source, spec=_with_types(source.spec, config))


def needs_trust(name: str) -> bool:
    """Whether opening the environment `name` may import a module of the user's choosing."""
    return not registry.is_built_in("env", name)


def _native(cls: type[BatchedEnv], config: EnvConfig) -> EnvSource:
    params = registry.checked_params(
        cls, config.params, ("env", "params"), supplied=("num_worlds", "device")
    )

    def make(num_worlds: int, device: torch.device, _render: bool = False) -> BatchedEnv:
        return cls(num_worlds, device, **params)

    try:
        sample = make(1, torch.device("cpu"))
        spec = sample.spec
        _ = spec.index, spec.observation_size, spec.action_size
    except AlgatrossError:
        raise
    except Exception as error:
        raise ConfigError(f"making '{config.name}' raised {error!r}.", ("env",)) from error
    sample.close()
    return EnvSource(spec, make)


def _with_types(spec: EnvSpec, config: EnvConfig) -> EnvSpec:
    owners: dict[str, str] = {}
    for name, agents in config.types.items():
        for position, agent in enumerate(agents):
            key = ("env", "types", name, position)
            if agent not in spec.index:
                raise ConfigError(unknown("agent", agent, spec.agents), key)
            if owners.setdefault(agent, name) != name:
                raise ConfigError(f"'{agent}' is also a '{owners[agent]}'. Give it one type.", key)
    declared = {
        name: [agent for agent in agents if agent not in owners]
        for name, agents in spec.declared_types.items()
    }
    for agent, name in owners.items():
        declared.setdefault(name, []).append(agent)
    return replace(spec, declared_types=declared)
