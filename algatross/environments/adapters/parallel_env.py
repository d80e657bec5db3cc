"""Presents any environment whose agents act together as a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from algatross.core.errors import EnvError, describe_unknown
from algatross.core.protocol import EnvSource, Observation
from algatross.environments.adapters.one_world import (
    ByAgent,
    EnvLike,
    encode_actions,
    find_reward_weights,
    observe_agent,
    to_env_config,
)
from algatross.environments.catalogue import open_environment


class PettingZooEnv(ParallelEnv):
    """Plays one world of a batched environment. `pettingzoo_env` describes the arguments."""

    metadata = {"name": "algatross", "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, source: EnvSource, reward: Mapping[str, float] | None, render_mode: str | None
    ) -> None:
        self._spec, self._weights = source.spec, find_reward_weights(source, reward)
        self._env = source.make(1, torch.device("cpu"), render_mode is not None)
        self._rng, self.render_mode = np.random.default_rng(), render_mode
        self.possible_agents = [str(agent) for agent in source.spec.agents]
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space:
        return self._spec.observation_spaces[self._spec.index.position(agent)]

    def action_space(self, agent: str) -> spaces.Space:
        return self._spec.action_spaces[self._spec.index.position(agent)]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start an episode. With `options={"agents": [...]}`, only those agents take part."""
        chosen, flags = (options or {}).get("agents"), None
        if chosen is not None:
            for agent in (agent for agent in chosen if agent not in self.possible_agents):
                raise EnvError(describe_unknown("agent", agent, self.possible_agents))
            flags = torch.tensor([[agent in chosen] for agent in self.possible_agents])
        self._env.choose_agents(flags)
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        episode = int(self._rng.integers(2**63)) if seed is None else seed % 2**63
        observation = self._env.reset(torch.tensor([episode]))
        self._alive = self._find_alive(observation)
        if (
            observation.acting is not None
            and (observation.acting[:, 0].numpy() != self._alive).any()
        ):
            raise EnvError("These agents take turns, which a ParallelEnv cannot. Use rllib_env.")
        self.agents = self._name(self._alive)
        return self._observe(observation, self._alive, {})

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not self.agents:
            raise EnvError("No episode is running. Call reset() first.")
        result = self._env.step(encode_actions(self._spec, self._alive, actions))
        values = {name: result.utilities[name][:, 0].numpy() for name in self._spec.utilities}
        terminated, truncated = result.terminated[:, 0].numpy(), result.truncated[:, 0].numpy()
        alive = self._find_alive(result.observation)
        present, self._alive = self._alive | alive, alive & ~terminated & ~truncated
        self.agents = [] if result.done[0] else self._name(self._alive)
        reward = sum(weight * values[name] for name, weight in self._weights.items())
        columns = [
            dict(zip(self._name(present), np.asarray(column)[present].tolist(), strict=True))
            for column in (reward, terminated, truncated)
        ]
        values.pop("reward", None)
        observations, infos = self._observe(result.observation, present, values)
        return observations, *columns, infos

    def render(self) -> NDArray[np.uint8] | None:
        return self._env.render(0) if self.render_mode else None

    def close(self) -> None:
        self._env.close()

    def _name(self, flags: NDArray[np.bool_]) -> list[str]:
        return [self.possible_agents[a] for a in np.flatnonzero(flags)]

    def _find_alive(self, observation: Observation) -> NDArray[np.bool_]:
        if observation.alive is None:
            return np.ones(len(self.possible_agents), bool)
        return observation.alive[:, 0].numpy()

    def _observe(
        self, observation: Observation, who: NDArray[np.bool_], values: Mapping[str, NDArray[Any]]
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = {}, {}
        for a, agent in zip(np.flatnonzero(who).tolist(), self._name(who), strict=True):
            observations[agent], info = observe_agent(self._spec, observation, a)
            infos[agent] = {name: float(column[a]) for name, column in values.items()} | info
        return observations, infos


def pettingzoo_env(
    env: EnvLike, reward: Mapping[str, float] | None = None, render_mode: str | None = None
) -> PettingZooEnv:
    """Open an environment whose agents act together as a PettingZoo `ParallelEnv`.

    Each agent's info holds the step's other utilities. Where the environment supports
    `composition`, `reset(options={"agents": [...]})` says which agents take part.

    Args:
        env: An environment's name, or a mapping like the `env` block of a config.
        reward: Weights by utility name. The reward is their weighted sum. By default it is the
            utility `reward`, or the sum of a vector reward's entries.
        render_mode: `rgb_array` if `render` should return pictures.

    Returns:
        An environment that plays one world, and has not been reset yet.
    """
    if render_mode not in (None, "rgb_array"):
        raise EnvError(f"The only render_mode is 'rgb_array', not {render_mode!r}.")
    return PettingZooEnv(open_environment(to_env_config(env)), reward, render_mode)
