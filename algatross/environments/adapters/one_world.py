"""What the RLlib and PettingZoo faces share: reading and writing one world, agent by agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from algatross.config.environment import EnvConfig
from algatross.config.loader import read_tree, to_config
from algatross.core.errors import ConfigError, EnvError, describe_unknown
from algatross.core.protocol import EnvSource, Observation
from algatross.core.spaces import MASK_KEY, ActionCodec, iterate_leaves
from algatross.core.spec import EnvSpec

EnvLike = EnvConfig | str | Mapping[str, Any]
ByAgent = dict[str, Any]


def to_env_config(env: EnvLike) -> EnvConfig:
    """Check a name, or a mapping like the `env` block of a config."""
    return env if isinstance(env, EnvConfig) else to_config(read_tree({"env": env})).env


def find_reward_weights(
    source: EnvSource, reward: Mapping[str, float] | None
) -> Mapping[str, float]:
    """Check the weights of a scalar reward, or return the default ones."""
    names = source.spec.utilities
    if reward:
        for name in reward:
            if name not in names:
                raise ConfigError(describe_unknown("utility", name, names), ("reward", name))
        return reward
    if "reward" in names:
        return {"reward": 1}
    return {name: 1 for name in names if name.removeprefix("reward_").isdigit()}


def encode_actions(
    spec: EnvSpec, acting: NDArray[np.bool_], actions: Mapping[str, Any]
) -> torch.Tensor:
    """Return the (D, A, 1) actions of the (A,) `acting` agents."""
    flat = np.zeros((spec.action_size, len(spec.agents), 1), np.float32)
    for a in np.flatnonzero(acting).tolist():
        agent, codec = str(spec.agents[a]), spec.action_codecs[a]
        if agent not in actions:
            raise EnvError(f"'{agent}' was observed, so step() needs an action for it.")
        try:
            flat[: codec.size, a, 0] = codec.encode(actions[agent])
        except ValueError as error:
            raise EnvError(f"The action of '{agent}' does not fit: {error}.") from None
    return torch.from_numpy(flat)


def observe_agent(spec: EnvSpec, observation: Observation, a: int) -> tuple[Any, dict[str, Any]]:
    """Return an agent's observation, and an info with its mask if that has no other place."""
    mask, info = None, {}
    if observation.mask is not None:
        mask = observation.mask[: spec.action_codecs[a].mask_size, a, 0].numpy()
        held = np.array(_list_held_flags(spec.observation_spaces[a], spec.action_spaces[a]), bool)
        if not held.all():
            info[MASK_KEY] = mask.astype(np.int8)
        mask = mask[held]
    return spec.observation_codecs[a].decode(observation.features.numpy()[:, a, 0], mask), info


def _list_held_flags(observation: spaces.Space, action: spaces.Space) -> list[bool]:
    """Tell, for each flag of an action mask, whether the observation holds it.

    The answer may differ between the members of an agent group.
    """
    if (
        isinstance(observation, spaces.Tuple)
        and isinstance(action, spaces.Tuple)
        and len(observation) == len(action)
    ):
        pairs = zip(observation.spaces, action.spaces, strict=True)
        return [flag for pair in pairs for flag in _list_held_flags(*pair)]
    held = any(MASK_KEY in path for path, _ in iterate_leaves(observation))
    return [held] * ActionCodec(action).mask_size
