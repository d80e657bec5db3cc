"""Small tasks whose true fronts are known and concave, as a user might write them."""

import numpy as np
import torch
from gymnasium import spaces

from algatross import BatchedEnv
from algatross.core.protocol import Observation, Transition
from algatross.core.spec import EnvSpec


class _Task(BatchedEnv):
    """Everyone sees the time, and is paid `first` and `second`, which are both to be maximised."""

    def __init__(self, num_worlds, device, agents, actions, steps):
        super().__init__(num_worlds, device)
        self.shape = (agents, num_worlds)
        self.clock = torch.zeros(num_worlds)
        self.spec = EnvSpec(
            agents=tuple(f"agent_{i}" for i in range(agents)),
            observation_spaces=[spaces.Box(0, 1, (1,))] * agents,
            action_spaces=[actions] * agents,
            max_steps=steps,
            utilities=("reward", "first", "second"),
        )

    def reset(self, seeds, where=None):
        self.clock = self.clock * (0 if where is None else ~where)
        return self.observe()

    def observe(self):
        return Observation((self.clock / self.spec.max_steps).clamp(max=1).expand(1, *self.shape))

    def step(self, actions):
        first, second, ends = self.pay(actions)
        self.clock = self.clock + 1
        done = ends | (self.clock >= self.spec.max_steps)
        pay = {"reward": first + second, "first": first, "second": second}
        pay = {name: x.expand(self.shape) for name, x in pay.items()}
        ended = done.expand(self.shape)
        return Transition(self.observe(), pay, ended, torch.zeros_like(ended), done)


class Dials(_Task):
    """One step. Three agents set a dial each, and one objective is in units 1,000 times smaller."""

    reference, hypervolume = [0, 0], 1000 / 6

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device, 3, spaces.Box(0, 1, (1,)), 1)

    def pay(self, actions):
        u = actions[0].mean(0)
        return 1000 * u**2, (1 - u) ** 2, torch.zeros_like(u, dtype=torch.bool)


class Votes(_Task):
    """One step. Three agents vote from 0 to 4, so most of the 13 points need unlike members."""

    _shares = np.arange(13) / 12
    reference = [0, 0]
    hypervolume = float(np.diff(_shares**2) @ (1 - _shares[1:]) ** 2)

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device, 3, spaces.Discrete(5), 1)

    def pay(self, actions):
        u = actions[0].mean(0) / 4
        return u**2, (1 - u) ** 2, torch.zeros_like(u, dtype=torch.bool)


class Treasure(_Task):
    """Digging at step t of ten ends the episode and finds t². Every step costs 1."""

    reference = [0, -11]
    hypervolume = float(sum(t * t for t in range(1, 11)))

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device, 1, spaces.Discrete(2), 10)

    def pay(self, actions):
        digs = actions[0, 0] == 1
        return (self.clock + 1) ** 2 * digs, -torch.ones_like(self.clock), digs


class ZDT2(_Task):
    """After Zitzler, Deb and Thiele (2000), over four steps.

    One entry of each action chooses the place on the front. The other must follow the time, or
    else the second objective suffers.
    """

    reference, hypervolume = [-1, -1], 1 / 3

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device, 2, spaces.Box(0, 1, (2,)), 4)
        self.sums = torch.zeros(2, num_worlds)

    def pay(self, actions):
        error = (actions[1] - 0.2 - 0.2 * self.clock).square().mean(0)
        self.sums = self.sums * (self.clock > 0) + torch.stack([actions[0].mean(0), error]) / 4
        x, g, last = self.sums[0], 1 + self.sums[1], self.clock == 3
        return -x * last, -g * (1 - (x / g) ** 2) * last, last
