"""Copies of a Python environment that write checked numbers, one record for each world.

Worker processes run this module, so it does without torch.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from algatross.core.errors import EnvError
from algatross.core.spaces import ObservationCodec
from algatross.core.spec import EnvSpec
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.generators import (
    borrowed_generators,
    seed_generators,
    short_seed,
)
from algatross.environments.adapters.worlds import Agent, Moment, ProtocolError, World

_NUMBERS = (float, int, np.floating, np.integer)


@dataclass(frozen=True)
class Blueprint:
    """All that a process needs to make and read copies of an environment."""

    name: str
    build: Callable[[bool], World]
    """Takes whether the copy will be rendered."""
    agents: tuple[Agent, ...]
    spec: EnvSpec
    reward_size: int = 0
    """The length of a vector reward, or 0 for a number."""
    state_codec: ObservationCodec | None = None
    masked: bool = True
    simultaneous: bool = False
    """Every live agent acts in every step."""
    plain: bool = False
    """Every agent stays from the first step to the last, and no step uses a global generator."""
    single_use: bool = False
    """A copy remembers its earlier episodes, so each episode needs a new one."""

    @cached_property
    def record(self) -> np.dtype[np.void]:
        """One world's outputs. The floats come first, so that one pass can check them all."""
        spec, n = self.spec, len(self.agents)
        fields = [
            ("features", np.float32, (n, spec.observation_size)),
            ("state", np.float32, (spec.state_size,)),
            ("rewards", np.float32, (n, max(1, self.reward_size))),
            ("mask", np.bool_, (n, spec.mask_size * self.masked)),
            ("flags", np.bool_, (n, 4)),  # alive, acting, terminated, truncated
            ("done", np.bool_, (1,)),
        ]
        return np.dtype(fields, align=True)


