"""A PettingZoo parallel environment with masks, agents that leave, a vector reward and a state.

algatross train examples/environments/foraging.yml
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]
MOVES = (0, -1, 1)


class Foraging(ParallelEnv):
    """Foragers walk along a path, and each leaves when it reaches the food.

    The reward is (food found, -1 for a stride), which Algatross calls `reward_0` and `reward_1`.
    """

    def __init__(self, foragers: int = 2, length: int = 9, max_cycles: int = 20) -> None:
        self.metadata = {"name": "foraging"}
        self.possible_agents = [f"forager_{i}" for i in range(foragers)]
        self.length, self.max_cycles = length, max_cycles
        self._view = spaces.Dict(
            observation=spaces.Box(-length, length, (1,)),
            action_mask=spaces.MultiBinary(len(MOVES)),
        )
        self._moves = spaces.Discrete(len(MOVES))

    def observation_space(self, agent: str) -> spaces.Space:
        return self._view

    def action_space(self, agent: str) -> spaces.Space:
        return self._moves

    def reward_space(self, agent: str) -> spaces.Space:
        return spaces.Box(-1, 1, (2,))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self.food, *free = np.random.default_rng(seed).permutation(self.length)
        self.agents, self.steps = list(self.possible_agents), 0
        self.places = dict(zip(self.agents, np.resize(free, len(self.agents)), strict=True))
        return {a: self._observe(a) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        self.steps += 1
        rewards, terminations, truncations, infos = {}, {}, {}, {}
        for agent, action in actions.items():
            self.places[agent] += MOVES[action]
            distance = abs(int(self.food - self.places[agent]))
            rewards[agent] = np.array([distance == 0, -abs(MOVES[action])], np.float32)
            terminations[agent] = distance == 0
            truncations[agent] = distance > 0 and self.steps == self.max_cycles
            infos[agent] = {"distance": distance}  # The utility `info.distance`.
        self.agents = [a for a in self.agents if not (terminations[a] or truncations[a])]
        return {a: self._observe(a) for a in actions}, rewards, terminations, truncations, infos

    def state(self) -> NDArray[np.float32]:
        return np.array([self.food, *self.places.values()], np.float32)

    def _observe(self, agent: str) -> dict[str, NDArray[Any]]:
        place = self.places[agent]
        return {
            "observation": np.array([self.food - place], np.float32),
            "action_mask": np.array([0 <= place + move < self.length for move in MOVES], np.int8),
        }
