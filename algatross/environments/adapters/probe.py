"""Learns what a Python environment's API does not tell, from a short spell of seeded play."""

import zlib
from collections.abc import Iterator, Sequence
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
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.batch import CopiesEnv
from algatross.environments.adapters.copies import (
    Blueprint,
    Copy,
    as_number,
    describe,
    info_entries,
)
from algatross.environments.adapters.factories import Factory
from algatross.environments.adapters.generators import borrowed_generators, seed_generators
from algatross.environments.adapters.worlds import Agent, World

STEPS, EPISODES, REPLAYED_STEPS = 256, 16, 48
# The first episode may run on, since limits and many infos show only at an episode's end.
FIRST_STEPS = DEFAULT_MAX_STEPS
LARGEST_STATE = 2**16
# A batch for scoring teams: enough worlds to hide the networks' time, and little to pad.
MAX_WORLDS, BATCH_BYTES = 32, 2**24
_ENDLESS = 10**9
_LIMIT_NAMES = (
    *("max_cycles", "max_steps", "max_episode_steps", "max_episode_length", "max_timesteps"),
    *("num_timesteps", "episode_limit", "episode_length", "time_limit", "horizon"),
)


@dataclass(frozen=True)
class _Episode:
    steps: int
    ended: bool
    truncated: bool
    opening: list[int]
    """Checksums of the first records, to compare with a replay."""


class _Scout(Copy):
    """A copy that plays at random, and notes the length of the rewards and the numeric infos."""

    def __init__(self, blueprint: Blueprint, world: World | None, reward_size: int | None) -> None:
        super().__init__(blueprint)
        self.world = world
        self.reward_size, self._sure = reward_size or 0, reward_size is not None
        self.numeric: dict[str, bool] = {}
        self.masks_in_info = False

    def play(self, seed: int, limit: int, action_seed: int = 0) -> _Episode:
        generator = np.random.default_rng(action_seed)
        self.reset(seed)
        opening = [zlib.crc32(self.bytes.data)]
        while self.steps < limit and not self.moment.done:
            self.step(self._random_actions(generator))
            if self.steps <= REPLAYED_STEPS:
                opening.append(zlib.crc32(self.bytes.data))
            for agent in self._positions.keys() & self.moment.infos.keys():
                for key, value in info_entries(self.moment.infos[agent]):
                    if value is not None and key != MASK_KEY:
                        is_number = as_number(value) is not None
                        self.numeric[key] = self.numeric.get(key, True) and is_number
        return _Episode(self.steps, self.moment.done, False in self.moment.ended.values(), opening)

    def _allow(self, agent: Agent, a: int, observation: Any, info: Any) -> None:
        super()._allow(agent, a, observation, info)
        codec = self.blueprint.spec.action_codecs[a]
        if codec.mask_size and codec.mask(observation) is None:
            self.masks_in_info |= codec.mask(observation, info) is not None

    def _pay(self, agent: Agent, a: int, reward: Any) -> None:
        is_list = isinstance(reward, list | tuple)
        if not self._sure and (size := len(reward) if is_list else np.size(reward)) > 1:
            self.reward_size, self._sure = size, True
        values = self.checked_reward(agent, reward)
        self._sure |= bool(values.any())
        self.rewards[a] = values.sum()

    def _random_actions(self, generator: np.random.Generator) -> NDArray[np.float32]:
        spec = self.blueprint.spec
        actions = np.zeros((len(spec.agents), spec.action_size), np.float32)
        for a in np.flatnonzero(self.flags[:, 1]):
            codec = spec.action_codecs[a]
            mask = self.mask[a] if self.blueprint.masked else None
            actions[a, : codec.size] = codec.sample(generator, mask)
        return actions


