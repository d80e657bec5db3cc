"""Drives one copy of a PettingZoo parallel, PettingZoo AEC, RLlib or Gymnasium environment.

Each API has a driver, a subclass of `World`, that turns its resets and steps into a `StepResult`.
The APIs are used by their documented names alone, so PettingZoo and RLlib are not imported.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

Agent = Any
"""An agent's id is kept as the environment has it: text, an integer or anything hashable."""


class ProtocolError(Exception):
    """The environment broke a rule of its own API."""


@dataclass(slots=True)
class StepResult:
    """Holds what a reset or a step returned. The next one may overwrite its values."""

    observations: Mapping[Agent, Any]
    infos: Mapping[Agent, Any]
    live: Collection[Agent]
    """These agents are in the world from now on."""
    acting: Collection[Agent]
    """These agents act in the next step."""
    rewards: Mapping[Agent, Any] = field(default_factory=dict)
    ended: Mapping[Agent, bool] = field(default_factory=dict)
    """These agents left in this step. The value is True if terminated, and False if truncated."""
    done: bool = False


class World(ABC):
    """Drives one copy of an environment, which it keeps as `env`."""

    simultaneous = False
    """Whether every live agent acts in every step."""
    fast_path = False
    """Whether it is certain that there are no masks, that no agent joins late or leaves early,
    and that no step draws from a global generator. The work that those need is then skipped."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.options: dict[str, Any] | None = None
        """The `options` of the next reset, if it has any."""
        self._live: Collection[Agent] = ()

    def _reset_env(self, seed: int) -> Any:
        if self.options is None:
            return self.env.reset(seed=seed)
        return self.env.reset(seed=seed, options=self.options)

    @property
    def _has_state(self) -> bool:
        """Whether `state` is a method. A wrapper has one even if its environment's is data."""
        inner = getattr(self.env, "unwrapped", self.env)
        return all(callable(getattr(env, "state", None)) for env in (self.env, inner))

    @abstractmethod
    def reset(self, seed: int) -> StepResult:
        """Start the episode of `seed`."""

    @abstractmethod
    def step(self, actions: dict[Agent, Any]) -> StepResult:
        """Apply the actions of the agents that the last result named as acting."""

    def truncate(self, result: StepResult) -> StepResult:
        """Return `result` as the last of its episode, with the live agents truncated."""
        ended = {**dict.fromkeys(result.live, False), **result.ended}
        return replace(result, live=(), acting=(), ended=ended, done=True)

    def possible_agents(self) -> list[Agent]:
        """List every agent that can appear, in a fixed order."""
        return list(getattr(self.env, "possible_agents", None) or ())

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        """Return an agent's observation space and action space."""
        return self.env.observation_space(agent), self.env.action_space(agent)

    def state(self) -> Any:
        """Return the global state, or None if the environment has none."""
        try:
            return self.env.state() if self._has_state else None
        except NotImplementedError:
            return None

    def close(self) -> None:
        """Close the environment."""
        self.env.close()

    def known_time_limit(self) -> tuple[int, bool] | None:
        """Return the longest episode's length and whether all are that long, or None.

        Only the driver of a library whose rules are known can tell.
        """
        return None

    def declared_time_limit(self) -> int | None:
        """Return the number of steps after which the API says that an episode is truncated."""
        return None


def _check_count(result: Any, call: str, names: tuple[str, ...]) -> Any:
    """Check that `call` returned one value for each of `names`, and return them."""
    if not isinstance(result, (tuple, list)) or len(result) != len(names):
        got = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
        raise ProtocolError(f"{call} must return ({', '.join(names)}), but returned {got}")
    return result


def _unpack(result: Any, call: str, names: tuple[str, ...]) -> Any:
    """Check that `call` returned one dict by agent for each of `names`, and return them."""
    for name, part in zip(names, _check_count(result, call, names), strict=True):
        if type(part) is not dict and not isinstance(part, Mapping):
            raise ProtocolError(
                f"the {name} from {call} must be a dict by agent, not {type(part).__name__}"
            )
    return result


_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