def describe(error: BaseException) -> str:
    """An exception and the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    return f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)


def info_entries(info: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An info's entries. The keys of nested dicts are joined with dots."""
    if isinstance(info, Mapping):
        for key, value in info.items():
            if isinstance(value, Mapping):
                yield from info_entries(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value


def as_number(value: Any) -> float | None:
    """`value` as a float, if it is a single number or flag."""
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    return float(value) if isinstance(value, int | float) else None


class Copy:
    """One world, which keeps its record in `out`. Call it inside `borrowed_generators`."""

    def __init__(
        self, blueprint: Blueprint, render: bool = False, out: NDArray[np.uint8] | None = None
    ) -> None:
        self.blueprint = blueprint
        self.reward_size = blueprint.reward_size
        self.world: World | None = None
        self._render = render
        self._positions = {agent: a for a, agent in enumerate(blueprint.agents)}
        self.bytes = np.zeros(blueprint.record.itemsize, np.uint8) if out is None else out
        record = self.bytes.view(blueprint.record)
        self.features, self.state, self.rewards, self.mask, self.flags, self.done = (
            record[name][0] for name in blueprint.record.names or ()
        )
        floats = self.features.nbytes + self.state.nbytes + self.rewards.nbytes
        self._floats = self.bytes[:floats].view(np.float32)
        self._rows = list(self.features)
        self.moment = Moment({}, {}, (), ())
        self.seed = self.steps = 0

    @time_limited
    def reset(self, seed: int) -> None:
        self.seed, self.steps = seed, 0
        if self.blueprint.single_use:
            self.close()
        call = "making it"
        try:
            if self.world is None:
                seed_generators(0, 0)  # Whatever a constructor draws, all copies are alike.
                self.world = self.blueprint.build(self._render)
            call = "reset()"
            seed_generators(seed, 0)
            moment = self.world.reset(short_seed(seed))
        except ProtocolError as error:
            raise self.error(f"{error}.") from None
        except Exception as error:
            raise self.error(f"{call} raised {describe(error)}.") from error
        if moment.done or (self.world.simultaneous and not moment.live):
            raise self.error("it has no agents. List those that start the episode in `agents`.")
        self.bytes[:] = 0
        self.mask[:] = True
        self._write(self.world, moment)

    @time_limited
    def step(self, actions: NDArray[np.float32]) -> None:
        """Apply (A, D) actions."""
        assert self.world is not None
        spec, positions = self.blueprint.spec, self._positions
        self.steps += 1
        chosen = {}
        for agent in self.moment.acting:
            a = positions[agent]
            chosen[agent] = spec.action_codecs[a].decode(actions[a])
        if not self.blueprint.plain:
            seed_generators(self.seed, self.steps)
        try:
            moment = self.world.step(chosen)
            if self.steps >= spec.max_steps and not moment.done:
                moment = self.world.cut(moment)
        except ProtocolError as error:
            raise self.error(f"{error}.") from None
        except Exception as error:
            who = ", ".join(f"'{agent}'" for agent in list(self.moment.acting)[:5]) or "nobody"
            more = " and others" if len(self.moment.acting) > 5 else ""
            raise self.error(
                f"step() raised {describe(error)}, given the actions of {who}{more}."
            ) from error
        self._write(self.world, moment)

    def info(self, key: str, out: NDArray[np.float32]) -> None:
        """Write the (A,) values of an info entry in the last step."""
        for agent, info in self.moment.infos.items():
            if not info or agent not in self._positions:
                continue
            value = info[key] if key in info else dict(info_entries(info)).get(key)
            if value is not None:
                number = as_number(value)
                if number is None or not abs(number) < 3.4e38:
                    raise self.error(
                        f"the info '{key}' of '{agent}' is {value!r}, not a finite number."
                    )
                out[self._positions[agent]] = number

    def picture(self) -> NDArray[np.uint8] | None:
        if self.world is None:
            return None
        try:
            picture = self.world.env.render()
        except NotImplementedError:
            return None
        except Exception as error:
            raise self.error(f"render() raised {describe(error)}.") from error
        if not isinstance(picture, np.ndarray) or picture.ndim != 3 or picture.shape[2] < 3:
            return None
        return np.array(picture[..., :3], np.uint8, order="C")

    def close(self) -> None:
        world, self.world = self.world, None
        if world is not None:
            world.close()

    def error(self, problem: str) -> EnvError:
        when = f"step {self.steps}" if self.steps else "reset (step 0)"
        return EnvError(
            f"{self.blueprint.name}, at {when} of the episode with seed {short_seed(self.seed)}: "
            f"{problem}"
        )

    def _position(self, agent: Agent, field: str) -> int:
        if agent not in self._positions:
            raise self.error(f"its {field} name {agent!r}, which is not in `possible_agents`.")
        return self._positions[agent]

    def _write(self, world: World, moment: Moment) -> None:
        blueprint, self.moment = self.blueprint, moment
        if moment.done or not (self.steps and blueprint.plain):
            self._write_flags(moment)
        for agent in moment.acting:
            a, observation = self._positions[agent], moment.observations.get(agent)
            if observation is None:
                raise self.error(f"the observation of '{agent}' is missing, though it acts next.")
            self._observe(agent, a, observation)
            if blueprint.masked:
                self._allow(agent, a, observation, moment.infos.get(agent))
        if len(moment.rewards) < len(blueprint.agents):
            self.rewards[:] = 0
        for agent, reward in moment.rewards.items():
            self._pay(agent, self._position(agent, "rewards"), reward)
        if blueprint.state_codec is not None:
            self._write_state(world, blueprint.state_codec, moment.done)
        if b"\0" in np.isfinite(self._floats).tobytes():  # Several times quicker than all().
            raise self._not_finite()

    def _write_flags(self, moment: Moment) -> None:
        flags = self.flags
        flags[:] = False
        self.done[0] = moment.done
        for agent in moment.live:
            flags[self._position(agent, "agents"), 0] = True
        for agent in moment.acting:
            flags[self._position(agent, "agents"), 1] = True
        for agent, terminated in moment.ended.items():
            a = self._position(agent, "agents")
            flags[a, 2 if terminated else 3] = True
            self.mask[a] = True
            if moment.observations.get(agent) is not None:
                self._observe(agent, a, moment.observations[agent])

    def _observe(self, agent: Agent, a: int, observation: Any) -> None:
        try:
            self.blueprint.spec.observation_codecs[a].encode(observation, self._rows[a])
        except ValueError as error:
            raise self.error(f"the observation of '{agent}' does not fit: {error}.") from None

    def _allow(self, agent: Agent, a: int, observation: Any, info: Any) -> None:
        codec = self.blueprint.spec.action_codecs[a]
        try:
            mask = codec.mask(observation, info) if codec.mask_size else None
        except ValueError as error:
            raise self.error(f"the mask of '{agent}' does not fit: {error}.") from None
        if mask is not None and not codec.leaves_a_choice(mask):
            raise self.error(
                f"the action_mask of '{agent}' is empty, though it acts next. Always allow one "
                "action, such as a pass."
            )
        self.mask[a, : codec.mask_size] = True if mask is None else mask

    def _pay(self, agent: Agent, a: int, reward: Any) -> None:
        if not self.reward_size and isinstance(reward, _NUMBERS):
            self.rewards[a, 0] = reward
        else:
            self.rewards[a] = self.checked_reward(agent, reward)

    def checked_reward(self, agent: Agent, reward: Any) -> NDArray[Any]:
        try:
            values = np.asarray(reward)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise self.error(f"the reward of '{agent}' is {reward!r}, which is not numeric.")
        # PettingZoo clears a reward to the number 0, whatever its length.
        if values.size != max(1, self.reward_size) and (values.ndim or values != 0):
            wanted = f"{self.reward_size} entries" if self.reward_size else "one number"
            raise self.error(
                f"the reward of '{agent}' has shape {values.shape}, but should be {wanted}. Keep "
                "its length the same for every agent and step, as `reward_space` declares it."
            )
        return values.reshape(-1)

    def _write_state(self, world: World, codec: ObservationCodec, done: bool) -> None:
        try:
            codec.encode(world.state(), self.state)
        except Exception as error:
            # Many environments build it from `agents`, now empty. The last one then stands.
            if not done:
                cause = error if isinstance(error, ValueError) else describe(error)
                raise self.error(f"the state cannot be used: {cause}.") from error

    def _not_finite(self) -> EnvError:
        for field, values in (("observation", self.features), ("reward", self.rewards)):
            for a, entry in np.argwhere(~np.isfinite(values)):
                value = "NaN" if np.isnan(values[a, entry]) else "an infinite value"
                agent = self.blueprint.agents[a]
                return self.error(f"the {field} of '{agent}' has {value} at entry {entry}.")
        return self.error("the state has NaN or an infinite value.")


class Copies:
    """The worlds of one batch that one process holds. Each is made when it is first reset.

    Row b of `bytes` is world b's record, and row b of `infos` the last info that was asked of it.
    """

    def __init__(self, blueprint: Blueprint, num_worlds: int, render: bool) -> None:
        self._blueprint, self._render = blueprint, render
        self._copies: dict[int, Copy] = {}
        self.bytes = np.zeros((num_worlds, blueprint.record.itemsize), np.uint8)
        self.infos = np.zeros((num_worlds, len(blueprint.agents)), np.float32)
        siblings = self._siblings()
        self._spares: list[World] = siblings[0]._spares if siblings else []
        """Worlds of closed batches, which the open ones share. Making one may be dear."""
        _open_batches.add(self)

    def reset(self, worlds: Sequence[int], seeds: NDArray[np.int64]) -> None:
        with borrowed_generators():
            for world, seed in zip(worlds, seeds.tolist(), strict=True):
                if world not in self._copies:
                    self._copies[world] = Copy(self._blueprint, self._render, self.bytes[world])
                    self._copies[world].world = self._spares.pop() if self._spares else None
                self._copies[world].reset(seed)

    def step(self, worlds: Sequence[int], actions: NDArray[np.float32]) -> None:
        with nullcontext() if self._blueprint.plain else borrowed_generators():
            for row, world in enumerate(worlds):
                self._copies[world].step(actions[row])

    def info(self, worlds: Sequence[int], keys: NDArray[np.str_]) -> None:
        self.infos[:] = 0
        for world, key in zip(worlds, keys.tolist(), strict=True):
            self._copies[world].info(key, self.infos[world])

    def output(self, method: str) -> NDArray[Any]:
        """The array that `reset`, `step` or `info` fills."""
        return self.infos if method == "info" else self.bytes

    def picture(self, world: int) -> NDArray[np.uint8] | None:
        with borrowed_generators():
            return self._copies[world].picture() if world in self._copies else None

    def close(self, worlds: Sequence[int] | None = None) -> None:
        if worlds is None:
            _open_batches.discard(self)
            self._spares += [each.world for each in self._copies.values() if each.world is not None]
            self._copies.clear()
            while self._spares and not self._siblings():
                self._spares.pop().close()
        for world in worlds or ():
            if world in self._copies:
                self._copies.pop(world).close()

    def _siblings(self) -> list["Copies"]:
        return [
            each
            for each in _open_batches
            if each._blueprint is self._blueprint and each._render == self._render
        ]


_open_batches: WeakSet[Copies] = WeakSet()
