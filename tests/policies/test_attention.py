import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

import algatross
from algatross import EnvSpec, Observation
from algatross.core.errors import InputError
from algatross.core.spaces import ObservationCodec
from algatross.environments.randomness import hash_counters
from algatross.experiments.jobs import prepare_job
from algatross.policies.attention import Attention
from algatross.policies.tokens import Entities
from tests.support.archipelago import orchard, reports
from tests.support.toy_worlds import Toy, vector

# Two own entries, three landmarks, two others' positions, one more own entry, their speeds.
TOKENS = {
    "landmarks": Entities(start=2, count=3, size=2),
    "others": Entities(start=[8, 13], count=2, size=[2, 1]),
}
PICTURE = spaces.Box(0, 1, (8, 8, 1))
MIXED = ObservationCodec(spaces.Tuple([vector(5), PICTURE, vector(1)]))
PAIRS = {"pairs": Entities(start=1, count=2, size=2)}
NETWORKS = {
    "tokens": (15, {"tokens": TOKENS}),
    "two layers": (15, {"tokens": TOKENS, "layers": 2, "heads": 2}),
    "no entries of its own": (6, {"tokens": {"all": Entities(start=0, count=3, size=2)}}),
    "no params": (15, {}),
    "one entry": (1, {}),
    "only a picture": (64, {"images": ObservationCodec(PICTURE).images}),
    "tokens before a picture": (70, {"images": MIXED.images, "tokens": PAIRS}),
}


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def network(name):
    inputs, params = NETWORKS[name]
    return Attention(inputs, 3, (16,), "tanh", **params)


@pytest.mark.parametrize("name", ["tokens", "two layers"])
def test_order_matters_between_kinds_of_token_and_not_within_one(name):
    attention, x = network(name), torch.randn(7, 15)

    def swapped(*pairs):
        order = list(range(15))
        for a, b in pairs:
            order[a], order[b] = b, a
        return attention(x[:, order])

    assert_close(swapped((2, 6), (3, 7)), attention(x))
    assert_close(swapped((8, 10), (9, 11), (13, 14)), attention(x))
    assert not swapped((8, 10), (9, 11)).allclose(attention(x), atol=1e-3)
    assert not swapped((2, 8), (3, 9)).allclose(attention(x), atol=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_entry_counts_and_a_stack_equals_its_networks_run_alone(name):
    networks = [network(name) for _ in range(3)]
    weights, _ = torch.func.stack_module_state(networks)
    x = torch.randn(3, NETWORKS[name][0], 4, requires_grad=True)
    outputs, _ = networks[0].stacked(weights, x, None)
    outputs.square().sum().backward()
    assert x.grad.abs().sum((0, 2)).all()
    for k, each in enumerate(networks):
        alone = each(x[k].T)
        alone.square().sum().backward()
        assert_close(outputs[k].T, alone)
        for key, parameter in each.named_parameters():
            assert_close(weights[key].grad[k], parameter.grad, atol=1e-4, rtol=1e-4)


class Lineup(Toy):
    """One step: each of two agents sees four (flag, sign) tokens, and names the flagged sign."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        agents = ("agent_0", "agent_1")
        self.spec = EnvSpec(agents, [vector(8)] * 2, [spaces.Discrete(2)] * 2, 1, fixed_length=True)

    def observe(self):
        draws = hash_counters(self.seeds, torch.arange(10).view(5, 2, 1))
        flags, signs = torch.arange(4)[:, None, None] == draws[4] % 4, draws[:4] % 2 == 1
        self.answers = (flags & signs).any(0)
        return Observation(torch.stack([flags, signs], 1).flatten(0, 1).float())

    def step(self, actions):
        return self.outcome(actions[0] == self.answers, self.t >= 0)


LINEUP = {
    "name": "attention",
    "params": {"tokens": {"suspects": {"start": 0, "count": 4, "size": 2}}, "width": 16},
}


def lineup(algorithm, network):
    return {
        "algorithm": algorithm,
        "env": f"{__name__}:Lineup",
        "ray": {"address": "inline"},
        "device": "cpu",
        "front": {"episodes": 128},
        "policy": {"hidden": [16], "actor": network, "critic": network},
        "learner": {"lr": 0.01, "num_envs": 128, "rollout_steps": 1, "minibatches": 1},
    }


@pytest.mark.parametrize(("algorithm", "network"), [("mappo", LINEUP), ("ippo", "attention")])
@pytest.mark.slow
def test_it_finds_the_flagged_token_and_its_team_loads(algorithm, network, tmp_path):
    """Following the majority of the signs would earn 0.69."""
    settings = [f"log_dir={tmp_path}", "epochs=1", "learner.updates_per_epoch=25"]
    run = algatross.train(lineup(algorithm, network), settings)
    team, env = algatross.load_team(run), Lineup(50)
    features = env.reset(torch.arange(50)).features
    chosen = [team.act({"agent_0": seen.numpy()})["agent_0"] for seen in features[:, 0].T]
    assert (torch.tensor(chosen) == env.answers[0]).float().mean() > 0.95


def test_it_finds_the_flagged_token_inside_moaim():
    config = orchard(**lineup("moaim", LINEUP), candidate_updates=12, fitness_episodes=64)
    config |= {
        "selection": {"episodes": 64},
        "emitters": {"name": "gaussian", "params": {"sigma": 0.02, "batch_size": 2}},
        "islands": {"witness": {"plays": "agent"}},
        "mainlands": {"pair": {"team": ["agent"], "objectives": {"reward": "max"}}},
    }
    assert reports(config, epochs=1)[-1].metrics["pair/best/reward"] > 0.95


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("{tokens: {a: {start: 2, count: 4, size: 2}}}", "needs 10 entries, but the input has 8"),
        (
            "{tokens: {a: {start: 0, count: 2, size: 2}, b: {start: 3, count: 1, size: 1}}}",
            "entry 3 is in both tokens.b and tokens.a",
        ),
        ("{tokens: {a: {start: [0, 4], count: 2, size: 2}}}", "one size for each start"),
        ("{tokens: {a: {start: 0, size: 2}}}", "count"),
        ("{width: 30}", "4 heads cannot share a width of 30"),
    ],
)
def test_tokens_that_do_not_fit_are_refused(params, message):
    with pytest.raises(InputError, match=message):
        prepare_job(
            lineup("ippo", "attention"), [f"policy.actor={{name: attention, params: {params}}}"]
        )
