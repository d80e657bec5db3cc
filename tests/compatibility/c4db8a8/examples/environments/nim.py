"""A PettingZoo turn-based (AEC) environment, with its mask in the info.

algatross train examples/environments/nim.yml
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    """Two players take 1, 2 or 3 stones in turn. Whoever takes the last one wins."""

    def __init__(self, stones: int = 10) -> None:
        super().__init__()
        self.metadata = {"name": "nim"}
        self.possible_agents = ["player_0", "player_1"]
        self.stones = stones
        self._piles, self._takes = spaces.Discrete(stones + 1), spaces.Discrete(3, start=1)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._piles

    def action_space(self, agent: str) -> spaces.Space:
        return self._takes

    def observe(self, agent: str) -> np.int64:
        return np.int64(self.left)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.left = int(np.random.default_rng(seed).integers(1, self.stones + 1))
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._pass_to(self.agents[0])

    def step(self, action: int | None) -> None:
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        (other,) = (agent for agent in self.agents if agent != mover)
        self.left -= action
        if self.left == 0:
            # The loser is paid during the winner's move. Its own last move gets the blame.
            self.rewards = {mover: 1.0, other: -1.0}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self._pass_to(other)

    def _pass_to(self, agent: str) -> None:
        self.agent_selection = agent
        mask = (np.arange(1, 4) <= self.left).astype(np.int8)
        self.infos = {each: {"action_mask": mask} for each in self.agents}