class ParallelWorld(World):
    """Drives PettingZoo's parallel API. An episode is over when no agent is left."""

    simultaneous = True

    def reset(self, seed: int) -> StepResult:
        observations, infos = _unpack(self._reset_env(seed), "reset()", _RESET)
        self._live = live = dict.fromkeys(getattr(self.env, "agents", observations))
        return StepResult(observations, infos, live, live)

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        returned = _unpack(self.env.step(actions), "step()", _STEP)
        observations, rewards, terminations, truncations, infos = returned
        before = self._live
        # Some environments go on listing and flagging the dead, so `agents` is not enough.
        self._live = live = {
            agent: None
            for agent in getattr(self.env, "agents", observations)
            if not (terminations.get(agent) or truncations.get(agent))
            and (agent in before or agent in observations)
        }
        ended = {
            agent: bool(terminations.get(agent) or not truncations.get(agent))
            for agent in before
            if agent not in live
        }
        return StepResult(observations, infos, live, live, rewards, ended, not live)


class TurnWorld(World):
    """Drives PettingZoo's AEC API. A step is one agent's move, and dead agents' steps are hidden.

    A step's rewards are those of the move, whoever they go to. An info stays in the environment
    while its agent waits, so it is reported once, when that agent is next observed.
    """

    def reset(self, seed: int) -> StepResult:
        self._reset_env(seed)
        self._live = ()
        self._infos: dict[Agent, dict[Any, Any]] = {}
        return self._advance({})

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        (action,) = actions.values()
        self.env.step(action)
        # Copy the rewards now, because a dead agent's step clears them.
        rewards = {
            agent: reward.copy() if hasattr(reward, "copy") else reward
            for agent, reward in self.env.rewards.items()
        }
        return self._advance(rewards)

    def truncate(self, result: StepResult) -> StepResult:
        observations, infos = dict(result.observations), dict(result.infos)
        for agent in result.live:
            if agent not in observations:
                self._observe(agent, observations, infos)
        result = super().truncate(replace(result, observations=observations, infos=infos))
        flagged = {a: True for a in result.ended if self.env.terminations.get(a)}
        return replace(result, ended={**result.ended, **flagged})

    def _advance(self, rewards: dict[Agent, Any]) -> StepResult:
        """Step the dead agents out of the environment, and observe whoever moves next."""
        env = self.env
        observations: dict[Agent, Any] = {}
        infos: dict[Agent, Any] = {}
        ended: dict[Agent, bool] = {}
        for agent, info in env.infos.items():
            if info:
                self._infos.setdefault(agent, {}).update(info)
        while True:
            agents, terminations, truncations = env.agents, env.terminations, env.truncations
            dead = [agent for agent in agents if terminations[agent] or truncations[agent]]
            done = len(dead) == len(agents)
            mover = None if done else env.agent_selection
            if not done and mover not in dead:
                break
            if not done and mover in ended:
                raise ProtocolError(
                    f"'{mover}' has ended, but step(None) did not remove it. Begin step() with "
                    "a call to _was_dead_step() for such an agent"
                )
            for agent in dead if done else [mover]:
                ended[agent] = bool(terminations[agent])
                self._observe(agent, observations, infos)
            if done:
                break
            env.step(None)
        live = {} if done else dict.fromkeys(agents)
        for agent in self._live:
            if agent not in live and agent not in ended:
                ended[agent] = bool(terminations.get(agent) or not truncations.get(agent))
                infos[agent] = self._infos.pop(agent, {})
        self._live = live
        if not done:
            self._observe(mover, observations, infos)
        return StepResult(observations, infos, live, () if done else (mover,), rewards, ended, done)

    def _observe(
        self, agent: Agent, observations: dict[Agent, Any], infos: dict[Agent, Any]
    ) -> None:
        # Copy it, because the next observe() may fill the same array.
        observations[agent] = _copy_observation(self.env.observe(agent))
        info = self._infos.pop(agent, {})
        info.pop("action_mask", None)  # Only the current mask counts.
        infos[agent] = {**info, **(self.env.infos.get(agent) or {})}


