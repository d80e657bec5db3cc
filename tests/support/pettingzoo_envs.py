"""Small PettingZoo environments, each with one habit of real ones. None of them needs torch."""

import os
import random
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

VECTOR = spaces.Box(-np.inf, np.inf, (2,))


class Clock(ParallelEnv):
    """Agents see the step and the seed, and earn 1 a step until the episode ends."""

    metadata = {"name": "clock"}
    possible_agents = ["a_0", "a_1"]

    def __init__(self, length: int = 3, terminates: bool = False):
        self.length, self.terminates = length, terminates

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return np.array([self.t, self.seed], np.float32)

    def reward(self, agent):
        return 1.0

    def info(self, agent):
        return {}

    def present(self):
        """Those that take part in the next step."""
        return list(self.possible_agents) if self.t < self.length else []

    def reset(self, seed=None, options=None):
        self.t, self.seed, self.actions = 0, seed, {}
        self.agents = self.present()
        return self._each(self.observe, self.agents), self._each(self.info, self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self.t, self.actions = self.t + 1, actions
        self.agents = self.present()
        everyone = list(dict.fromkeys([*actions, *self.agents]))
        return (
            self._each(self.observe, everyone),
            self._each(self.reward, actions),
            {agent: agent not in self.agents and self.terminates for agent in everyone},
            {agent: agent not in self.agents and not self.terminates for agent in everyone},
            self._each(self.info, everyone),
        )

    def _each(self, function, agents):
        return {agent: function(agent) for agent in agents}


def parallel_env(length: int = 3):
    return Clock(length)


class Named(Clock):
    def __init__(self, ids):
        super().__init__()
        self.possible_agents = ids


class Lives(Clock):
    """Each agent takes part in the steps listed for it, counted from 1."""

    def __init__(self, steps):
        super().__init__(terminates=True)
        self.steps, self.possible_agents = steps, list(steps)

    def present(self):
        return [agent for agent, steps in self.steps.items() if self.t + 1 in steps]


class KeepsTheDead(Lives):
    """Goes on listing, observing and flagging those that have left."""

    def step(self, actions):
        self.agents = self.present()
        _, rewards, _, truncations, infos = super().step(actions)
        terminations = {agent: agent not in self.agents for agent in self.possible_agents}
        self.agents = list(self.possible_agents)
        return self._each(self.observe, self.agents), rewards, terminations, truncations, infos


class SeedLong(Clock):
    """Three agents, in an episode as long as its seed, plus 1, modulo 7."""

    possible_agents = ["a_0", "a_1", "a_2"]

    def present(self):
        return list(self.possible_agents) if self.t <= self.seed % 7 else []


class Paid(Clock):
    """Pays the given values in turn, for three steps."""

    def __init__(self, rewards, shape=None):
        super().__init__()
        self.rewards = rewards
        if shape is not None:
            self.reward_space = lambda agent: spaces.Box(-9, 9, shape)

    def reward(self, agent):
        return self.rewards[(self.t - 1) % len(self.rewards)]


class Informed(Clock):
    """Has infos of every kind. `jackpot` comes only with the seed 777."""

    def info(self, agent):
        info = {"load": self.t * int(agent[-1]), "name": agent, "cost": {"fuel": np.float32(0.5)}}
        info |= {"path": np.zeros(3), "won": np.True_} if self.t == self.length else {}
        return info | ({"jackpot": 5} if self.seed == 777 else {})


class Echo(Clock):
    """Has the given spaces, by agent, and refuses an action outside its own."""

    def __init__(self, observations, actions):
        super().__init__()
        self.possible_agents = list(observations)
        self.observation_spaces, self.action_spaces = observations, actions
        self.shown = {}

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def observe(self, agent):
        if agent in self.actions:
            assert self.action_spaces[agent].contains(self.actions[agent]), self.actions[agent]
        self.observation_spaces[agent].seed(self.seed + self.t)
        self.shown[agent] = self.observation_spaces[agent].sample()
        return self.shown[agent]


class Masked(Clock):
    """Forbids action 1, and refuses it. The mask is in the place that `where` names."""

    def __init__(self, where):
        super().__init__()
        self.where, self.mask = where, np.array([1, 0, 1], np.int8)

    def observation_space(self, agent):
        both = {"observation": VECTOR, "action_mask": spaces.MultiBinary(3)}
        return spaces.Dict(both) if self.where == "observation" else VECTOR

    def observe(self, agent):
        assert self.actions.get(agent) != 1
        plain = super().observe(agent)
        return plain if self.where == "info" else {"action_mask": self.mask, "observation": plain}

    def info(self, agent):
        return {"action_mask": self.mask} if self.where == "info" else {}


class Thrifty(Clock):
    """Writes every step's observations and rewards into the same arrays."""

    def reset(self, seed=None, options=None):
        self.seen, self.earned = np.zeros(2, np.float32), np.zeros(2)
        return super().reset(seed)

    def observe(self, agent):
        self.seen[:] = super().observe(agent)
        return self.seen

    def reward(self, agent):
        self.earned[:] = self.t, -self.t
        return self.earned

    def state(self):
        return np.array([[self.t, 10 * self.t]])


class Dice(Clock):
    """Draws from the global generators, in episodes of unequal length, with deaths and masks."""

    def present(self):
        if self.t == 0:
            self.ends = {agent: random.randint(1, 6) for agent in self.possible_agents}
        return [agent for agent, end in self.ends.items() if self.t < end]

    def observe(self, agent):
        return np.array([np.random.normal(), random.random()], np.float32)

    def reward(self, agent):
        return self.actions[agent] + np.random.random()

    def info(self, agent):
        return {"luck": random.random(), "action_mask": np.arange(3) != np.random.randint(3)}


class Remembers(Clock):
    """Its reset leaves a counter as it was."""

    total = 0

    def reward(self, agent):
        self.total += 1
        return self.total


class Unseeded(Clock):
    def reward(self, agent):
        return np.random.default_rng().random()


class Located(Clock):
    """Tells which process steps it. With the seed 1300 it marks a file, then hangs."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def info(self, agent):
        if self.seed == 1300:
            Path(self.marker).touch()
            time.sleep(600)
        return {"pid": os.getpid()}


class Faulty(Clock):
    """With the seed 99, something goes wrong for `a_1` in step 2."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def _spoilt(self, agent, good, **bad):
        due = (self.seed, self.t, agent) == (99, 2, "a_1")
        return bad.get(self.fault, good) if due else good

    def observe(self, agent):
        bad = {"nan": np.array([0, np.nan]), "shape": np.zeros(3), "text": "far", "none": None}
        return self._spoilt(agent, super().observe(agent), **bad)

    def reward(self, agent):
        if self._spoilt(agent, False, exits=True):
            os._exit(7)
        divisor = self._spoilt(agent, 1, raises=0)
        return self._spoilt(agent, 1 / divisor, infinite=np.inf, vector=[1, 2], unpaid=None)

    def info(self, agent):
        mask = self._spoilt(agent, [1, 1, 1], empty_mask=[0, 0, 0], short_mask=[1, 1])
        return {"load": self._spoilt(agent, 0, info=np.nan), "action_mask": mask}

    def state(self):
        return self._spoilt("a_1", np.zeros(2), state=np.zeros(5))

    def step(self, actions):
        result = super().step(actions)
        stranger = (result[0], {"b_7": 1}, *result[2:])
        return self._spoilt("a_1", result, old_api=result[:4], stranger=stranger)


class Relay(AECEnv):
    """Moves follow `script`: who moves, who is paid 1 for it, and who then dies.

    Everyone is shown the move's number and their own, in one shared array.
    """

    metadata = {"name": "relay"}

    def __init__(self, script):
        super().__init__()
        self.script = script
        self.possible_agents = sorted({mover for mover, _, _ in script})
        self.shared = np.zeros(2, np.float32)

    def observation_space(self, agent):
        return VECTOR

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        self.shared[:] = self.t, self.possible_agents.index(agent)
        return self.shared

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, list(self.possible_agents)
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, start) for start in (0, 0, False, False)
        )
        self.infos = {agent: {} for agent in self.agents}
        self.agent_selection = self.script[0][0]

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        mover, paid, dying = self.script[self.t]
        self.t += 1
        self.rewards = {agent: int(agent in paid) for agent in self.agents}
        self.terminations |= dict.fromkeys(dying, True)
        self.infos = {agent: {"moves": 1} if agent == mover else {} for agent in self.agents}
        self._accumulate_rewards()
        self.agent_selection = self.script[self.t % len(self.script)][0]
        self._deads_step_first()
