"""Estimates a config's memory from its settings, before any of it is allocated.

It counts only the large arrays, so it errs low: what it refuses could not have run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from algatross.config import registry
from algatross.config.evolution import (
    IslandSettings,
    MainlandSettings,
    NetworkSettings,
    Overrides,
    inherit,
)
from algatross.config.schema import WITH_MAINLANDS, Config
from algatross.core.errors import ConfigError, Key
from algatross.core.spec import EnvSpec

GIB = 2**30
_FLOAT = 4
# The holder's own, the snapshot, and the checkpoint's bytes. A replay's last snapshot makes four.
_COPIES = 3
_PICTURE_FEATURES, _STRETCH = 256, 32
_TYPICAL = {
    "policy.hidden": 128,
    "learner.num_envs": 16,
    "learner.rollout_steps": 32,
    "learner.buffer_size": 100_000,
    "learner.batch_size": 256,
    "n_weights": 6,
}


@dataclass(frozen=True)
class Need:
    what: str
    size: float
    """In bytes."""
    key: Key
    """The setting that has most to do with it."""
    kept: bool
    """Whether it lasts the whole run, on the driver too. The rest take turns on a worker."""


def total(needs: Sequence[Need]) -> float:
    passing = max((need.size for need in needs if not need.kept), default=0)
    return sum(need.size for need in needs if need.kept) + passing


def check_fits(needs: Sequence[Need], limit: float, holder: str) -> None:
    if total(needs) > limit:
        worst = max(needs, key=lambda need: need.size)
        raise ConfigError(
            f"the run needs at least {total(needs) / GIB:,.1f} GiB of memory, most of it for "
            f"{worst.what}, and {holder} has {limit / GIB:,.1f}. Lower this setting.",
            worst.key,
        )


def estimate_memory(config: Config, spec: EnvSpec) -> list[Need]:
    needs: list[Need] = []
    if config.algorithm not in WITH_MAINLANDS:
        needs += _Unit(config, spec, (), None).learner()
        for name, own in config.learners.items():
            needs += _Unit(config, spec, ("learners", name), own).learner()
        return needs
    for name, island in config.islands.items() if config.algorithm == "moaim" else ():
        needs += _Unit(config, spec, ("islands", name), island).island()
    for name, mainland in config.mainlands.items():
        needs += _Unit(config, spec, ("mainlands", name), mainland).mainland()
    return needs


class _Unit:
    def __init__(self, config: Config, spec: EnvSpec, key: Key, own: Overrides | None) -> None:
        self._config, self._spec, self._key, self._own = config, spec, key, own
        blocks = (IslandSettings, MainlandSettings, NetworkSettings)
        shared = next(block for block in blocks if isinstance(own or config, block)).model_fields
        self._settings: Any = inherit(own, config, shared) if own else config
        policy, self._agents = self._settings.policy, len(spec.agents)
        pictures = any(codec.images for codec in spec.observation_codecs)
        inputs = _PICTURE_FEATURES if pictures else spec.observation_size
        hidden = policy.hidden if registry.is_built_in("network", policy.actor.name) else ()
        self._genome = sum(a * b for a, b in pairwise([inputs, *hidden, spec.action_size]))
        self._factors = {"policy.hidden": sum(hidden)}

    def learner(self) -> Iterator[Need]:
        settings, spec = self._settings, self._spec
        yield from self._training(1)
        yield self._scoring("front.episodes", self._config.front.episodes)
        algorithm = settings.algorithm or self._config.algorithm
        if ".off_policy." in registry.BUILT_IN["algorithm"].get(algorithm, ""):
            step = self._agents * (2 * spec.observation_size + spec.action_size + 6)
            step += 2 * spec.state_size
            steps, batch = settings.learner.buffer_size or 0, settings.learner.batch_size
            yield self._need("replay", (_COPIES + 1) * steps * step, True, "learner.buffer_size")
            width = step + 2 * self._factors["policy.hidden"]
            yield self._need("a batch", batch * width, False, "learner.batch_size", "policy.hidden")

    def island(self) -> Iterator[Need]:
        settings = self._settings
        sizes = [each.params.get("batch_size") for each in settings.emitters]
        self._factors["emitters"] = sum(size if type(size) is int else 1 for size in sizes)
        yield from self._training(self._factors["emitters"], "emitters")
        yield self._scoring("fitness_episodes", settings.fitness_episodes)
        yield self._genomes("a full archive", settings.archive_size, "archive_size")

    def mainland(self) -> Iterator[Need]:
        settings, config = self._settings, self._config
        if config.algorithm == "momappo":
            self._factors["n_weights"] = config.n_weights or 1
            yield from self._training(self._factors["n_weights"], "n_weights")
        else:
            yield self._genomes("teams", settings.n_teams, "n_teams")
        if config.algorithm == "moaim" and settings.refinement.teams != 0:
            self._factors["refinement.teams"] = settings.refinement.teams or 1
            yield from self._training(self._factors["refinement.teams"], "refinement.teams")
        if config.algorithm == "moaim":
            yield self._genomes("blends", settings.refinement.blends, "refinement.blends")
        yield self._scoring("selection.episodes", settings.selection.episodes)
        yield self._scoring("front.episodes", settings.front.episodes)

    def _training(self, lanes: int, *keys: str) -> Iterator[Need]:
        learner, spec = self._settings.learner, self._spec
        # Weights, gradients and Adam's two moments.
        yield self._need("networks", 4 * lanes * self._genome, True, "policy.hidden", *keys)
        steps = lanes * learner.num_envs * learner.rollout_steps * self._agents
        numbers = steps * (2 * spec.observation_size + spec.action_size + 4)
        sizes = ("learner.num_envs", "learner.rollout_steps", *keys)
        yield self._need("a rollout", numbers, False, *sizes)

    def _scoring(self, key: str, episodes: int) -> Need:
        spec, self._factors[key] = self._spec, episodes
        stretch = min(spec.max_steps, _STRETCH if spec.fixed_length else _STRETCH // 4)
        length = spec.max_steps if spec.fixed_length else stretch
        each = stretch * spec.observation_size + length * (spec.action_size + 2)
        return self._need("episodes", 2 * episodes * self._agents * each, False, key)

    def _genomes(self, what: str, count: int, key: str) -> Need:
        return self._need(what, _COPIES * count * self._genome, True, key, "policy.hidden")

    def _need(self, what: str, numbers: float, kept: bool, *keys: str) -> Need:
        """It blames the setting that is furthest above its usual size."""
        path = tuple(max(keys, key=lambda key: self._value(key) / _TYPICAL.get(key, 16)).split("."))
        own = self._own is not None and self._own.sets(path)
        return Need(what, _FLOAT * numbers, (*self._key, *path) if own else path, kept)

    def _value(self, dotted: str) -> float:
        if dotted in self._factors:
            return self._factors[dotted]
        value = self._settings
        for name in dotted.split("."):
            value = getattr(value, name)
        return value or 0
