"""Gives each training episode a preference, and shows it to the agents that learn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from gymnasium.spaces import Box, Tuple
from torch import Tensor

from algatross.core.protocol import BatchedEnv, Observation, Transition, Wrapper
from algatross.core.rollout import pack_features, unpack_features
from algatross.environments.randomness import hash_counters, uniform

_STRETCH = 1.1
"""The simplex is enlarged by this factor and clipped, so that its faces and corners are drawn."""
BYTE_SCALING = (0.5, 1 / 16)
"""The mean and the deviation with which conditions are written as features between 0 and 1."""
_STREAM = 2**32
"""The position in an episode's random stream from which its preference is drawn."""


def to_preferences(draws: Tensor) -> Tensor:
    """Turn (M, N) uniform numbers into N preferences that cover the simplex."""
    gaps = -draws.clamp_min(1e-7).log()
    stretched = (1 - _STRETCH) / len(gaps) + _STRETCH * gaps / gaps.sum(0)
    return stretched.clamp_min(0) / stretched.clamp_min(0).sum(0)


def count_conditions(objectives: int, members: int) -> int:
    """Return the number of conditions of a type that has this many members in a team."""
    return objectives + (members if members > 1 else 0)


def to_conditions(preferences: Tensor, members: int) -> Tensor:
    """Return the (C, members, N) conditions for (M, N) preferences.

    They are the standardised preference, followed by flags that tell the members apart. The flags
    let members of one type take different roles.
    """
    count, worlds = preferences.shape
    standard = (count * preferences - 1) * ((count + 1) / max(count - 1, 1)) ** 0.5
    roles = torch.eye(members, device=preferences.device) - 1 / members
    parts = standard[:, None].expand(-1, members, -1), roles[..., None].expand(-1, -1, worlds)
    return torch.cat(parts)[: count_conditions(count, members)]


class WithPreferences(Wrapper):
    """Draws a preference from each episode's seed, and appends conditions to some observations.

    Args:
        inner: The batch of worlds.
        table: The (M, N) preferences, of which each episode draws one.
        groups: The agents of each type that learns. Others observe what they always do.
        as_bytes: Whether the conditions are rounded to bytes, so as to be stored with pictures.
            `BYTE_SCALING` then turns them back.
    """

    def __init__(
        self,
        inner: BatchedEnv,
        table: Tensor,
        groups: Sequence[Sequence[int]],
        as_bytes: bool = False,
    ) -> None:
        super().__init__(inner)
        self._table, objectives = table.to(self.device), len(table)
        codecs = inner.spec.observation_codecs
        self._groups = [(list(agents), codecs[agents[0]].size) for agents in groups]
        size = inner.spec.observation_size + count_conditions(objectives, max(map(len, groups)))
        self._as_bytes = as_bytes
        spaces = [
            Tuple([codec.space, Box(0, 255, (size - codec.size,), np.uint8)])
            if as_bytes
            else Box(-np.inf, np.inf, (size,))
            for codec in codecs
        ]
        self.spec = replace(inner.spec, observation_spaces=spaces)
        # Each feature is either kept or replaced by a condition.
        self._conditions = torch.zeros(size, len(codecs), self.num_worlds, device=self.device)
        self._is_kept = torch.ones(size, len(codecs), 1, dtype=torch.bool, device=self.device)
        for agents, own in self._groups:
            self._is_kept[own:, agents] = False
        self._preferences = torch.zeros(objectives, self.num_worlds, device=self.device)
        self._history: list[Tensor] = []

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        observation = self.inner.reset(seeds, where)
        if where is None or not where.is_cpu or where.any():
            stream = hash_counters(seeds, torch.full_like(seeds, _STREAM))
            count = self._table.shape[1]
            drawn = self._table[:, (uniform(stream, 1)[0] * count).long() % count]
            self._preferences = drawn if where is None else drawn.where(where, self._preferences)
            self._conditions = torch.zeros_like(self._conditions)
            for agents, own in self._groups:
                conditions = to_conditions(self._preferences, len(agents))
                if self._as_bytes:
                    conditions = (BYTE_SCALING[0] + BYTE_SCALING[1] * conditions).clamp(0, 1)
                    conditions = unpack_features(pack_features(conditions))
                self._conditions[own : own + len(conditions), agents] = conditions
        return self._extend(observation)

    def step(self, actions: Tensor) -> Transition:
        result = self.inner.step(actions)
        self._history.append(self._preferences)
        return replace(result, observation=self._extend(result.observation))

    def take_history(self) -> Tensor:
        """Return the (M, T, B) preferences of the steps since the last call."""
        history, self._history = self._history, []
        return torch.stack(history, 1)

    def _extend(self, observation: Observation) -> Observation:
        features = observation.features
        padded = torch.cat([features, self._conditions[len(features) :]])
        return replace(observation, features=padded.where(self._is_kept, self._conditions))
