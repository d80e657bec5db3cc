import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.testing import assert_close

from algatross.config.learning import PolicyConfig
from algatross.core.errors import ConfigError
from algatross.policies.networks import Network
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicySpec, Teams
from tests.support.learners import RESIDUAL, named, policy_for
from tests.support.toy_worlds import vector


class WrongWidth(Network):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs + 1)

    def forward(self, x):
        return self.layer(x)


class Branching(WrongWidth):
    def forward(self, x):
        return self.layer(x)[:, 1:] if x.sum() > 0 else x


class WrongState(WrongWidth):
    state_size = 4

    def forward(self, x, state):
        return self.layer(x)[:, 1:], state[:, 1:]


class Empty(Network):
    def __init__(self, inputs, outputs):
        super().__init__()


class Failing(Network):
    def __init__(self, inputs, outputs):
        raise RuntimeError("no licence")


def test_a_genome_holds_the_actor_then_the_critic_then_the_normalisers():
    policy = policy_for(vector(3), vector(2), hidden=[4], log_std_init=-1)
    assert policy.actor_size == (3 * 4 + 4) + (4 * 2 + 2) + 2
    assert policy.trained_size == policy.actor_size + (3 * 4 + 4) + (4 + 1)
    assert policy.size == policy.trained_size + (3 + 3 + 1) + 3
    genome = policy.new_genome(0)
    assert genome[policy.actor_size - 2 : policy.actor_size].tolist() == [-1, -1]
    assert genome[policy.trained_size :].tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 1, 0]


def test_new_weights_are_orthogonal_with_a_small_policy_head():
    policy = policy_for(vector(8), vector(2), hidden=[4])
    parts = named(policy, policy.new_genome(0)[None])
    for name, gain in {
        "actor.layers.0": math.sqrt(2),
        "actor.head": 0.01,
        "critic.head": 1,
    }.items():
        weight = parts[f"{name}.weight"][0] / gain
        assert_close(weight @ weight.T, torch.eye(len(weight)))


def test_a_new_genome_depends_on_its_seed_and_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    policy = policy_for(vector(3), vector(2), actor=RESIDUAL)
    assert torch.equal(policy.new_genome(2**62 + 1), policy.new_genome(2**62 + 1))
    assert not torch.equal(policy.new_genome(1), policy.new_genome(2))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_networks_params_reach_it_and_beat_the_shared_settings():
    actor = {"name": RESIDUAL, "params": {"width": 5}}
    critic = {"name": "mlp", "params": {"hidden": [7]}}
    layout = policy_for(vector(3), vector(2), hidden=[4], actor=actor, critic=critic).layout
    assert (layout["actor.first.weight"], layout["critic.layers.0.weight"]) == ((5, 3), (7, 3))


@pytest.mark.parametrize(
    ("role", "component", "message"),
    [
        ("critic", "gru", "is recurrent, and a critic cannot be"),
        ("actor", "mpl", "Did you mean 'mlp'"),
        ("actor", "torch.nn:Linear", "must be a subclass of algatross.Network"),
        ("actor", {"name": RESIDUAL, "params": {"widht": 5}}, "Did you mean 'width'"),
        ("actor", {"name": "mlp", "params": {"inputs": 5}}, "unknown parameter 'inputs'"),
        ("actor", f"{__name__}:WrongWidth", r"outputs of shape \(N, 2\).*returned \(3, 3\)"),
        ("critic", f"{__name__}:WrongWidth", r"outputs of shape \(N, 1\)"),
        ("actor", f"{__name__}:WrongState", r"state of shape \(N, 4\)"),
        ("actor", f"{__name__}:Branching", "must work under torch.vmap"),
        ("actor", f"{__name__}:Empty", "has no parameters"),
        ("actor", f"{__name__}:Failing", "no licence"),
    ],
)
def test_an_unusable_network_is_refused_when_the_policy_is_made(role, component, message):
    with pytest.raises(ConfigError, match=message) as caught:
        policy_for(vector(3), vector(2), **{role: component})
    assert caught.value.key[0] == role


def test_dict_observations_give_one_vector_in_any_order_and_after_a_reload():
    parts = [("speed", vector(1)), ("gear", spaces.Discrete(2))]
    one, other = (
        PolicySpec.of(spaces.Dict(order), vector(1), PolicyConfig())
        for order in (parts, parts[::-1])
    )
    policy = stacked_policy(PolicySpec.from_json(one.to_json()))
    assert policy is stacked_policy(other)
    for observation in ({"speed": [4.0], "gear": 1}, {"gear": 1, "speed": [4.0]}):
        assert policy.observations.encode(observation).tolist() == [0, 1, 4]


def test_a_spec_fits_only_its_own_spaces():
    spec = PolicySpec.of(vector(3), spaces.Box(0, 1, (2,)), PolicyConfig(hidden=[4]))
    assert spec.fits(vector(3), spaces.Box(0, 1, (2,)))
    assert not spec.fits(vector(4), spaces.Box(0, 1, (2,)))
    assert not spec.fits(vector(3), spaces.Box(0, 2, (2,)))


def test_a_team_stays_together_when_teams_are_picked_joined_and_saved():
    ids = np.arange(3)
    teams = Teams(ids, np.stack([ids, 10 + ids], 1), np.arange(6, dtype="f").reshape(3, 2, 1))
    mixed = Teams.from_arrays((teams[[2]] + teams[:1]).to_arrays("elites"), "elites")
    assert (mixed.ids.tolist(), mixed.source_ids.tolist()) == ([2, 0], [[2, 12], [0, 10]])
    assert mixed.members([1]).genomes.tolist() == [[[5]], [[1]]]
