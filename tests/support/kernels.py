"""Policies whose sizes leave every kind of remainder in a kernel's tiles."""

import torch
from gymnasium import spaces

from tests.support.learners import policy_for

HYBRID = spaces.Tuple([spaces.Box(-3, 5, (2,)), spaces.MultiDiscrete([2, 7, 3])])
TOKENS = {
    "near": {"start": [0, 7], "count": 3, "size": [2, 1]},
    "far": {"start": 10, "count": 2, "size": 1},
}
NEAREST = {"name": "nearest", "params": {"tokens": TOKENS}}


def case(inputs, actions, masked=False, **settings):
    """Return a function that makes a policy, and says whether its actions are masked."""
    return lambda: (policy_for(spaces.Box(-9, 9, (inputs,)), actions, **settings), masked)


CASES = {
    "spread": case(18, spaces.Discrete(5), hidden=(64, 64)),
    "continuous": case(5, spaces.Box(0, 1, (3,)), hidden=(13, 9, 7), activation="relu"),
    "hybrid": case(3, HYBRID, hidden=(11,), activation="elu"),
    "masked": case(7, HYBRID, True, normalise_observations=False),
    "linear": case(1, spaces.Discrete(2), True, hidden=()),
    "nearest": case(13, spaces.Discrete(4), actor=NEAREST, critic=NEAREST),
}


def random_genomes(policy, count):
    """Return genomes far from where training starts: every bias, log σ and normaliser differs."""
    draws = torch.Generator().manual_seed(0)
    genomes = torch.stack([policy.new_genome(n) for n in range(count)])
    return genomes + 0.1 * torch.randn(genomes.shape, generator=draws)


def random_mask(*shape):
    """Return a random action mask, in which some choices have no allowed option."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)) < 0.6
