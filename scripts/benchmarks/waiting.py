"""A simulator that waits 2 ms in each step, as one on a network or in another program does."""

import time
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

STEPS, SECONDS = 25, 0.002


class Waiting(ParallelEnv):
    """Two agents move along a line. Each is paid for being near its goal, and for keeping still."""

    def __init__(self, scalar: bool = False) -> None:
        self.metadata, self.render_mode = {"name": "waiting"}, None
        self.possible_agents, self.max_cycles, self._scalar = ["a_0", "a_1"], STEPS, scalar
        self._spaces = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._spaces[0]

    def action_space(self, agent: str) -> spaces.Space:
        return self._spaces[1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.agents, self._steps = list(self.possible_agents), 0
        places = np.random.default_rng(seed).uniform(-1, 1, (2, 2)).tolist()
        self._places = dict(zip(self.agents, places, strict=True))
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict, ...]:
        time.sleep(SECONDS)
        self._steps, rewards = self._steps + 1, {}
        for agent, place in self._places.items():
            place[0] += 0.1 * (move := int(actions[agent]) - 1)
            near, still = -abs(place[0] - place[1]), -0.1 * abs(move)
            rewards[agent] = near + still if self._scalar else np.array([near, still])
        over = self._steps >= STEPS
        self.agents = [] if over else self.agents
        flags = dict.fromkeys(rewards, False), dict.fromkeys(rewards, over)
        return self._observe(), rewards, *flags, {agent: {} for agent in rewards}

    def _observe(self) -> dict[str, np.ndarray]:
        return {agent: np.array(place, np.float32) for agent, place in self._places.items()}