def _copy_observation(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_observation(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_copy_observation(part) for part in value)
    return value.copy() if hasattr(value, "copy") else value


class RLlibWorld(World):
    """Drives RLlib's `MultiAgentEnv`. Observed agents act next, and `__all__` ends an episode."""

    def possible_agents(self) -> list[Agent]:
        env = self.env.unwrapped
        for name in ("possible_agents", "observation_spaces", "agents", "_agent_ids"):
            if agents := getattr(env, name, None):
                # A set's order differs from process to process.
                from_set = isinstance(agents, set) or set(agents) == getattr(env, "_agent_ids", 0)
                return sorted(agents, key=str) if from_set else list(agents)
        return list(self._live)

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        env = self.env.unwrapped
        return env.get_observation_space(agent), env.get_action_space(agent)

    def reset(self, seed: int) -> StepResult:
        observations, infos = _unpack(self._reset_env(seed), "reset()", _RESET)
        self._live = live = dict.fromkeys(observations)
        self._joined = set(live)
        return StepResult(observations, infos, live, live)

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        returned = _unpack(self.env.step(actions), "step()", _STEP)
        observations, rewards, terminations, truncations, infos = returned
        if "__all__" not in terminations and "__all__" not in truncations:
            raise ProtocolError("the terminations and truncations from step() need an '__all__'")
        finished = bool(terminations.get("__all__"))
        done = finished or bool(truncations.get("__all__"))
        # An agent may be rewarded before its first turn.
        listed = self.env.unwrapped.agents
        waiting = [a for a in rewards if a not in self._joined and a in listed]
        live: dict[Agent, None] = {}
        ended: dict[Agent, bool] = {}
        for agent in (*self._live, *observations, *waiting):
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if not (terminated or truncated or done):
                live[agent] = None
            elif agent in self._live or agent not in self._joined:
                ended[agent] = bool(terminated or (finished and not truncated))
        self._live = live
        self._joined.update(live, ended)
        if common := infos.get("__common__"):
            infos = {agent: {**common, **infos.get(agent, {})} for agent in (*live, *ended)}
        if "__all__" in rewards:
            raise ProtocolError("the rewards have an '__all__'. Give each agent its own reward")
        acting = [agent for agent in observations if agent in live]
        return StepResult(observations, infos, live, acting, rewards, ended, done)


class GymnasiumWorld(World):
    """Drives Gymnasium's `Env` as one agent. Its reward may be a vector, as in MO-Gymnasium."""

    simultaneous = True
    _AGENT = "agent_0"

    def possible_agents(self) -> list[Agent]:
        return [self._AGENT]

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        return self.env.observation_space, self.env.action_space

    def state(self) -> None:
        return None

    def declared_time_limit(self) -> int | None:
        return getattr(self.env.spec, "max_episode_steps", None)

    def reset(self, seed: int) -> StepResult:
        returned = self.env.reset(seed=seed)
        observation, info = _check_count(returned, "reset()", ("observation", "info"))
        agent = self._AGENT
        return StepResult({agent: observation}, {agent: info}, (agent,), (agent,))

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        env, agent = self.env, self._AGENT
        names = ("observation", "reward", "terminated", "truncated", "info")
        observation, reward, terminated, truncated, info = _check_count(
            env.step(actions[agent]), "step()", names
        )
        if (
            isinstance(env.action_space, spaces.Tuple)
            and np.shape(reward) == (len(env.action_space),)
            and not env.has_wrapper_attr("reward_space")
        ):
            raise ProtocolError(
                "it has a reward for each of its actions, and so several agents. Write it as a "
                "PettingZoo ParallelEnv, or add a reward_space if those are one agent's objectives"
            )
        ended = {agent: bool(terminated)} if terminated or truncated else {}
        live = () if ended else (agent,)
        return StepResult(
            {agent: observation}, {agent: info}, live, live, {agent: reward}, ended, not live
        )


_BASES: dict[tuple[str, str], type[World]] = {
    ("pettingzoo.utils.env", "ParallelEnv"): ParallelWorld,
    ("pettingzoo.utils.env", "AECEnv"): TurnWorld,
    ("ray.rllib.env.multi_agent_env", "MultiAgentEnv"): RLlibWorld,
    ("gymnasium.core", "Env"): GymnasiumWorld,
}


def find_driver(cls: type) -> type[World] | None:
    """Return the driver for an environment class, or None if it follows no known API.

    Base classes are compared by name, because RLlib is slow to import.
    """
    bases = ((base.__module__, base.__name__) for base in cls.__mro__)
    return next((_BASES[base] for base in bases if base in _BASES), None)
