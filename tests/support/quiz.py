"""One PettingZoo task in many kinds of space: each agent is shown a cue, and must answer it."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


def _picture(cue):
    picture = np.zeros((12, 12, 3), np.uint8)
    picture[4 * cue : 4 * cue + 4, :, 1] = 200
    return picture


def _masked(cue):
    return {"action_mask": (np.arange(3) != (cue + 1) % 3).astype(np.int8), "observation": cue}


# Observation space and how a cue looks in it; action space and whether an action answers a cue.
KINDS = {
    "plain": (spaces.Discrete(3), int, spaces.Discrete(3), lambda a, cue: a == cue),
    "image": (
        spaces.Box(0, 255, (12, 12, 3), np.uint8),
        _picture,
        spaces.Discrete(3, start=5),
        lambda a, cue: a == cue + 5,
    ),
    "masked": (
        spaces.Dict(action_mask=spaces.MultiBinary(3), observation=spaces.Discrete(3)),
        _masked,
        spaces.Discrete(3),
        lambda a, cue: a == cue,
    ),
    "bounded": (
        spaces.Box(0, 1e4, (1, 1)),
        lambda cue: np.float32([[5000 + cue]]),
        spaces.Box(10, 20, (1,)),
        lambda a, cue: max(0, 1 - abs(a[0] - 12 - 3 * cue) / 6),
    ),
    "hybrid": (
        spaces.Tuple([spaces.MultiBinary(2), spaces.Dict(x=spaces.MultiDiscrete([3]))]),
        lambda cue: (np.int8([cue == 1, 0]), {"x": np.array([cue])}),
        spaces.Dict(
            amount=spaces.Box(-2, 2, ()),
            flags=spaces.MultiBinary(2),
            pick=spaces.MultiDiscrete([3]),
        ),
        lambda a, cue: np.mean(
            [(a["amount"] > 0) == (cue == 1), a["flags"][0] == (cue == 2), a["pick"][0] == cue]
        ),
    ),
}


class Quiz(ParallelEnv):
    """Agents have integer ids. Agent n leaves after n + 2 steps, unless all stay `together`."""

    metadata = {"name": "quiz"}

    def __init__(
        self, kinds=("plain", "plain"), vector: bool = False, together: bool = False, bonus=None
    ):
        self.bonus = bonus or {}
        self.kinds, self.vector, self.together = [KINDS[kind] for kind in kinds], vector, together
        self.possible_agents = list(range(len(kinds)))

    def observation_space(self, agent):
        return self.kinds[agent][0]

    def action_space(self, agent):
        return self.kinds[agent][2]

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.steps = (
            np.random.default_rng(seed),
            list(self.possible_agents),
            0,
        )
        return self._ask(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        right = {}
        for agent in self.agents:
            assert self.action_space(agent).contains(actions[agent])
            assert (
                self.kinds[agent] is not KINDS["masked"]
                or actions[agent] != (self.cues[agent] + 1) % 3
            )
            right[agent] = float(self.kinds[agent][3](actions[agent], self.cues[agent]))
        rewards = {a: np.array([1 - x, x]) if self.vector else x for a, x in right.items()}
        ended = {agent: self.steps >= 2 + agent * (not self.together) for agent in self.agents}
        observations, infos = self._ask(), {agent: {"right": x} for agent, x in right.items()}
        if self.rng.random() < 1 / 400:
            infos[self.agents[0]]["jackpot"] = self.bonus.get(self.agents[0], 1)
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return observations, rewards, ended, dict.fromkeys(ended, False), infos

    def _ask(self):
        self.cues = {agent: int(self.rng.integers(3)) for agent in self.agents}
        return {agent: self.kinds[agent][1](cue) for agent, cue in self.cues.items()}
