"""Environments that are written as people do write them, each with a value worked out by hand."""

import sys

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from tests.support.pettingzoo_envs import VECTOR, Clock


class Rounds(AECEnv):
    """Two players make six moves. Each move of `p_1` pays both 1, and each of `p_0` pays it 2.

    So `p_0` earns 9 and `p_1` earns 3. `books` says what the game does with its two dicts.
    """

    metadata = {"name": "rounds"}
    possible_agents = ["p_0", "p_1"]

    def __init__(self, books: str = "proper", info=None, ends_by_all: bool = False):
        self.books, self.info, self.ends_by_all = books, info or {}, ends_by_all

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.array([self.moves, 0], np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.moves, self.agent_selection = list(self.possible_agents), 0, "p_0"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, start) for start in (0, 0, False, False)
        )
        self.infos = {"p_0": self.info, "p_1": {"cost": 1.0}}

    def pay(self, mover):
        return {"p_0": 2, "p_1": 0} if mover == "p_0" else {"p_0": 1, "p_1": 1}

    def step(self, action):
        mover, books = self.agent_selection, self.books
        paid = self.pay(mover)
        if books != "never_cleared":
            self._cumulative_rewards[mover] = 0
        for agent, reward in () if books == "never_accumulated" else paid.items():
            self._cumulative_rewards[agent] = self._cumulative_rewards[agent] + reward
        if books == "running_total":
            paid = {agent: self.rewards[agent] + reward for agent, reward in paid.items()}
        self.rewards |= {"cleared": {}, "stale": {mover: paid[mover]}}.get(books, paid)
        self.moves += 1
        self.terminations |= dict.fromkeys(
            ["__all__"] if self.ends_by_all else self.agents, self.moves == 6
        )
        self.agent_selection = self.agents[self.moves % 2]


class VectorRounds(Rounds):
    """Its rewards are those of `Rounds`, and ten times as much."""

    def reward_space(self, agent):
        return spaces.Box(0, 20, (2,))

    def pay(self, mover):
        return {agent: x * np.array([1.0, 10.0]) for agent, x in super().pay(mover).items()}


class WeighedInLast(BaseWrapper):
    """Weighs the objectives in `last()` alone, as MOMAland's turn-based wrappers do."""

    def last(self, observe=True):
        observation, reward, *rest = self.env.last(observe)
        return observation, np.dot(reward, [0.5, 0.5]), *rest


class EndsByAll(Clock):
    def __init__(self, terminates: bool = True):
        super().__init__(10**9, terminates)

    def step(self, actions):
        seen, rewards, terminations, truncations, infos = super().step(actions)
        (terminations if self.terminates else truncations)["__all__"] = self.t == 4
        return seen, rewards, terminations, truncations, infos


class Headcount(Clock):
    """`a_0` takes part only when the seed is even. Each agent reports a margin of 5."""

    def present(self):
        return super().present()[self.seed % 2 :]

    def info(self, agent):
        return {"margin": 5.0}


class Vector(Clock):
    def reward_space(self, agent):
        return spaces.Box(0, 3, (2,))

    def reward(self, agent):
        return np.array([1.0, 3.0])


class Scaled(Clock):
    """Its rewards shrink with every step that it has ever taken."""

    total = 0

    def reward(self, agent):
        self.total += 1
        return 1 / self.total


class BareInfo(Clock):
    def info(self, agent):
        return 3.5 if agent == "a_0" else {"cost": 2.0}


class AttributeSpaces(Clock):
    def __init__(self, by_agent: bool = False):
        super().__init__()
        self.observation_space, self.action_space = VECTOR, spaces.Discrete(2)
        if by_agent:
            self.action_space = spaces.Dict(a_0=spaces.Discrete(2), a_1=spaces.Discrete(4))


class Quits(Clock):
    """It ends the program once `steps` steps have been taken in this process."""

    steps = 0

    def step(self, actions):
        Quits.steps -= 1
        if not Quits.steps:
            sys.exit(0)
        return super().step(actions)


class Doubled(BaseParallelWrapper):
    def __init__(self, env, factor: float = 2.0):
        super().__init__(env)
        self.factor = factor

    def step(self, actions):
        seen, rewards, *rest = self.env.step(actions)
        return seen, {agent: self.factor * x for agent, x in rewards.items()}, *rest


class Pair(gymnasium.Env):
    """Two agents are paid their own actions. The first ends after one step, if `one_leaves`."""

    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, one_leaves: bool = False, pooled: bool = False):
        self.one_leaves, self.pooled = one_leaves, pooled

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        ended = [True, self.t == 3] if self.one_leaves else self.t == 3
        rewards = sum(action) if self.pooled else list(action)
        return np.full(1, self.t, np.float32), rewards, ended, False, {"t": self.t}


class MaskedPair(Pair):
    """Its one info has a mask for each entry of the action, and it raises if that is not obeyed."""

    INFO = {"action_mask": (np.array([0, 1]), np.array([0, 0, 1]))}

    def reset(self, *, seed=None, options=None):
        return super().reset()[0], self.INFO

    def step(self, action):
        assert tuple(action) == (1, 2)
        return *super().step(action)[:4], self.INFO
