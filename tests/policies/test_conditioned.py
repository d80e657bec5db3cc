"""Folding a conditioned policy gives ordinary genomes that act as it does."""

import pytest
import torch
from gymnasium import spaces

import algatross
from algatross.config.learning import PolicyConfig
from algatross.policies.conditioned import ConditionedPolicy
from algatross.policies.controllers import Actor
from algatross.policies.stacked import CPU
from algatross.policies.teams import PolicySpec

VECTOR = spaces.Box(-1, 1, (6,))
MIXED = spaces.Dict(
    {"a": spaces.Box(0, 1, (8, 8, 1)), "b": VECTOR, "action_mask": spaces.MultiBinary(3)}
)
TOKENS = {"tokens": {"others": {"start": 0, "size": 2, "count": 3}}}


class Own(algatross.Network):
    """One of its layers is used without being called."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last = torch.nn.Linear(inputs, 4), torch.nn.Linear(4, outputs)

    def forward(self, x):
        return self.last(torch.nn.functional.linear(x, self.first.weight, self.first.bias).relu())


@pytest.mark.parametrize(
    ("observations", "config"),
    [
        (VECTOR, {}),
        (VECTOR, {"hidden": []}),
        (VECTOR, {"actor": {"name": "nearest", "params": TOKENS}}),
        (VECTOR, {"actor": "gru"}),
        (VECTOR, {"actor": "attention", "critic": "attention"}),
        (VECTOR, {"actor": f"{__name__}:Own", "critic": f"{__name__}:Own"}),
        (MIXED, {}),
    ],
)
def test_after_training_a_folded_genome_gives_the_conditioned_outputs(observations, config):
    torch.manual_seed(0)
    actions = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))])
    spec = PolicySpec.of(observations, actions, PolicyConfig.model_validate(config))
    policy = ConditionedPolicy(spec, 2, 4, CPU)
    original, actor, genome = policy.original, policy.actor, policy.original.new_genome(1)
    features, conditions = 3 + torch.randn(1, original.observations.size, 5), torch.randn(5, 2)
    joined = torch.cat([features, conditions.T[None]], 1)

    def outputs(stacked, genomes, inputs):
        acting = Actor(stacked, genomes)
        return acting(inputs, acting.initial_state(len(genomes), inputs.shape[2]), None, None)[1]

    lifted = policy.lift(genome, 0, 0.0)
    start = outputs(original, genome[None], features)
    assert torch.allclose(outputs(actor, lifted, joined), start, atol=1e-6)

    policy.observe(lifted, joined, torch.ones(1, 1, 5))
    weights = actor.weights(lifted[:, : actor.trained_size]).trainable()
    state = Actor(actor, lifted).initial_state(1, 5)
    loss = actor.actor.stacked(weights.actor, actor.input_scaling(lifted)(joined), state)[0].sum()
    gradients = torch.autograd.grad(loss, weights.parts(), materialize_grads=True)
    for part, gradient in zip(weights.parts(), gradients, strict=True):
        part.detach().add_(0.05 * gradient.sign())

    folded = policy.fold(lifted, conditions, genome)
    found = outputs(original, folded, features.permute(2, 1, 0))[..., 0]
    assert torch.allclose(found, outputs(actor, lifted, joined)[0].T, atol=1e-4)
    assert not torch.equal(folded[0], folded[1])
    critic = slice(original.actor_size, original.trained_size)
    assert torch.equal(folded[3, critic], genome[critic])
    assert policy.critic.head.outputs == 4
