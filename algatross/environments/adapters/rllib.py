"""Presents any environment as an RLlib `MultiAgentEnv`, and registers it. Ray is not started."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.core.errors import EnvError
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
from algatross.environments.groups import GroupTransition


class RLlibEnv(MultiAgentEnv):
    """Plays one world of a batched environment by RLlib's conventions.

    The agents that are observed act next, except those that have just ended. An agent's info holds
    every utility other than `reward`, summed since the agent was last observed, and its
    `action_mask` if the observation has no place for one. A group's info also has `_group_rewards`
    and `_group_info`. Agent ids are text. `as_rllib_env` describes the arguments.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, source: EnvSource, reward: Mapping[str, float] | None = None, render: bool = True
    ) -> None:
        self._spec = spec = source.spec
        self._reward_weights = find_reward_weights(source, reward)
        self._env = source.make(1, torch.device("cpu"), render)
        self.render_mode = "rgb_array" if render else None
        self.possible_agents = [str(agent) for agent in spec.agents]
        self.agents = list(self.possible_agents)
        self.observation_spaces = dict(zip(self.agents, spec.observation_spaces, strict=True))
        self.action_spaces = dict(zip(self.agents, spec.action_spaces, strict=True))
        self._reported = [name for name in spec.utilities if name != "reward"]
        self._unreported = np.zeros((len(self._reported), len(self.agents)))
        self._alive = self._acting = np.zeros(len(self.agents), bool)
        self._running = False
        super().__init__()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start an episode. A `seed` plays the source's episode of it, and seeds later ones."""
        super().reset(seed=seed)
        episode = int(self.np_random.integers(2**63)) if seed is None else seed % 2**63
        observation = self._env.reset(torch.tensor([episode]))
        self._alive, self._acting = self._alive_and_acting(observation)
        self._unreported[:] = 0
        self._running = True
        self.agents = self._agent_names(self._alive)
        return self._observe(observation, self._acting)

    def step(self, action_dict: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        if not self._running:
            raise EnvError("No episode is running. Call reset() first.")
        result = self._env.step(encode_actions(self._spec, self._acting, action_dict))
        values = {name: result.utilities[name][:, 0].numpy() for name in self._spec.utilities}
        terminated, truncated = result.terminated[:, 0].numpy(), result.truncated[:, 0].numpy()
        done = bool(result.done[0])
        alive, acting = self._alive_and_acting(result.observation)
        ended = terminated | truncated
        present = self._alive | alive | ended
        self._alive, self._acting = alive & ~ended, acting & ~ended & (not done)
        self._running = not done
        # RLlib's checker wants every agent that a step mentions to be listed still.
        self.agents = self._agent_names(present)
        for row, name in enumerate(self._reported):
            self._unreported[row] += np.where(present, values[name], 0)

        reward = sum(weight * values[name] for name, weight in self._reward_weights.items())
        rewards, terminateds, truncateds = (
            dict(zip(self.agents, np.asarray(column)[present].tolist(), strict=True))
            for column in (reward, terminated, truncated)
        )
        truncateds["__all__"] = done and bool(truncated.any())
        terminateds["__all__"] = done and not truncateds["__all__"]
        observations, infos = self._observe(result.observation, self._acting | ended)
        if isinstance(result, GroupTransition):
            for group in infos.keys() & self._spec.groups.keys():
                infos[group] |= result.group_info(group)
        return observations, rewards, terminateds, truncateds, infos

    def render(self) -> NDArray[np.uint8] | None:
        return self._env.render(0)

    def close(self) -> None:
        self._env.close()

    def _agent_names(self, flags: NDArray[np.bool_]) -> list[str]:
        return [self.possible_agents[a] for a in np.flatnonzero(flags)]

    def _alive_and_acting(
        self, observation: Observation
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        alive = np.ones(len(self.possible_agents), bool)
        if observation.alive is not None:
            alive = observation.alive[:, 0].numpy()
        return alive, alive if observation.acting is None else observation.acting[:, 0].numpy()

    def _observe(self, observation: Observation, who: NDArray[np.bool_]) -> tuple[ByAgent, ByAgent]:
        observations, infos = {}, {}
        for a in np.flatnonzero(who).tolist():
            agent = self.possible_agents[a]
            observations[agent], info = observe_agent(self._spec, observation, a)
            infos[agent] = (
                dict(zip(self._reported, self._unreported[:, a].tolist(), strict=True)) | info
            )
            self._unreported[:, a] = 0
        return observations, infos


def as_rllib_env(
    source: EnvSource, reward: Mapping[str, float] | None = None, render: bool = True
) -> RLlibEnv:
    """Present one world of an opened environment as a `MultiAgentEnv`.

    Args:
        source: The environment, as `open_environment` returns it.
        reward: Weights by utility name. RLlib's reward is one number, their weighted sum. By
            default it is the utility `reward`, or the sum of a vector reward's entries.
        render: Pass False if no picture will be asked for, as some environments are faster then.

    Returns:
        An environment that has not been reset yet.
    """
    return RLlibEnv(source, reward, render)


def rllib_env(env: EnvLike, reward: Mapping[str, float] | None = None) -> RLlibEnv:
    """Open an environment as an RLlib `MultiAgentEnv`.

    Args:
        env: An environment's name, or a mapping like the `env` block of a config.
        reward: Weights by utility name. RLlib's reward is one number, their weighted sum. By
            default it is the utility `reward`, or the sum of a vector reward's entries.

    Returns:
        An environment that plays one world, and has not been reset yet.
    """
    return as_rllib_env(open_environment(to_env_config(env)), reward)


def _create(config: EnvConfig, env_config: Mapping[str, Any] | None = None) -> RLlibEnv:
    params = {**config.params, **(env_config or {})}
    return as_rllib_env(open_environment(config.model_copy(update={"params": params})))


def register_environments(env: EnvLike | None = None) -> None:
    """Put the native tasks in RLlib's registry, under their own names.

    RLlib's `env_config` then holds an environment's parameters, and overrides those of `env`.

    Args:
        env: One more environment to register under its own name. Give a name, or a mapping like the
            `env` block of a config.
    """
    configs = {name: EnvConfig(name=name) for name in registry.BUILT_IN["env"]}
    # A name that a plugin registered first is the plugin's.
    configs = {n: c for n, c in configs.items() if not _global_registry.contains(ENV_CREATOR, n)}
    if env is not None:
        config = to_env_config(env)
        configs[config.name] = config
    for name, config in configs.items():
        register_env(name, partial(_create, config))
