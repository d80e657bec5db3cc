"""One-step games, in which every agent sees the same thing."""

import torch
from gymnasium import spaces

from algatross import BatchedEnv, EnvSpec, Observation, Transition


class Matrix(BatchedEnv):
    """All agents earn the entry of `payoffs` that their choices index."""

    def __init__(self, num_worlds, device="cpu", payoffs=((0, 2), (2, -1))):
        super().__init__(num_worlds, device)
        self.payoffs = torch.tensor(payoffs, dtype=torch.float32)
        count = self.payoffs.ndim
        self.spec = EnvSpec(
            agents=[f"agent_{i}" for i in range(count)],
            observation_spaces=[spaces.Box(0, 1, (1,))] * count,
            action_spaces=[spaces.Discrete(n) for n in self.payoffs.shape],
            max_steps=1,
            fixed_length=True,
        )

    def reset(self, seeds, where=None):
        return Observation(torch.zeros(1, self.payoffs.ndim, self.num_worlds))

    def step(self, actions):
        reward = self.payoffs[tuple(actions[0].long())].expand_as(actions[0])
        over = torch.ones_like(reward, dtype=torch.bool)
        return Transition(self.reset(None), {"reward": reward}, over, ~over, over[0])


class Secret(Matrix):
    """The reward is a number that only the global state holds."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.spec = EnvSpec(**{**vars(self.spec), "state_size": 1})

    def reset(self, seeds, where=None):
        if seeds is not None:
            self.secret = (seeds % 2).float()[None]
        return Observation(super().reset(seeds).features, state=self.secret)

    def step(self, actions):
        result = super().step(actions)
        return Transition(**{**vars(result), "utilities": {"reward": self.secret.expand(2, -1)}})


ROCK_PAPER_SCISSORS = ((0, -1, 1), (1, 0, -1), (-1, 1, 0))


class ZeroSum(Matrix):
    """`agent_0` wins what `agent_1` loses, plus noise that depends on the episode alone.

    Each agent's `cost` is the number of its choice.
    """

    def __init__(self, num_worlds, device="cpu", payoffs=ROCK_PAPER_SCISSORS, noise=0.0):
        super().__init__(num_worlds, device, payoffs)
        self.spec = EnvSpec(**{**vars(self.spec), "utilities": ("reward", "cost")})
        self.noise = noise

    def reset(self, seeds, where=None):
        if seeds is not None:
            self.luck = self.noise * (2 * (seeds % 2) - 1)
        return super().reset(seeds)

    def step(self, actions):
        result = super().step(actions)
        won = result.utilities["reward"] + self.luck
        won[1:] *= -1
        return Transition(**{**vars(result), "utilities": {"reward": won, "cost": actions[0]}})


def duel(payoffs=ROCK_PAPER_SCISSORS, noise=0.0, **changes):
    """A config in which each agent of `ZeroSum` has a mainland, named `rows` or `columns`."""
    sides = {"rows": "agent_0", "columns": "agent_1"}
    return {
        "env": {
            "name": "tests.support.games:ZeroSum",
            "params": {"payoffs": payoffs, "noise": noise},
            "types": {f"{side}_type": [agent] for side, agent in sides.items()},
        },
        "mainlands": {x: {"team": f"{x}_type", "objectives": {"reward": "max"}} for x in sides},
        "ray": {"address": "inline"},
        "seed": 1,
        "epochs": 8,
        "policy": {"hidden": 8},
        "learner": {"lr": 0.02, "num_envs": 32, "rollout_steps": 2, "minibatches": 1},
        "refinement": {"updates": 5},
        "candidate_updates": 1,
        "n_teams": 4,
        "front": {"episodes": 16},
    } | changes