def open_source(factory: Factory, config: EnvConfig, plugins: Sequence[str] = ()) -> EnvSource:
    """Check the environment that `factory` makes, and offer it in any batch size."""
    with borrowed_generators():
        seed_generators(0, 0)
        world = factory.first()
        try:
            blueprint, notes = _survey(factory, world, config)
        finally:
            world.close()

    def make(num_worlds: int, device: torch.device, render: bool = False) -> BatchedEnv:
        return CopiesEnv(
            blueprint, num_worlds, device, render, processes=config.workers, plugins=plugins
        )

    fitting = max(1, min(MAX_WORLDS, BATCH_BYTES // blueprint.record.itemsize))
    return EnvSource(blueprint.spec, make, tuple(notes), fitting, reads_infos=True)


def _survey(factory: Factory, world: World, config: EnvConfig) -> tuple[Blueprint, list[str]]:
    notes: list[str] = []
    blueprint = _with_state(_outline(factory, world), world, notes)
    scout = _Scout(blueprint, world, _declared_reward_size(blueprint, world))
    certain, hints = world.certain_limit(), set(_limit_hints(factory, world))

    # Fewer steps of an environment with large pictures, as opening it must stay quick.
    affordable = 2 if certain else max(4, 2**26 // blueprint.record.itemsize)
    longest = min(affordable, config.max_steps or affordable)
    episodes = [scout.play(0, min(FIRST_STEPS, longest))]
    while len(episodes) < EPISODES:
        left = min(STEPS, affordable) - sum(episode.steps for episode in episodes)
        if left <= 0:
            break
        episodes.append(scout.play(len(episodes), min(left, longest), len(episodes)))
    notes += factory.unread()
    single_use = not certain and _needs_new_copies(scout, episodes[0], notes)

    hints &= set(_limit_hints(factory, world))  # One that changes is no limit.
    turns = 1 if world.simultaneous else len(blueprint.agents)
    own = certain[0] if certain else _confirmed_limit(hints, turns, episodes)
    if own:
        max_steps = min(own, config.max_steps or own)
    else:
        max_steps = config.max_steps or max([DEFAULT_MAX_STEPS, *((h + 1) * turns for h in hints)])
        if not (config.max_steps or hints or any(episode.ended for episode in episodes)):
            notes.append(
                f"{factory.name} shows no time limit, so episodes are truncated after {max_steps} "
                "steps. Set env.max_steps to change that."
            )

    keys = {key for key, is_number in scout.numeric.items() if is_number}
    for position, key in enumerate(config.info_keys):
        key = key.removeprefix("info.")
        if scout.numeric.get(key) is False:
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
    rewards = [f"reward_{i}" for i in range(scout.reward_size)] or ["reward"]
    spec = replace(
        blueprint.spec,
        max_steps=max_steps,
        masks_in_info=scout.masks_in_info,
        fixed_length=bool(certain and certain[1]),
        utilities=(*rewards, *(f"info.{key}" for key in sorted(keys))),
    )
    return replace(
        blueprint, spec=spec, reward_size=scout.reward_size, single_use=single_use
    ), notes


@time_limited
def _outline(factory: Factory, world: World) -> Blueprint:
    """The agents and their spaces."""

    def read() -> tuple[list[Agent], list[tuple[spaces.Space, spaces.Space]]]:
        agents = world.possible_agents()
        if not agents:
            raise ValueError("`possible_agents` is missing or empty")
        return agents, [world.spaces(agent) for agent in agents]

    try:
        try:
            agents, both = read()
        except Exception:  # Some environments know them only once they are reset.
            world.reset(0)
            agents, both = read()
        observation_spaces, action_spaces = zip(*both, strict=True)
        spec = EnvSpec(tuple(map(str, agents)), observation_spaces, action_spaces, _ENDLESS)
        spec = replace(spec, integer_ids=tuple(str(a) for a in agents if isinstance(a, int)))
        _ = spec.index, spec.observation_size, spec.action_size
    except Exception as error:
        cause = str(error).rstrip(".") if isinstance(error, ValueError) else describe(error)
        raise ConfigError(
            f"the agents and spaces of '{factory.name}' cannot be used: {cause}.", ("env", "name")
        ) from error
    return Blueprint(
        factory.name,
        factory,
        tuple(agents),
        spec,
        masked=spec.mask_size > 0 and not world.plain,
        simultaneous=world.simultaneous,
        plain=world.plain,
    )


def _with_state(blueprint: Blueprint, world: World, notes: list[str]) -> Blueprint:
    _Scout(blueprint, world, None).reset(0)
    try:
        state = world.state()
        if state is None:
            return blueprint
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
        cause = error if isinstance(error, ValueError) else describe(error)
        notes.append(f"The state() of {blueprint.name} is not used: {cause}.")
        return blueprint
    spec = replace(blueprint.spec, state_size=codec.size)
    return replace(blueprint, spec=spec, state_codec=codec)


def _declared_reward_size(blueprint: Blueprint, world: World) -> int | None:
    for holder in (world.env, getattr(world.env, "unwrapped", None)):
        try:
            shapes = {holder.reward_space(agent).shape for agent in blueprint.agents}  # type: ignore[union-attr]
        except (AttributeError, NotImplementedError, TypeError, KeyError):
            continue
        if len(shapes) > 1:
            raise ConfigError(
                f"the agents of '{blueprint.name}' have rewards of the shapes {sorted(shapes)}. "
                "Give them all the same length, with zeros for what an agent cannot earn.",
                ("env", "name"),
            )
        (shape,) = shapes
        return int(np.prod(shape)) if shape else 0
    return None


def _limit_hints(factory: Factory, world: World) -> Iterator[int]:
    """The values of attributes and parameters that are named like a time limit."""
    inner = getattr(world.env, "unwrapped", world.env)
    holders = (world.env, inner, getattr(inner, "env", None), getattr(inner, "spec", None))
    for name in _LIMIT_NAMES:
        values = [getattr(each, n, None) for each in holders for n in (name, f"_{name}")]
        for value in (*values, factory.params.get(name)):
            number = None if isinstance(value, bool) else as_number(value)
            if number is not None and 1 <= number < _ENDLESS:
                yield int(np.ceil(number))


def _confirmed_limit(hints: set[int], turns: int, episodes: Sequence[_Episode]) -> int | None:
    """The limit that a hint gave and play bore out. A name alone may mean something else."""
    longest = max(episode.steps for episode in episodes)
    if longest not in {
        (hint + extra) * n for hint in hints for extra in (0, 1) for n in (1, turns)
    }:
        return None
    ended = [episode for episode in episodes if episode.ended]
    full = [episode for episode in ended if episode.steps == longest]
    always = len(full) == len(ended) > 1
    return longest if always or any(episode.truncated for episode in full) else None


def _needs_new_copies(scout: _Scout, first: _Episode, notes: list[str]) -> bool:
    """Replay the first episode, and see whether it depends on more than its seed."""
    steps, name = len(first.opening) - 1, scout.blueprint.name
    if scout.play(0, steps).opening == first.opening:
        return False
    fresh = _Scout(replace(scout.blueprint, single_use=True), None, scout.reward_size)
    try:
        same, again, other = (fresh.play(seed, steps).opening for seed in (0, 0, 1))
        # An environment that is seeded only when it is made would repeat one episode for ever.
        cured = same == again != other
    finally:
        fresh.close()
    notes.append(
        f"{name} carries something over from one episode to the next, so it is made anew for "
        "each. Have reset() set all of its state, and that cost is saved."
        if cured
        else f"{name} plays differently from the same seed, so runs on it cannot be repeated "
        "exactly. Have reset(seed=...) set all of its state and seed all of its generators."
    )
    return cured
