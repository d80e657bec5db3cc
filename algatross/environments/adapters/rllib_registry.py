"""Finds an environment in RLlib's registry. `adapters.rllib` works in the other direction."""

from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry

from algatross.config import registry
from algatross.core.errors import ConfigError, describe_unknown


def find_creator(name: str) -> Callable[[Any], Any]:
    """Return the function that `ray.tune.register_env` was given for `name`."""
    if name in registry.BUILT_IN["env"]:
        # That module imports the catalogue, which leads here, so an import would be circular.
        resolve_name("algatross.environments.adapters.rllib:register_environments")()
    if not _global_registry.contains(ENV_CREATOR, name):
        entries = {*_global_registry._to_flush, *_global_registry._registered}
        known = sorted(key for kind, key in entries if kind == ENV_CREATOR)
        raise ConfigError(
            f"{describe_unknown('RLlib environment', name, known)} "
            "Call ray.tune.register_env in a module that `plugins` lists.",
            ("env", "name"),
        )
    return _global_registry.get(ENV_CREATOR, name)


class RecordingEnvContext(EnvContext):
    """An `env_config` that adds each key looked up to `read_keys`, to reveal misspelt ones.

    Every copy is told that it is the first of worker 0, so that results do not depend on where it
    runs.
    """

    def __init__(self, params: Mapping[str, Any], read_keys: set[Any]) -> None:
        super().__init__(dict(params), worker_index=0, num_workers=0)
        self._read_keys = read_keys

    def __getitem__(self, key: Any) -> Any:
        self._read_keys.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._read_keys.add(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._read_keys.add(key)
        return super().get(key, default)

    def pop(self, key: Any, *default: Any) -> Any:
        self._read_keys.add(key)
        return super().pop(key, *default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self._read_keys.add(key)
        return super().setdefault(key, default)

    def __iter__(self) -> Iterator[Any]:
        """Count every key as read. Defining this also sends `**config` through `__getitem__`."""
        self._read_keys.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        self._read_keys.update(self.keys())
        return super().items()

    def __reduce__(self) -> tuple[Any, ...]:
        return EnvContext, (dict(self), 0)
