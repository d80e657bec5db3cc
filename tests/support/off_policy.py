"""Tiny games, and a policy manager for any of them, for the off-policy learners."""

import torch
from gymnasium import spaces

from algatross.algorithms.single_team.manager import PolicyManager
from algatross.algorithms.single_team.plan import plan_single_team
from algatross.config.loader import read_tree, to_config
from algatross.core.protocol import Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.runners import VecEnvCache
from tests.support.toy_worlds import Toy, vector

CONTINUOUS = ("haddpg", "hatd3", "maddpg", "matd3")
ALGORITHMS = ("hasac", *CONTINUOUS, "had3qn")
SMALL = {"num_envs": 32, "rollout_steps": 2, "warmup_steps": 64, "batch_size": 64, "lr": 0.01}


def managed(algorithm, source, learner=None, device="cpu", **top):
    """Return a policy manager for a tiny configuration, and its first learner."""
    policy = {"hidden": [16], "activation": "tanh"}
    given = {"algorithm": algorithm, "env": "simple_spread", "policy": policy} | top
    config = to_config(read_tree(given | {"learner": SMALL | (learner or {})}))
    plan = plan_single_team(config, source.spec, {}, WorkerContext((), (), 1))
    manager = PolicyManager(plan, VecEnvCache(source, torch.device(device)))
    return manager, manager.learners[0]


def trained(manager, rollouts):
    """Collect and learn from `rollouts` rollouts, and return the last one's metrics."""
    return [manager.learn(manager.collect()) for _ in range(rollouts)][-1]


def greedy_rewards(manager, steps=2):
    """Return each agent's mean reward per step in greedy play."""
    return manager.rewards(manager.collect(steps, explore=False)).mean((0, 2)).tolist()


class Signs(Toy):
    """Two steps. Each agent sees a sign of its own, and earns up to 1 for repeating it.

    A number repeats it with 12 or 18, and a choice with 0 or 1; a choice of 2 is forbidden,
    though it would pay best. `right` also sees more. If they are `rivals`, an agent loses twice
    what the other earns. If `delayed`, only the first step's action counts, and is paid in the
    second.
    """

    def __init__(
        self,
        num_worlds,
        device="cpu",
        discrete: bool = False,
        rivals: bool = False,
        delayed: bool = False,
        unit: float = 1.0,
    ):
        super().__init__(num_worlds, device)
        self.discrete, self.rivals, self.delayed, self.unit = discrete, rivals, delayed, unit
        actions = spaces.Discrete(3) if discrete else spaces.Box(10, 20, (1,))
        self.owed = 0
        self.spec = EnvSpec(
            ("left", "right"), [vector(3), vector(4)], [actions] * 2, 2, fixed_length=True
        )

    def signs(self):
        return torch.stack([self.seeds % 2, self.seeds // 2 % 2]).float()

    def observe(self):
        t = self.for_all(self.t.float())
        mask = (torch.arange(3, device=self.device) < 2)[:, None, None].expand(-1, *t.shape)
        features = torch.stack([100 + self.signs(), t, self.owed * t, 0 * t])
        return Observation(features, mask=mask if self.discrete else None)

    def step(self, actions):
        earned = 1 - ((actions[0] - 12 - 6 * self.signs()) / 3).square()
        if self.discrete:
            earned = (actions[0] == self.signs()) + 5.0 * (actions[0] == 2)
        if self.delayed:
            earned, self.owed = 2 * self.owed * self.t, earned
        self.t = self.t + 1
        return self.outcome(self.unit * (earned - 2 * self.rivals * earned.flip(0)), self.t >= 2)


class Matrix(Toy):
    """One step, in which both agents get the payoff of their two choices."""

    def __init__(self, num_worlds, device="cpu", *, payoffs):
        super().__init__(num_worlds, device)
        self.payoffs = torch.tensor(payoffs, device=device)
        actions = [spaces.Discrete(n) for n in self.payoffs.shape]
        self.spec = EnvSpec(("row", "column"), [vector(1)] * 2, actions, 1, fixed_length=True)

    def observe(self):
        return Observation(self.for_all(0.0 * self.t)[None])

    def step(self, actions):
        return self.outcome(self.payoffs[tuple(actions[0].long())], self.t >= 0)


class Treadmill(Toy):
    """Pays 1 a step until it ends after three. Its state counts the steps, if it `has_state`."""

    def __init__(self, num_worlds, device="cpu", *, actions, truncates, has_state=False):
        super().__init__(num_worlds, device)
        self.truncates = truncates
        self.spec = EnvSpec(("solo",), [vector(1)], [actions], 3, state_size=int(has_state))

    def observe(self):
        state = 10.0 * self.t[None] if self.spec.state_size else None
        return Observation(self.for_all(0.0 * self.t)[None], state=state)

    def step(self, actions):
        self.t = self.t + 1
        done = self.t >= 3
        ended, paid = self.for_all(done), {"reward": self.for_all(self.t > 0)}
        flags = ended & (not self.truncates), ended & self.truncates
        return Transition(self.observe(), paid, *flags, done)


class Doors(Toy):
    """Two steps. Each agent is shown one of three doors, and earns 1 in step two if it chose that.

    The second observation shows whether it did, so the first choice's value must be bootstrapped.
    """

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.correct = torch.zeros(2, num_worlds, device=self.device)
        choices = [spaces.Discrete(3)] * 2
        self.spec = EnvSpec(("left", "right"), [vector(5)] * 2, choices, 2, fixed_length=True)

    def doors(self):
        return torch.stack([self.seeds % 3, self.seeds // 3 % 3])

    def observe(self):
        t = self.for_all(self.t.float())
        shown = [(self.doors() == door) * (1 - t) for door in range(3)]
        return Observation(torch.stack([*shown, t, self.correct * t]))

    def step(self, actions):
        reward, self.correct = self.correct * self.t, (actions[0] == self.doors()).float()
        self.t = self.t + 1
        return self.outcome(reward, self.t >= 2)
