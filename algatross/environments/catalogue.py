"""Opens the environment that the config's `env` block describes."""

import importlib
import inspect
from collections.abc import Sequence
from dataclasses import replace

import torch

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.core.errors import AlgatrossError, ConfigError, describe_unknown
from algatross.core.protocol import BatchedEnv, EnvSource
from algatross.core.spec import EnvSpec
from algatross.distributed.watchdog import time_limited
from algatross.environments.groups import with_groups
from algatross.environments.native.particles import MPE2_ONLY, ParticleEnv
from algatross.environments.time_limit import with_time_limit
from algatross.environments.utilities import with_registered_utilities

# Each of these libraries has an adapter module of the same name, with an `open_source` function.
_DEDICATED_ADAPTERS = ("vmas", "smacv2", "smax")
_GYMNASIUM = ("gymnasium", "mo_gymnasium")
LIBRARIES = ("pettingzoo", "momaland", "rllib", "mamujoco", *_GYMNASIUM, *_DEDICATED_ADAPTERS)


def open_environment(
    config: EnvConfig, plugins: Sequence[str] = (), *, needs_state: bool = True, retries: int = 0
) -> EnvSource:
    """Find and check an environment, and add its time limit, utilities, groups and types.

    `plugins` names the modules that this process has imported, for worker processes to import too.
    Without `needs_state`, a Python environment is spared computing its global state in every step.
    If one raises, its episode is played again up to `retries` times.
    Raises ConfigError if the environment cannot be used.
    """
    source = with_time_limit(_find_source(config, plugins, needs_state, retries), config.max_steps)
    source = with_groups(with_registered_utilities(source), config.agent_groups)
    return replace(source, spec=_apply_types(source.spec, config))


def needs_trust(name: str) -> bool:
    """Return whether opening the environment `name` may import a module of the user's choosing."""
    library, slash, _ = name.partition("/")
    if slash:
        return library not in LIBRARIES or ":" in name
    return not registry.is_built_in("env", name)


def _find_source(
    config: EnvConfig, plugins: Sequence[str], needs_state: bool, retries: int
) -> EnvSource:
    """Open the environment as a native one, or through the adapter for its library."""
    library, slash, _ = config.name.partition("/")
    if slash and library not in LIBRARIES:
        hint = " Write a module as in an import: my.module:Class." if ":" in config.name else ""
        raise ConfigError(describe_unknown("library", library, LIBRARIES) + hint, ("env", "name"))
    if slash and library in _DEDICATED_ADAPTERS:
        _refuse_adapter_settings(config)
        adapter = importlib.import_module(f"algatross.environments.adapters.{library}")
        return adapter.open_source(config)

    found = None if slash else registry.find("env", config.name, ("env", "name"))
    if inspect.isclass(found) and issubclass(found, BatchedEnv):
        is_mpe2_task = registry.is_built_in("env", config.name) and issubclass(found, ParticleEnv)
        if is_mpe2_task:
            known = [*list(inspect.signature(found).parameters)[2:], *sorted(MPE2_ONLY)]
            for name in (name for name in config.params if name not in known):
                raise ConfigError(
                    describe_unknown("parameter", name, known), ("env", "params", name)
                )
        if is_mpe2_task and MPE2_ONLY & config.params.keys():
            from algatross.environments.adapters import mpe2_fallback

            if config.wrappers:
                raise ConfigError(
                    f"wrappers need the task as mpe2 has it: name pettingzoo/{config.name}.",
                    ("env", "wrappers"),
                )
            params = {name: value for name, value in config.params.items() if name not in MPE2_ONLY}
            native = _open_native(found, config.model_copy(update={"params": params}))
            return mpe2_fallback.open_source(config, native, plugins, retries)
        _refuse_adapter_settings(config)
        return _open_native(found, config)

    from algatross.environments.adapters import factories, gymnasium_registry, mamujoco, probe

    if not slash:
        factory = factories.make_object_factory(config.name, found, config.params)
    elif library in _GYMNASIUM:
        factory = gymnasium_registry.make_factory(config.name, config.params)
    elif library == "mamujoco":
        factory = mamujoco.make_factory(config.name, config.params)
    elif library == "rllib":
        factory = factories.make_rllib_factory(config.name, config.params)
    else:
        factory = factories.make_library_factory(config.name, config.params)
    return probe.open_source(factory, config, plugins, needs_state, retries)


def _refuse_adapter_settings(config: EnvConfig) -> None:
    """Raise ConfigError for a setting that only PettingZoo-style environments can honour."""
    given = {"workers": config.workers not in ("auto", 1), "info_keys": bool(config.info_keys)}
    given["wrappers"] = bool(config.wrappers)
    for key in filter(given.get, given):
        raise ConfigError(
            "this is for Gymnasium, PettingZoo, MOMAland and RLlib environments, and "
            f"'{config.name}' has no use for it. Remove this key.",
            ("env", key),
        )


@time_limited
def _open_native(cls: type[BatchedEnv], config: EnvConfig) -> EnvSource:
    """Check the parameters of a `BatchedEnv` subclass, and make one world to read its spec."""
    params = registry.check_params(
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


def _apply_types(spec: EnvSpec, config: EnvConfig) -> EnvSpec:
    """Return `spec` with the types from `env.types`, which override the environment's own."""
    agent_types: dict[str, str] = {}
    for name, agents in config.types.items():
        for position, agent in enumerate(agents):
            key = ("env", "types", name, position)
            if agent not in spec.index:
                raise ConfigError(describe_unknown("agent", agent, spec.agents), key)
            if agent_types.setdefault(agent, name) != name:
                raise ConfigError(
                    f"'{agent}' is also a '{agent_types[agent]}'. Give it one type.", key
                )
    declared = {
        name: [agent for agent in agents if agent not in agent_types]
        for name, agents in spec.declared_types.items()
    }
    for agent, name in agent_types.items():
        declared.setdefault(name, []).append(agent)
    return replace(spec, declared_types=declared)
