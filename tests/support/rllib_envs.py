"""Small RLlib environments. Importing this module registers `rllib/shifts`."""

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env


class Shifts(MultiAgentEnv):
    """Agents 0 and 1 take turns, and each move pays the other. Agent 2 acts only in step 3."""

    def __init__(self, config=None):
        super().__init__()
        self.length, self.ending = config.get("length", 4), config.get("ending", "terminated")
        self.possible_agents = [0, 1, 2]
        self.observation_spaces = dict.fromkeys(range(3), spaces.Box(0, 99, (1,)))
        self.action_spaces = {0: spaces.Discrete(2), 1: spaces.Discrete(2), 2: spaces.Box(10, 20)}

    def reset(self, *, seed=None, options=None):
        self.t, self.agents, self.due = 0, [0, 1], [0]
        return {0: np.zeros(1, np.float32)}, {}

    def step(self, actions):
        assert list(actions) == self.due
        assert all(self.action_spaces[agent].contains(x) for agent, x in actions.items())
        self.t += 1
        over = self.t == self.length
        self.due = [self.t % 2, 2] if self.t == 2 else [self.t % 2]
        self.agents = [0, 1, 2] if self.t in (2, 3) else [0, 1]
        seen = {a: np.array([self.t], np.float32) for a in (self.agents if over else self.due)}
        terminated = {"__all__": over and self.ending == "terminated", 2: self.t == 3}
        truncated = {"__all__": over and self.ending == "truncated"}
        return seen, {self.t % 2: 1}, terminated, truncated, {"__common__": {"clock": self.t}}


class KeywordShifts(Shifts):
    def __init__(self, length: int = 4):
        super().__init__({"length": length})


register_env("shifts", Shifts)
