"""Steps a copy of a Python environment, checks its outputs, and writes them into an array.

Each world has one record, a fixed block of bytes that can be sent between processes as it is.
Helper processes run this module, so it does not import torch.
"""

import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from algatross.core.errors import EnvError, EnvRaised
from algatross.core.spaces import MASK_KEY, ObservationCodec
from algatross.core.spec import EnvSpec
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.generators import seed_generators, shorten_seed
from algatross.environments.adapters.worlds import Agent, ProtocolError, StepResult, World, as_info

_MAPPINGS = (dict, Mapping)  # The first is far quicker to test.
_NUMBERS = (float, int, np.floating, np.integer)


@dataclass(frozen=True)
class EnvDefinition:
    """Holds all that a process needs to make copies of an environment and read their outputs."""

    name: str
    build: Callable[[bool], World]
    """Makes one copy. Its argument says whether the copy will be rendered."""
    agents: tuple[Agent, ...]
    spec: EnvSpec
    reward_size: int = 0
    """This is the length of a vector reward, or 0 if the reward is one number."""
    state_codec: ObservationCodec | None = None
    masked: bool = True
    simultaneous: bool = False
    """Whether every live agent acts in every step."""
    fast_path: bool = False
    """Whether every agent stays for the whole episode, and no step uses a global generator."""
    single_use: bool = False
    """Whether a copy remembers its earlier episodes, so that each episode needs a new one."""
    repeatable: bool = True
    """Whether an episode went the same way when it was played again from its seed."""

    @cached_property
    def record(self) -> np.dtype[np.void]:
        """The layout of one world's outputs. Floats come first, so one pass checks them all."""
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

    @cached_property
    def has_alike_vectors(self) -> bool:
        """Whether all agents observe vectors of one length, which can then be copied at once."""
        return all(
            codec.is_vector and codec.size == self.spec.observation_size
            for codec in self.spec.observation_codecs
        )

    @cached_property
    def first_actions(self) -> list[int] | None:
        """Each agent's first action, if every agent's action is one discrete choice."""
        starts = [codec.discrete_start for codec in self.spec.action_codecs]
        return None if None in starts else cast(list[int], starts)


