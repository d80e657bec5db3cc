"""Estimates a config's memory from its settings, before any of it is allocated.

It counts only the large arrays, so it errs low: what it refuses could not have run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key
from algatross.core.spec import EnvSpec

GIB = 2**30
_FLOAT = 4
# A genome is held by its unit, the snapshot and the checkpoint's bytes. Replay has one more copy.
_COPIES = 3
_PICTURE_FEATURES, _STRETCH = 256, 32
_TYPICAL_LENGTH, _TYPICAL_EPISODES = 1000, 64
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
    """The memory that one part of a run takes."""

    what: str
    size: float
    """The size in bytes."""
    key: Key
    """The setting that has most to do with it."""
    kept: bool
    """Whether it lasts the whole run, on the driver too. The rest take turns on a worker."""
    on_device: float = 1
    """The share of it that is on the GPU, if the run has one."""
    cure: str = "Lower this setting."


def estimate_peak(needs: Sequence[Need]) -> float:
    """Return the most bytes that are in use at once."""
    passing = max((need.size for need in needs if not need.kept), default=0)
    return sum(need.size for need in needs if need.kept) + passing


def split_by_device(needs: Sequence[Need]) -> tuple[list[Need], list[Need]]:
    """Return what a run with a GPU keeps in the machine's memory, and what in the GPU's."""
    on_gpu = [replace(need, size=need.size * need.on_device) for need in needs]
    return [need for need in needs if need.kept], on_gpu


def check_fits(needs: Sequence[Need], limit: float, holder: str) -> None:
    """Raise ConfigError if the needs exceed the `limit` of bytes that `holder` has."""
    if estimate_peak(needs) > limit:
        worst = max(needs, key=lambda need: need.size)
        raise ConfigError(
            f"the run needs at least {estimate_peak(needs) / GIB:,.1f} GiB of memory, "
            "most of it for "
            f"{worst.what}, and {holder} has {limit / GIB:,.1f}. {worst.cure}",
            worst.key,
        )


class UnitMemory:
    """Estimates the memory of each thing that one island, mainland or learner does."""

    def __init__(self, config: Config, spec: EnvSpec, key: Key, own: Overrides | None) -> None:
        """`own` is the unit's block of the config, which lies at `key`."""
        self._config, self._spec, self._key, self._own = config, spec, key, own
        blocks = (IslandSettings, MainlandSettings, NetworkSettings)
        shared = next(block for block in blocks if isinstance(own or config, block)).model_fields
        self.settings: Any = inherit(own, config, shared) if own else config
        """The unit's settings, with those that it inherits filled in."""
        policy, self._agents = self.settings.policy, len(spec.agents)
        pictures = any(codec.images for codec in spec.observation_codecs)
        inputs = _PICTURE_FEATURES if pictures else spec.observation_size
        hidden = policy.hidden if registry.is_built_in("network", policy.actor.name) else ()
        self.actor_weights = sum(a * b for a, b in pairwise([inputs, *hidden, spec.action_size]))
        self._factors = {"policy.hidden": sum(hidden)}
        self._observation = spec.observation_size / (_FLOAT if spec.observes_bytes else 1)
        """The memory that a stored observation takes, as a number of floats."""

    def estimate_training(
        self, population: int = 1, *keys: str, packs: bool = True
    ) -> Iterator[Need]:
        """Yield the needs of training a population, whose size the settings `keys` decide.

        `packs` says whether its rollouts may keep pictures as bytes.
        """
        learner, spec = self.settings.learner, self._spec
        self._factors |= dict.fromkeys(keys, population)
        # There are the weights, their gradients and Adam's two moments.
        yield self._need(
            "networks", 4 * population * self.actor_weights, True, "policy.hidden", *keys
        )
        steps = population * learner.num_envs * learner.rollout_steps * self._agents
        seen = self._observation if packs else spec.observation_size
        sizes = ("learner.num_envs", "learner.rollout_steps", *keys)
        yield self._need("a rollout", steps * (2 * seen + spec.action_size + 4), False, *sizes)

    def estimate_agent_critics(self) -> Need:
        """Return the need of a centralised critic that values each agent from the global state."""
        learner, spec = self.settings.learner, self._spec
        state = spec.state_size or self._agents * self._observation
        numbers = learner.num_envs * learner.rollout_steps * self._agents * state
        need = self._need(
            "a copy of the global state for each agent", numbers, False, "learner.num_envs"
        )
        return replace(need, key=(*need.key[:-1], "critic_values"), cure="Set this to team.")

    def estimate_replay(self, in_sequences: bool) -> Iterator[Need]:
        """Yield the needs of an off-policy learner's replay buffer and of one batch from it.

        A buffer that keeps its steps `in_sequences` stores each observation once, and not twice.
        """
        learner, spec = self.settings.learner, self._spec
        step = self._agents * (2 * self._observation + spec.action_size + 6)
        step += 2 * spec.state_size
        stored = (_COPIES + 1) * (learner.buffer_size or 0) * step * (0.5 if in_sequences else 1)
        yield replace(
            self._need("replay", stored, True, "learner.buffer_size"), on_device=1 / (_COPIES + 1)
        )
        batch = learner.batch_size * (step + 2 * self._factors["policy.hidden"])
        yield self._need("a batch", batch, False, "learner.batch_size", "policy.hidden")

    def estimate_scoring(self, key: str, episodes: int) -> Need:
        """Return the need of playing the number of episodes that the setting `key` gives."""
        spec, self._factors[key] = self._spec, episodes
        stretch = min(spec.max_steps, _STRETCH if spec.fixed_length else _STRETCH // 4)
        length = spec.max_steps if spec.fixed_length else stretch
        each = stretch * self._observation + length * (spec.action_size + 2)
        need = self._need("episodes", 2 * episodes * self._agents * each, False, key)
        if length / _TYPICAL_LENGTH <= episodes / _TYPICAL_EPISODES:
            return need
        return replace(need, what=f"episodes of {length:,} steps", key=self._locate_length())

    def _locate_length(self) -> Key:
        """Return the setting that makes the episodes as long as they are."""
        unit = self._key if getattr(self._own, "env", None) else ()
        env, steps = self._config.get_env(unit), self._spec.max_steps
        paths = [("params", name) for name, value in env.params.items() if value == steps]
        return *unit, "env", *(paths[0] if paths else ("max_steps",))

    def estimate_genomes(self, what: str, count: int, key: str) -> Need:
        """Return the need of keeping the number of genomes that the setting `key` gives."""
        numbers = _COPIES * count * self.actor_weights
        return replace(self._need(what, numbers, True, key, "policy.hidden"), on_device=0)

    def _need(self, what: str, numbers: float, kept: bool, *keys: str) -> Need:
        """Make a need that blames the setting which is furthest above its usual size."""
        path = tuple(max(keys, key=lambda key: self._value(key) / _TYPICAL.get(key, 16)).split("."))
        own = self._own is not None and self._own.sets(path)
        return Need(what, _FLOAT * numbers, (*self._key, *path) if own else path, kept)

    def _value(self, dotted: str) -> float:
        if dotted in self._factors:
            return self._factors[dotted]
        value = self.settings
        for name in dotted.split("."):
            value = getattr(value, name)
        return value or 0
