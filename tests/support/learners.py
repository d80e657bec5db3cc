"""Wires an environment, a stack of genomes and PPO together, and holds users' networks."""

import pytest
import torch
from torch import nn

from algatross.algorithms.learners.on_policy.experience import take_experience
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.environments.runners import RolloutCollector
from algatross.policies.controllers import NetworkController
from algatross.policies.networks import Network
from algatross.policies.stacked import CPU, StackedPolicy
from algatross.policies.teams import PolicySpec


def policy_for(observations, actions, device=CPU, **settings):
    config = PolicyConfig(**{"hidden": (16,), **settings})
    return StackedPolicy(PolicySpec.of(observations, actions, config), device)


def named(policy, genomes):
    """Views into (K, G) genomes, by the names of the layout."""
    sizes = [torch.Size(shape).numel() for shape in policy.layout.values()]
    parts = zip(policy.layout.items(), genomes.split(sizes, 1), strict=True)
    return {name: part.view(len(genomes), *shape) for (name, shape), part in parts}


def constant_genome(policy, outputs):
    """A (G,) genome whose actor gives `outputs`, whatever it sees."""
    genome = policy.new_genome(0)
    parts = named(policy, genome[None])
    parts["actor.head.weight"].zero_()
    parts["actor.head.bias"][0] = torch.tensor(outputs)
    return genome


class Learners:
    """`count` learners, each of which plays every agent in an equal share of the worlds."""

    def __init__(self, env, count=1, policy=None, **learner):
        spec, self.env, self.config = env.spec, env, LearnerConfig(**learner)
        spaces = spec.observation_spaces[0], spec.action_spaces[0]
        self.policy = policy_for(*spaces, env.device, **(policy or {}))
        self.genomes = torch.stack([self.policy.new_genome(n) for n in range(count)]).to(env.device)
        cells = torch.arange(len(spec.agents) * env.num_worlds, device=env.device)
        self.cells = cells.view(len(spec.agents), count, -1).transpose(0, 1).flatten(1)
        self.controller = NetworkController(self.policy, self.genomes, self.cells, exploring=True)
        self.collector = RolloutCollector(env, [self.controller], 0, ["reward"])
        self.ppo = StackedPPO(self.policy, self.genomes, self.config)

    def collect(self):
        self.controller.load(self.genomes)
        self.rollout = self.collector.collect(self.config.rollout_steps)
        return take_experience(self.controller, self.rollout, self.rollout.utilities[:, 0])

    def train(self, updates):
        for update in range(updates):
            self.metrics = self.ppo.update(self.collect(), update)
        return self

    def greedy_returns(self):
        """(count,) mean returns on fresh episodes."""
        controller = NetworkController(self.policy, self.genomes, self.cells)
        rollout, live = RolloutCollector(self.env, [controller], 12345, ["reward"]).run_episodes()
        returns = (rollout.utilities[:, 0] * live[:, None]).sum(0)
        return returns.flatten()[self.cells].mean(1)


class Residual(Network):
    def __init__(self, inputs: int, outputs: int, width: int = 16):
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, width), nn.LayerNorm(width)
        self.inner = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Dropout(0.5))
        self.last = nn.Linear(width, outputs)
        self.register_buffer("damping", torch.tensor(0.1))

    def forward(self, x):
        x = self.first(x)
        return self.damping * self.last(self.norm(x + self.inner(x)))


class Remembering(Network):
    state_size = 12

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.cell = nn.GRUCell(inputs, self.state_size)
        self.last = nn.Linear(self.state_size, outputs)

    def forward(self, x, state):
        state = self.cell(x, state)
        return self.last(state), state


# vmap runs nn.GRUCell once for each genome, and says so.
LOOPED_CELL = pytest.mark.filterwarnings("ignore:There is a performance drop")
RESIDUAL = f"{__name__}:Residual"
REMEMBERING = f"{__name__}:Remembering"
