"""Plays a Python environment briefly from fixed seeds, to learn what its API does not tell.

That is the length of its reward, its numeric infos, its time limit, and whether an episode depends
on its seed alone. The docs and the messages call this the trial.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from algatross.config.environment import DEFAULT_MAX_STEPS, EnvConfig
from algatross.core.errors import ConfigError
from algatross.core.protocol import BatchedEnv, EnvSource
from algatross.core.spaces import MASK_KEY, ObservationCodec
from algatross.core.spec import EnvSpec
from algatross.distributed.retries import retry_raised
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.batch import PythonBatchedEnv
from algatross.environments.adapters.copies import (
    EnvCopy,
    EnvDefinition,
    as_number,
    describe_error,
    flatten_info,
)
from algatross.environments.adapters.factories import EnvFactory
from algatross.environments.adapters.generators import borrowed_generators, seed_generators
from algatross.environments.adapters.kept_statistics import (
    describe_changing_rewards,
    describe_statistics,
)
from algatross.environments.adapters.world_placement import WorldPlacement
from algatross.environments.adapters.worlds import Agent, World, list_layers

STEPS, EPISODES, REPLAYED_STEPS = 256, 16, 48
# The first episode may run on, since limits and many infos show only at an episode's end.
FIRST_STEPS = DEFAULT_MAX_STEPS
LARGEST_STATE = 2**16
# A batch that scores teams has enough worlds to hide the networks' time, and few to make.
MAX_WORLDS, BATCH_BYTES = 32, 2**24
_NO_LIMIT = 10**9
_LIMIT_NAMES = (
    *("max_cycles", "max_steps", "max_episode_steps", "max_episode_length", "max_timesteps"),
    *("num_timesteps", "episode_limit", "episode_length", "time_limit", "horizon"),
)


@dataclass(frozen=True)
class _Episode:
    steps: int
    ended: bool
    truncated: bool
    checksums: list[int]
    """These checksums of the first records are compared with those of a replay."""
    views: list[int]
    """These are the checksums of the observations alone."""


class _ProbeCopy(EnvCopy):
    """Plays at random, and notes the length of the rewards and which infos are numeric."""

    takes_shortcuts = False

    def __init__(
        self, definition: EnvDefinition, world: World | None, reward_size: int | None
    ) -> None:
        super().__init__(definition)
        self.world = world
        self.reward_size, self._is_declared = reward_size or 0, reward_size is not None
        self.has_paid = False
        """Whether any reward has been other than 0, which settles the rewards' length."""
        self.numeric: dict[str, bool] = {}
        self.masks_in_info = False

    def play(self, seed: int, limit: int, action_seed: int = 0) -> _Episode:
        """Play the episode of `seed` with random actions, for at most `limit` steps."""
        generator = np.random.default_rng(action_seed)
        self.reset(seed)
        checksums, views = [zlib.crc32(self.bytes.data)], [zlib.crc32(self.features.data)]
        while self.steps < limit and not self.last.done:
            self.step(self._sample_actions(generator))
            if self.steps <= REPLAYED_STEPS:
                checksums.append(zlib.crc32(self.bytes.data))
                views.append(zlib.crc32(self.features.data))
            for agent in self._positions.keys() & self.last.infos.keys():
                for key, value in flatten_info(self.last.infos[agent]):
                    if value is not None and key != MASK_KEY:
                        is_number = as_number(value) is not None
                        self.numeric[key] = self.numeric.get(key, True) and is_number
        is_truncated = False in self.last.ended.values()
        return _Episode(self.steps, self.last.done, is_truncated, checksums, views)

    def _write_mask(self, agent: Agent, a: int, observation: Any, info: Any) -> None:
        super()._write_mask(agent, a, observation, info)
        codec = self.definition.spec.action_codecs[a]
        if codec.mask_size and codec.mask(observation) is None:
            self.masks_in_info |= codec.mask(observation, info) is not None

    def _write_reward(self, agent: Agent, a: int, reward: Any) -> None:
        if not self.has_paid:
            size = len(reward) if isinstance(reward, list | tuple) else np.size(reward)
            if size > 1 and not (self._is_declared or self.reward_size):
                self.reward_size = size
            elif isinstance(reward, float | int | np.number) and reward != 0:
                # A wrapper that weighs the objectives leaves `reward_space` as it was.
                self.reward_size = 0
        values = self.check_reward(agent, reward)
        self.has_paid |= bool(values.any())
        self.rewards[a] = values.sum()

    def _sample_actions(self, generator: np.random.Generator) -> NDArray[np.float32]:
        spec = self.definition.spec
        actions = np.zeros((len(spec.agents), spec.action_size), np.float32)
        for a in np.flatnonzero(self.flags[:, 1]):
            codec = spec.action_codecs[a]
            mask = self.mask[a] if self.definition.masked else None
            actions[a, : codec.size] = codec.sample(generator, mask)
        return actions


