"""A task whose best make-up is known, as a PettingZoo environment and as a batched one.

A porter who works carries a load worth `worth`, if a guard looks after it. A guard can look after
`ratio` porters. So with a ratio of 2, the best teams of 3 and 6 carry 2 and 4 loads.
"""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import algatross

AGENTS = [f"{kind}_{i}" for kind in ("porter", "guard") for i in range(5)]


class Haulage(ParallelEnv):
    metadata = {"render_modes": []}

    def __init__(self, ratio=2, worth=1.0, obeys=True, inputs=1):
        self.possible_agents, self.ratio, self.worth = AGENTS, ratio, worth
        self.obeys, self.inputs = obeys, inputs

    def observation_space(self, agent):
        return Box(0, 1, (self.inputs,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(options["agents"] if options and self.obeys else AGENTS)
        return self.observe(), {}

    def step(self, actions):
        porters, guards = (sum(x for a, x in actions.items() if a[0] == k) for k in "pg")
        rewards = dict.fromkeys(self.agents, self.worth * min(porters, self.ratio * guards))
        observations, ended = self.observe(), dict.fromkeys(self.agents, True)
        self.agents = []
        return observations, rewards, ended, {}, {}

    def observe(self):
        return {agent: np.ones(self.inputs, np.float32) for agent in self.agents}


class BatchedHaulage(algatross.BatchedEnv):
    spec = algatross.EnvSpec(AGENTS, [Box(0, 1, (1,))] * 10, [Discrete(2)] * 10, max_steps=1)

    def __init__(self, num_worlds, device="cpu", ratio=2, worth=1.0):
        super().__init__(num_worlds, device)
        self.ratio, self.worth = ratio, worth

    def reset(self, seeds, where=None):
        return algatross.Observation(torch.ones(1, 10, self.num_worlds), self.chosen_agents)

    def step(self, actions):
        working = actions[0] if self.chosen_agents is None else actions[0] * self.chosen_agents
        loads = working[:5].sum(0).minimum(self.ratio * working[5:].sum(0))
        ended = torch.ones_like(working, dtype=torch.bool)
        reward = {"reward": self.worth * loads.expand_as(working)}
        return algatross.Transition(self.reset(None), reward, ended, ~ended, ended[0])

    def render(self, world=0):
        return np.full((8, 8, 3), int(self.worth), np.uint8)


def haulage(cls="BatchedHaulage", objectives=None, composition=None, **changes):
    fleet = {"objectives": objectives or {"reward": "max"}}
    fleet["composition"] = composition or {"capacity": 6}
    return {
        "env": {"name": f"tests.support.haulage:{cls}"},
        "ray": {"address": "inline"},
        "policy": {"hidden": [8]},
        "learner": {
            "lr": 0.03,
            "num_envs": 8,
            "rollout_steps": 2,
            "sgd_epochs": 1,
            "minibatches": 1,
        },
        "front": {"episodes": 2},
        "selection": {"episodes": 1},
        "warmup_iterations": 1,
        "candidate_updates": 6,
        "refinement": {"updates": 4},
        "epochs": 6,
        "mainlands": {"fleet": fleet},
    } | changes
