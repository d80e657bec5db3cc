"""A one-step task for constraints, shaping and objectives that are functions."""

import torch
from gymnasium import spaces

import algatross
from algatross.environments.randomness import uniform


class Dial(algatross.BatchedEnv):
    """One agent sets x in [0, 1]. `up` is x, `down` is 1 − x, and `cost` is x plus some noise.

    `prize` is 1 only when x is over 0.9.
    """

    def __init__(self, num_worlds, device="cpu", noise: float = 0.0):
        super().__init__(num_worlds, device)
        self.noise, self.errors = noise, torch.zeros(1, num_worlds)
        self.spec = algatross.EnvSpec(
            agents=("setter_0",),
            observation_spaces=[spaces.Box(0, 1, (1,))],
            action_spaces=[spaces.Box(0, 1, (1,))],
            max_steps=1,
            utilities=("reward", "up", "down", "cost", "prize", "nothing"),
            fixed_length=True,
        )

    def reset(self, seeds, where=None):
        errors = self.noise * (2 * uniform(seeds, 1) - 1)
        self.errors = errors if where is None else errors.where(where, self.errors)
        return algatross.Observation(torch.zeros(1, 1, self.num_worlds))

    def step(self, actions):
        x = actions[0].clamp(0, 1)
        values = [x, x, 1 - x, x + self.errors, (x > 0.9).float(), 0 * x]
        utilities = dict(zip(self.spec.utilities, values, strict=True))
        ended, seen = torch.ones_like(x, dtype=torch.bool), torch.zeros(1, 1, self.num_worlds)
        return algatross.Transition(algatross.Observation(seen), utilities, ended, ~ended, ended[0])


def dial(algorithm="moaim", noise=0.0, steps=30_000, **mainland):
    return {
        "algorithm": algorithm,
        "env": {"name": f"{__name__}:Dial", "params": {"noise": noise}},
        "ray": {"address": "inline"},
        "device": "cpu",
        "max_env_steps": steps,
        "ckpt_interval_epochs": 100,
        "plot_interval_epochs": 0,
        "policy": {"hidden": [8]},
        "learner": {
            "lr": 0.02,
            "num_envs": 64,
            "rollout_steps": 2,
            "sgd_epochs": 1,
            "minibatches": 1,
        },
        "mainlands": {"m": {"objectives": {"up": "max"}} | mainland},
    }


def near_a_quarter(totals):
    return -abs(totals["up"] - 0.25)


algatross.register_objective("near_a_quarter", near_a_quarter)
