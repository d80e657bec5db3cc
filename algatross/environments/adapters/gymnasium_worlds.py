"""Drives one copy of a Gymnasium environment, as one agent or as several."""

from typing import Any

import numpy as np
from gymnasium import spaces

from algatross.core.spaces import MASK_KEY, ActionCodec
from algatross.environments.adapters.worlds import (
    Agent,
    ProtocolError,
    StepResult,
    World,
    check_count,
)

_RESET = ("observation", "info")
_STEP = ("observation", "reward", "terminated", "truncated", "info")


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
        observation, info = check_count(self.env.reset(seed=seed), "reset()", _RESET)
        agent = self._AGENT
        return StepResult({agent: observation}, {agent: info}, (agent,), (agent,))

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        agent = self._AGENT
        returned = check_count(self.env.step(actions[agent]), "step()", _STEP)
        observation, reward, terminated, truncated, info = returned
        ended = {agent: bool(terminated)} if terminated or truncated else {}
        live = () if ended else (agent,)
        return StepResult(
            {agent: observation}, {agent: info}, live, live, {agent: reward}, ended, not live
        )


class GymnasiumTeamWorld(GymnasiumWorld):
    """Drives a Gymnasium environment that has a tuple of actions, as one agent for each entry.

    Each agent has its entry of the rewards. It has its entry of the observation, the two flags and
    the info too where those have one for each agent, and otherwise the whole of them.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._agents = [f"agent_{number}" for number in range(len(env.action_space))]
        self._action_spaces = list(env.action_space)
        seen = env.observation_space
        self._sees_own = _is_tuple(seen) and len(seen) == len(self._agents)

    def possible_agents(self) -> list[Agent]:
        return list(self._agents)

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        a, seen = self._agents.index(agent), self.env.observation_space
        return seen[a] if self._sees_own else seen, self._action_spaces[a]

    def reset(self, seed: int) -> StepResult:
        observation, info = check_count(self.env.reset(seed=seed), "reset()", _RESET)
        self._live = self._agents
        self._actions = dict.fromkeys(self._agents)
        return StepResult(self._observe(observation), self._inform(info), self._live, self._live)

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        self._actions.update(actions)  # An agent that has ended repeats its last action.
        returned = check_count(self.env.step(tuple(self._actions.values())), "step()", _STEP)
        observation, reward, terminated, truncated, info = returned
        ended = {}
        if terminated is not False or truncated is not False:
            terminations, truncations = self._share(terminated), self._share(truncated)
            ended = {
                agent: bool(terminations[agent])
                for agent in self._live
                if terminations[agent] or truncations[agent]
            }
            self._live = [agent for agent in self._live if agent not in ended]
        rewards, live = self._split(reward, "reward"), self._live
        return StepResult(
            self._observe(observation), self._inform(info), live, live, rewards, ended, not live
        )

    def _observe(self, observation: Any) -> dict[Agent, Any]:
        if self._sees_own:
            return self._split(observation, "observation")
        return dict.fromkeys(self._agents, observation)

    def _inform(self, info: Any) -> dict[Agent, Any]:
        masks = info.get(MASK_KEY) if isinstance(info, dict) else None
        if masks is not None and _has_entries(masks, len(self._agents)) and np.ndim(masks[0]):
            return {agent: info | {MASK_KEY: mask} for agent, mask in self._share(masks).items()}
        return self._share(info)

    def _split(self, values: Any, what: str) -> dict[Agent, Any]:
        if not _has_entries(values, len(self._agents)):
            raise ProtocolError(
                f"its {what} must have an entry for each of its {len(self._agents)} agents"
            )
        return dict(zip(self._agents, values, strict=True))

    def _share(self, value: Any) -> dict[Agent, Any]:
        if _has_entries(value, len(self._agents)):
            return dict(zip(self._agents, value, strict=True))
        return dict.fromkeys(self._agents, value)


def has_tuple_of_actions(env: Any) -> bool:
    """Tell whether an environment's action is a tuple, so that it may have several agents."""
    return _is_tuple(getattr(env, "action_space", None))


def has_several_agents(env: Any) -> bool:
    """Take a step with a tuple of actions, and tell whether there is a reward for each.

    Rewards that a `reward_space` declares as a vector are one agent's objectives instead.
    """
    actions = env.action_space
    codec = ActionCodec(spaces.Tuple(actions))
    observation, info = check_count(env.reset(seed=0), "reset()", _RESET)
    mask = codec.mask(
        observation, {"_group_info": info} if isinstance(info, list | tuple) else info
    )
    returned = env.step(codec.decode(codec.sample(np.random.default_rng(0), mask)))
    reward = check_count(returned, "step()", _STEP)[1]
    if not _has_entries(reward, len(actions)):
        return False
    return np.ndim(reward[0]) > 0 or not env.has_wrapper_attr("reward_space")


def _is_tuple(space: Any) -> bool:
    return isinstance(space, spaces.Tuple | list | tuple)


def _has_entries(value: Any, count: int) -> bool:
    if isinstance(value, np.ndarray):
        return value.shape[:1] == (count,)
    return isinstance(value, list | tuple) and len(value) == count
