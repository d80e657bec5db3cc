import pytest
import ray
import torch
from ray.rllib.utils.pre_checks.env import check_multiagent_environments
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env

from algatross.config.environment import EnvConfig
from algatross.core.errors import EnvError
from algatross.environments.adapters.rllib import as_rllib_env, register_environments
from algatross.environments.catalogue import open_environment
from tests.support.playing import opened, same_action, started


def create(name, **env_config):
    return _global_registry.get(ENV_CREATOR, name)(env_config)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", ["simple_tag", "simple_spread"])
def test_registered_native_task_passes_rllibs_check(name, continuous):
    was_running = ray.is_initialized()
    register_environments()
    env = create(name, continuous_actions=continuous)
    check_multiagent_environments(env)
    observations, _ = env.reset(seed=0)
    assert all(env.observation_spaces[a].contains(o) for a, o in observations.items())
    assert env.action_spaces["agent_0"].shape == ((5,) if continuous else ())
    assert env.render().shape == (360, 360, 3)
    assert ray.is_initialized() == was_running


def test_env_config_overrides_the_registered_parameters():
    name = "algatross.environments.native.tag:SimpleTag"
    register_environments(EnvConfig(name=name, params={"num_good": 2, "num_adversaries": 2}))
    assert create(name, num_adversaries=1).possible_agents == ["adversary_0", "agent_0", "agent_1"]


def test_episode_is_the_batched_one_of_the_same_seed():
    source = open_environment(EnvConfig(name="simple_spread", max_steps=3))
    env, batched = as_rllib_env(source), source.make(1, torch.device("cpu"), False)
    env.reset(seed=7)
    batched.reset(torch.tensor([7]))
    for step in (1, 2, 3):
        observations, rewards, terminated, truncated, infos = env.step(dict.fromkeys(env.agents, 2))
        expected = batched.step(torch.full((1, 3, 1), 2.0))
        assert observations["agent_1"].tolist() == expected.observation.features[:, 1, 0].tolist()
        assert rewards["agent_1"] == expected.utilities["reward"][1, 0]
        assert infos["agent_1"]["coverage"] == expected.utilities["coverage"][1, 0]
        assert (terminated["__all__"], truncated["__all__"]) == (False, step == 3)
    with pytest.raises(EnvError, match="reset"):
        env.step({})


def test_unseeded_resets_differ_and_follow_from_the_last_seed():
    env = as_rllib_env(open_environment(EnvConfig(name="simple_spread")))
    runs = [[env.reset(seed=s)[0]["agent_0"].tolist() for s in (3, None, None)] for _ in range(2)]
    assert runs[0] == runs[1]
    assert len({tuple(start) for start in runs[0]}) == 3


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("pettingzoo/classic.tictactoe_v3", {}),
        ("pettingzoo/mpe2.simple_speaker_listener_v4", {"continuous_actions": True}),
        ("Lives", {"steps": {"A": [1], "B": [1, 2, 3], "late": [2, 3]}}),
        ("Thrifty", {}),
    ],
)
def test_an_adapted_environment_passes_rllibs_check(name, params):
    check_multiagent_environments(as_rllib_env(opened(name, params)))


@pytest.mark.parametrize("name", ["Dice", "pettingzoo/classic.tictactoe_v3", "simple_tag"])
def test_an_environment_is_unchanged_by_a_trip_through_rllib(name):
    source = opened(name)
    register_env("round_trip", lambda _: as_rllib_env(source, render=False))
    episodes = []
    for each in (source, opened("rllib/round_trip")):
        env, seen = started(each, seeds=[5, 6])
        episodes.append([])
        for _ in range(7):
            allowed = torch.ones(1, 1, 1) if seen.mask is None else seen.mask.float()
            result = env.step(same_action(env) + allowed.argmax(0))
            ends = result.terminated, result.truncated, result.done
            episodes[-1].append((seen.features, result.utilities["reward"], *ends))
            seen = env.reset(torch.tensor([7, 8]), result.done)
    torch.testing.assert_close(*episodes)


def test_a_vector_reward_is_summed_or_weighted():
    source = opened("Paid", {"rewards": [[1, 10]]})
    for weights, expected in [(None, 11), ({"reward_0": 2, "reward_1": -1}, -8)]:
        env = as_rllib_env(source, weights)
        env.reset(seed=0)
        _, rewards, _, _, infos = env.step({"a_0": 0, "a_1": 0})
        assert (rewards["a_0"], infos["a_0"]["reward_1"]) == (expected, 10)


def test_the_public_functions_take_a_name_or_an_env_block():
    import algatross
    from algatross.environments.adapters.rllib_registry import find_creator

    block = {"name": "pettingzoo/mpe2.simple_spread_v4", "params": {"N": 2}}
    algatross.register_environments(block)
    assert find_creator(block["name"])({}).agents == ["agent_0", "agent_1"]
    env = algatross.rllib_env("simple_spread", reward={"effort": -2})
    env.reset(seed=0)
    assert set(env.step(dict.fromkeys(env.agents, 1))[1].values()) == {-2}
