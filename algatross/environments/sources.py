"""The environments of a run: the top level's, and those that islands and mainlands give."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from algatross.config.environment import EnvConfig
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key
from algatross.core.protocol import EnvSource
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache

_kept: dict[tuple[str, str, bool], VecEnvCache] = {}


class EnvSources:
    """Opens each distinct environment of a config once, when it is first asked for."""

    def __init__(self, config: Config) -> None:
        self.config = config
        """It may be replaced by a config that has more units."""
        self._opened: dict[str, EnvSource] = {}

    @property
    def notes(self) -> list[str]:
        """The messages for the user, from all that have been opened."""
        return list(dict.fromkeys(note for each in self._opened.values() for note in each.notes))

    def open(self, unit: Key = ()) -> EnvSource:
        """Return the environment of the unit at a key such as `("islands", name)`, or the top's."""
        env = self.config.get_env(unit)
        if (name := identify(env)) not in self._opened:
            with locate_in_unit(self.config, unit):
                plugins, retries = self.config.plugins, self.config.faults.retries
                self._opened[name] = open_environment(env, plugins, retries=retries)
        return self._opened[name]


@contextmanager
def locate_in_unit(config: Config, unit: Key) -> Iterator[None]:
    """Blame a mistake in `env` on the unit's own block, if it has one."""
    try:
        yield
    except ConfigError as error:
        if config.get_env(unit) is config.env or error.key[:1] != ("env",):
            raise
        raise ConfigError(str(error), (*unit, *error.key)) from error


@dataclass(frozen=True)
class EnvRecipe:
    """Opens an environment in a process that does a part of the work, and keeps it open there.

    Making an environment may take longer than playing in it. `owner` is a token that keeps one
    program from being given the environment of another.
    """

    env: EnvConfig
    plugins: Sequence[str]
    owner: str
    needs_state: bool = True

    def __call__(self) -> VecEnvCache:
        if (key := (self.owner, identify(self.env), self.needs_state)) not in _kept:
            for other in [each for each in _kept if each[0] != self.owner]:
                _kept.pop(other).close()
            source = open_environment(self.env, self.plugins, needs_state=self.needs_state)
            _kept[key] = VecEnvCache(source, torch.device("cpu"))
        return _kept[key]


def identify(env: EnvConfig) -> str:
    """Return a text that is the same for equal environments."""
    return repr({**vars(env), "params": sorted(env.params.items(), key=str)})