def describe_error(error: BaseException) -> str:
    """Format an exception with the file and line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    return f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)


def flatten_info(info: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of an info, joining the keys of nested dicts with dots."""
    if isinstance(info, Mapping):
        for key, value in info.items():
            if isinstance(value, Mapping):
                yield from flatten_info(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value


def as_number(value: Any) -> float | None:
    """Return `value` as a float if it is a single number or flag, and None otherwise."""
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    return float(value) if isinstance(value, int | float) else None


def _copy_all(
    values: Mapping[Agent, Any], agents: Sequence[Agent], out: NDArray[Any], shape: tuple[int, ...]
) -> bool:
    """Copy every agent's value into `out` if together they are numbers of this `shape`."""
    try:
        stacked = np.array([values.get(agent) for agent in agents])
    except (ValueError, TypeError, RuntimeError):
        return False
    if fits := stacked.shape == shape and stacked.dtype.kind in "biuf":
        out[:] = stacked.reshape(out.shape)
    return fits


class EnvCopy:
    """Plays one copy of an environment, and writes its checked outputs into the record `out`.

    Call it inside `borrowed_generators`, because it seeds the global random generators. Anything
    that the environment does wrong is raised as an `EnvError` that names the step and the seed.
    """

    takes_shortcuts = True
    """Whether it copies all agents' values at once where they fit, and not agent by agent."""

    def __init__(
        self, definition: EnvDefinition, render: bool = False, out: NDArray[np.uint8] | None = None
    ) -> None:
        self.definition = definition
        self.reward_size = definition.reward_size
        self.world: World | None = None
        self._render = render
        self._positions = {agent: a for a, agent in enumerate(definition.agents)}
        self.bytes = np.zeros(definition.record.itemsize, np.uint8) if out is None else out
        record = self.bytes.view(definition.record)
        self.features, self.state, self.rewards, self.mask, self.flags, self.done = (
            record[name][0] for name in definition.record.names or ()
        )
        floats = self.features.nbytes + self.state.nbytes + self.rewards.nbytes
        self._floats = self.bytes[:floats].view(np.float32)
        self._rows, self._flag_bytes = list(self.features), self.flags.data.cast("B")
        self.last = StepResult({}, {}, (), ())
        self.seed = self.steps = 0

    @time_limited
    def reset(self, seed: int, chosen: Sequence[int] = ()) -> None:
        """Start the episode of `seed`, making the environment first if there is none.

        If some agents are left out, `chosen` has a flag for each agent that says if it takes part.
        """
        self.seed, self.steps = seed, 0
        if self.definition.single_use:
            self.close()
        call = "making it"
        try:
            if self.world is None:
                seed_generators(0, 0)  # Whatever a constructor draws, all copies are alike.
                self.world = self.definition.build(self._render)
            call, agents = "reset()", list(compress(self.definition.agents, chosen))
            self.world.options = {"agents": agents} if chosen else None
            seed_generators(seed, 0)
            result = self.world.reset(shorten_seed(seed))
        except ProtocolError as error:
            raise self.error(f"{error}.") from None
        except Exception as error:
            raise self._raised(f"{call} raised {describe_error(error)}.") from error
        if result.done or (self.world.simultaneous and not result.live):
            raise self.error("it has no agents. List those that start the episode in `agents`.")
        self.bytes[:] = 0
        self.mask[:] = True
        self._write(self.world, result)

    @time_limited
    def step(self, actions: NDArray[np.float32]) -> None:
        """Apply (A, D) actions, and truncate the episode if it reaches the spec's `max_steps`."""
        assert self.world is not None
        spec, positions = self.definition.spec, self._positions
        self.steps += 1
        acting, codecs = self.last.acting, spec.action_codecs
        if first := self.definition.first_actions:
            indices = actions[:, 0].tolist()
            chosen = {x: int(indices[a := positions[x]]) + first[a] for x in acting}
        else:
            chosen = {x: codecs[a := positions[x]].decode(actions[a]) for x in acting}
        if not self.definition.fast_path:
            seed_generators(self.seed, self.steps)
        try:
            result = self.world.step(chosen)
            if self.steps >= spec.max_steps and not result.done:
                result = self.world.truncate(result)
        except ProtocolError as error:
            raise self.error(f"{error}.") from None
        except Exception as error:
            who = ", ".join(f"'{agent}'" for agent in list(self.last.acting)[:5]) or "nobody"
            more = " and others" if len(self.last.acting) > 5 else ""
            raise self._raised(
                f"step() raised {describe_error(error)}, given the actions of {who}{more}."
            ) from error
        self._write(self.world, result)

    def replay(self, episode: tuple[Sequence[int], NDArray[np.float32]]) -> None:
        """Start an episode from the arguments of `reset`, and take its (T, A, D) actions so far."""
        (seed, *chosen), actions = episode
        self.reset(seed, chosen)
        for each in actions:
            self.step(each)

    def info(self, key: str, out: NDArray[np.float32]) -> None:
        """Write each agent's value of the info `key` in the last step into the (A,) `out`."""
        out[:] = 0
        for agent, info in self.last.infos.items():
            if not (info := as_info(info)) or agent not in self._positions:
                continue
            value = info[key] if key in info else dict(flatten_info(info)).get(key)
            if value is not None:
                number = as_number(value)
                if number is None or not abs(number) < 3.4e38:
                    raise self.error(
                        f"the info '{key}' of '{agent}' is {value!r}, not a finite number."
                    )
                out[self._positions[agent]] = number

    def render(self) -> NDArray[np.uint8] | None:
        """Return a (height, width, 3) picture, or None if the environment draws none."""
        if self.world is None:
            return None
        try:
            frame = self.world.render()
        except NotImplementedError:
            return None
        except Exception as error:
            raise self.error(f"render() raised {describe_error(error)}.") from error
        if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] < 3:
            return None
        return np.array(frame[..., :3], np.uint8, order="C")

    def close(self) -> None:
        """Close the environment. The next `reset` makes a new one."""
        world, self.world = self.world, None
        if world is not None:
            world.close()

    def error(self, problem: str) -> EnvError:
        """Build an error that says in which step of which episode `problem` happened."""
        when = f"step {self.steps}" if self.steps else "reset (step 0)"
        return EnvError(
            f"{self.definition.name}, at {when} of the episode with seed "
            f"{shorten_seed(self.seed)}: {problem}"
        )

    def _raised(self, problem: str) -> EnvRaised:
        return EnvRaised(str(self.error(problem)), (self.seed, self.steps))

    def _find_agent(self, agent: Agent, field: str) -> int:
        if agent not in self._positions:
            raise self.error(f"its {field} name {agent!r}, which is not in `possible_agents`.")
        return self._positions[agent]

    def _write(self, world: World, result: StepResult) -> None:
        definition, self.last = self.definition, result
        if result.done or not (self.steps and definition.fast_path):
            self._write_flags(result)
        for agent in () if self._write_all_observations(result, result.acting) else result.acting:
            a, observation = self._positions[agent], result.observations.get(agent)
            if observation is None:
                raise self.error(f"the observation of '{agent}' is missing, though it acts next.")
            self._write_observation(agent, a, observation)
            if definition.masked:
                self._write_mask(agent, a, observation, result.infos.get(agent))
        if not self._write_all_rewards(result.rewards):
            self.rewards[:] = 0
            for agent, reward in result.rewards.items():
                self._write_reward(agent, self._find_agent(agent, "rewards"), reward)
        if definition.state_codec is not None:
            self._write_state(world, definition.state_codec, result.done)
        if b"\0" in np.isfinite(self._floats).tobytes():  # This is far quicker than all().
            raise self._non_finite_error()

    def _write_flags(self, result: StepResult) -> None:
        flags, positions = bytearray(self.flags.size), self._positions
        try:
            for agent in result.live:
                flags[4 * positions[agent]] = True
            for agent in result.acting:
                flags[4 * positions[agent] + 1] = True
            for agent, terminated in result.ended.items():
                flags[4 * positions[agent] + (2 if terminated else 3)] = True
        except KeyError:
            self._find_agent(agent, "agents")
        self._flag_bytes[:], self.done[0] = flags, result.done
        for agent in () if self._write_all_observations(result, result.ended) else result.ended:
            self.mask[a := positions[agent]] = True
            if result.observations.get(agent) is not None:
                self._write_observation(agent, a, result.observations[agent])

    def _write_all_observations(self, result: StepResult, agents: Collection[Agent]) -> bool:
        """Write them at once, if `agents` are all and have plain vectors. Return whether it has."""
        definition = self.definition
        is_everyone = len(agents) == len(definition.agents)
        if not (is_everyone and definition.has_alike_vectors and self.takes_shortcuts):
            return False
        if definition.masked:
            if any(isinstance(x, _MAPPINGS) and MASK_KEY in x for x in result.infos.values()):
                return False
            self.mask[:] = True
        return _copy_all(result.observations, definition.agents, self.features, self.features.shape)

    def _write_all_rewards(self, rewards: Mapping[Agent, Any]) -> bool:
        agents, shape = self.definition.agents, self.rewards.shape[: 2 if self.reward_size else 1]
        is_everyone = self.takes_shortcuts and len(rewards) == len(agents)
        return is_everyone and _copy_all(rewards, agents, self.rewards, shape)

    def _write_observation(self, agent: Agent, a: int, observation: Any) -> None:
        try:
            self.definition.spec.observation_codecs[a].encode(observation, self._rows[a])
        except ValueError as error:
            raise self.error(f"the observation of '{agent}' does not fit: {error}.") from None

    def _write_mask(self, agent: Agent, a: int, observation: Any, info: Any) -> None:
        codec = self.definition.spec.action_codecs[a]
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

    def _write_reward(self, agent: Agent, a: int, reward: Any) -> None:
        if not self.reward_size and isinstance(reward, _NUMBERS):
            self.rewards[a, 0] = reward
        else:
            self.rewards[a] = self.check_reward(agent, reward)

    def check_reward(self, agent: Agent, reward: Any) -> NDArray[Any]:
        """Return an agent's reward as a flat array, or raise if its type or length is wrong."""
        try:
            values = np.asarray(reward)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise self.error(f"the reward of '{agent}' is {reward!r}, which is not numeric.")
        # PettingZoo clears a reward to the number 0, whatever its length, and a wrapper that weighs
        # the objectives of a turn-based game turns that 0 into a vector.
        if not self.reward_size and values.size > 1 and not values.any():
            return np.zeros(1)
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
            # Many environments build the state from `agents`, which is empty once the episode
            # is done. The previous state is then kept.
            if not done:
                cause = error if isinstance(error, ValueError) else describe_error(error)
                raise self.error(f"the state cannot be used: {cause}.") from error

    def _non_finite_error(self) -> EnvError:
        for field, values in (("observation", self.features), ("reward", self.rewards)):
            for a, entry in np.argwhere(~np.isfinite(values)):
                value = "NaN" if np.isnan(values[a, entry]) else "an infinite value"
                agent = self.definition.agents[a]
                return self.error(f"the {field} of '{agent}' has {value} at entry {entry}.")
        return self.error("the state has NaN or an infinite value.")