def open_source(
    factory: EnvFactory,
    config: EnvConfig,
    plugins: Sequence[str] = (),
    needs_state: bool = True,
    retries: int = 0,
) -> EnvSource:
    """Check the environment that `factory` makes, and offer it in any batch size."""

    def play_trial() -> tuple[EnvDefinition, list[str]]:
        with borrowed_generators():
            seed_generators(0, 0)
            with closing(factory.make_first(config.wrappers)) as world:
                return _probe(factory, world, config)

    definition, notes = retry_raised(play_trial, retries, "the trial")
    if not needs_state:
        spec = replace(definition.spec, state_size=0)
        definition = replace(definition, spec=spec, state_codec=None)
    placement = WorldPlacement(definition, config.workers, plugins)

    def make(num_worlds: int, device: torch.device, render: bool = False) -> BatchedEnv:
        return PythonBatchedEnv(placement, num_worlds, device, render, retries)

    fitting = max(1, min(MAX_WORLDS, BATCH_BYTES // definition.record.itemsize))
    shareable = config.workers == "auto"
    return EnvSource(definition.spec, make, tuple(notes), fitting, True, shareable, on_device=False)


def _probe(factory: EnvFactory, world: World, config: EnvConfig) -> tuple[EnvDefinition, list[str]]:
    """Play the trial. Return the environment's full description, and notes for the user."""
    notes: list[str] = []
    definition = _add_state(_read_spaces(factory, world), world, notes)
    probe = _ProbeCopy(definition, world, _declared_reward_size(definition, world))
    known, hints = world.known_time_limit(), set(_find_limit_hints(factory, world))

    # An environment with large pictures plays fewer steps, since opening it must stay quick.
    affordable = 2 if known else max(4, 2**26 // definition.record.itemsize)
    longest = min(affordable, config.max_steps or affordable)
    episodes = [probe.play(0, min(FIRST_STEPS, longest))]
    while len(episodes) < EPISODES:
        left = min(STEPS, affordable) - sum(episode.steps for episode in episodes)
        if left <= 0:
            break
        episodes.append(probe.play(len(episodes), min(left, longest), len(episodes)))
    notes += factory.check_unread_params()
    notes += [f"Warning: {factory.name} {doubt}" for doubt in sorted(world.doubts)]
    first = episodes[0]
    again = first if known else probe.play(0, len(first.checksums) - 1)
    keeps_statistics = describe_statistics(factory.name, world)
    reusable = again.checksums == first.checksums and not keeps_statistics
    repeatable = reusable or _new_copies_play_alike(probe, first, notes)
    if keeps_statistics and repeatable:
        notes[-1:] = keeps_statistics
    elif keeps_statistics:
        notes += keeps_statistics
    elif repeatable and not reusable and again.views == first.views:
        notes[-1] = describe_changing_rewards(factory.name, "something in it")

    hints &= set(_find_limit_hints(factory, world))  # A value that changed is no limit.
    turns = 1 if world.simultaneous else len(definition.agents)
    limit = known[0] if known else world.declared_time_limit()
    limit = limit or _confirm_limit(hints, turns, episodes)
    if limit:
        max_steps = min(limit, config.max_steps or limit)
    else:
        max_steps = config.max_steps or max([DEFAULT_MAX_STEPS, *((h + 1) * turns for h in hints)])
        if not (config.max_steps or hints or any(episode.ended for episode in episodes)):
            notes.append(
                f"{factory.name} shows no time limit, so episodes are truncated after {max_steps} "
                "steps. Set env.max_steps to change that."
            )

    keys = {key for key, is_number in probe.numeric.items() if is_number}
    for position, key in enumerate(config.info_keys):
        key = key.removeprefix("info.")
        if probe.numeric.get(key) is False:
            raise ConfigError(
                f"the info '{key}' is not a single number, so it cannot be a utility.",
                ("env", "info_keys", position),
            )
        if key not in keys:
            near = get_close_matches(key, sorted(keys), n=1, cutoff=0.8)
            notes.append(
                f"The info '{key}' did not appear in a short trial. It is 0 until it does."
                + (f" Did you mean '{near[0]}'?" if near else "")
            )
        keys.add(key)
    rewards = [f"reward_{i}" for i in range(probe.reward_size)] or ["reward"]
    spec = replace(
        definition.spec,
        max_steps=max_steps,
        masks_in_info=probe.masks_in_info,
        fixed_length=bool(known and known[1]),
        utilities=(*rewards, *(f"info.{key}" for key in sorted(keys))),
    )
    definition = replace(definition, single_use=repeatable and not reusable, repeatable=repeatable)
    return replace(definition, spec=spec, reward_size=probe.reward_size), notes


@time_limited
def _read_spaces(factory: EnvFactory, world: World) -> EnvDefinition:
    """Start a description of the environment from its agents and their spaces."""

    def read() -> tuple[list[Agent], list[tuple[spaces.Space, spaces.Space]]]:
        agents = world.possible_agents()
        if not agents:
            raise ValueError("`possible_agents` is missing or empty")
        return agents, [world.spaces(agent) for agent in agents]

    try:
        try:
            agents, space_pairs = read()
        except Exception:  # Some environments know them only once they are reset.
            world.reset(0)
            agents, space_pairs = read()
        observation_spaces, action_spaces = zip(*space_pairs, strict=True)
        spec = EnvSpec(tuple(map(str, agents)), observation_spaces, action_spaces, _NO_LIMIT)
        spec = replace(spec, integer_ids=tuple(str(a) for a in agents if isinstance(a, int)))
        _ = spec.index, spec.observation_size, spec.action_size
    except Exception as error:
        cause = str(error).rstrip(".") if isinstance(error, ValueError) else describe_error(error)
        raise ConfigError(
            f"the agents and spaces of '{factory.name}' cannot be used: {cause}.", ("env", "name")
        ) from error
    return EnvDefinition(
        factory.name,
        factory,
        tuple(agents),
        spec,
        masked=spec.mask_size > 0 and not world.fast_path,
        simultaneous=world.simultaneous,
        fast_path=world.fast_path,
    )


def _add_state(definition: EnvDefinition, world: World, notes: list[str]) -> EnvDefinition:
    """Add the global state to the description, or add a note on why it cannot be used."""
    _ProbeCopy(definition, world, None).reset(0)
    try:
        state = world.state()
        if state is None:
            return definition
        space = getattr(world.env, "state_space", None)
        # A plain array is taken as it is, because a declared Box is often out of date.
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            array = np.asarray(state)
            if array.dtype == np.uint8:
                space = spaces.Box(0, 255, array.shape, np.uint8)
            else:
                space = spaces.Box(-np.inf, np.inf, array.shape)
        codec = ObservationCodec(space)
        if codec.size > LARGEST_STATE:
            raise ValueError(f"it has {codec.size} values, and the limit is {LARGEST_STATE}")
        codec.encode(state)
    except Exception as error:
        cause = error if isinstance(error, ValueError) else describe_error(error)
        notes.append(f"The state() of {definition.name} is not used: {cause}.")
        return definition
    spec = replace(definition.spec, state_size=codec.size)
    return replace(definition, spec=spec, state_codec=codec)


def _declared_reward_size(definition: EnvDefinition, world: World) -> int | None:
    """Return the length that `reward_space` declares: 0 for a number, or None without one."""
    if any(type(layer).__name__ == "LinearizeReward" for layer in list_layers(world.env)):
        return 0
    for holder in (world.env, getattr(world.env, "unwrapped", None)):
        try:
            shapes = {holder.reward_space(agent).shape for agent in definition.agents}  # type: ignore[union-attr]
        except (AttributeError, NotImplementedError, TypeError, KeyError):
            continue
        if len(shapes) > 1:
            raise ConfigError(
                f"the agents of '{definition.name}' have rewards of the shapes {sorted(shapes)}. "
                "Give them all the same length, with zeros for what an agent cannot earn.",
                ("env", "name"),
            )
        (shape,) = shapes
        return int(np.prod(shape)) if shape else 0
    return None


def _find_limit_hints(factory: EnvFactory, world: World) -> Iterator[int]:
    """Yield the values of attributes and parameters that are named like a time limit."""
    inner = getattr(world.env, "unwrapped", world.env)
    holders = (world.env, inner, getattr(inner, "env", None), getattr(inner, "spec", None))
    for name in _LIMIT_NAMES:
        values = [getattr(holder, n, None) for holder in holders for n in (name, f"_{name}")]
        for value in (*values, factory.params.get(name)):
            number = None if isinstance(value, bool) else as_number(value)
            if number is not None and 1 <= number < _NO_LIMIT:
                yield int(np.ceil(number))


def _confirm_limit(hints: set[int], turns: int, episodes: Sequence[_Episode]) -> int | None:
    """Return the time limit if play confirmed a hint, whose name alone may mean something else."""
    longest = max(episode.steps for episode in episodes)
    if longest not in {
        (hint + extra) * n for hint in hints for extra in (0, 1) for n in (1, turns)
    }:
        return None
    ended = [episode for episode in episodes if episode.ended]
    full = [episode for episode in ended if episode.steps == longest]
    always = len(full) == len(ended) > 1
    return longest if always or any(episode.truncated for episode in full) else None


def _new_copies_play_alike(probe: _ProbeCopy, first: _Episode, notes: list[str]) -> bool:
    """See whether a new copy for each episode makes it depend on its seed alone, and say so."""
    steps, name = len(first.checksums) - 1, probe.definition.name
    fresh = _ProbeCopy(replace(probe.definition, single_use=True), None, probe.reward_size)
    try:
        same, again, other = (fresh.play(seed, steps).checksums for seed in (0, 0, 1))
        # An environment that is seeded only when it is made would repeat one episode for ever.
        repeatable = same == again != other
    finally:
        fresh.close()
    notes.append(
        f"{name} carries something over from one episode to the next, so it is made anew for "
        "each. Have reset() set all of its state, and that cost is saved."
        if repeatable
        else f"{name} plays differently from the same seed, so runs on it cannot be repeated "
        "exactly. Have reset(seed=...) set all of its state and seed all of its generators."
    )
    return repeatable
