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
