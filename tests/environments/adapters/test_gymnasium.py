"""Environments of Gymnasium and MO-Gymnasium, against those libraries themselves."""

import gymnasium
import mo_gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import algatross
from algatross.config import registry
from algatross.core.errors import ConfigError, EnvError
from algatross.environments.catalogue import needs_trust
from examples.environments.signalling import Signalling
from tests.support.playing import (
    CPU,
    assert_same_rollout,
    opened,
    random_rollout,
    same_action,
    started,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("name", "params", "objectives", "terminates"),
    [
        ("gymnasium/CartPole-v1", {}, 1, True),
        ("gymnasium/Pendulum-v1", {"max_episode_steps": 7}, 1, False),
        ("gymnasium/Blackjack-v1", {}, 1, True),
        ("gymnasium/Taxi-v3", {"max_episode_steps": 9}, 1, False),
        ("mo_gymnasium/deep-sea-treasure-concave-v0", {}, 2, True),
        ("mo_gymnasium/fruit-tree-v0", {"depth": 5}, 6, True),
        ("mo_gymnasium/minecart-v0", {"max_episode_steps": 12}, 3, False),
    ],
)
def test_a_task_is_played_as_its_library_plays_it(name, params, objectives, terminates):
    source, original = opened(name, params), mo_gymnasium.make(name.partition("/")[2], **params)
    spec, generator = source.spec, np.random.default_rng(0)
    rewards = [each for each in spec.utilities if each.startswith("reward")]
    assert (spec.agents, len(rewards)) == (("agent_0",), objectives)
    assert spec.max_steps == (original.spec.max_episode_steps or 1000)

    env, seen = started(source, seeds=[11])
    observation, _ = original.reset(seed=11)
    (codec,), done = spec.action_codecs, False
    while True:
        expected = spec.observation_codecs[0].encode(observation)
        np.testing.assert_array_equal(seen.features[:, 0, 0], expected)
        if done:
            break
        flat = same_action(env)
        flat[:, 0, 0] = torch.from_numpy(codec.sample(generator))
        result = env.step(flat)
        observation, reward, *flags, _ = original.step(codec.decode(flat[:, 0, 0].numpy()))
        ours = [result.utilities[each].item() for each in rewards]
        np.testing.assert_allclose(ours, np.ravel(reward), rtol=1e-6)
        assert [result.terminated.item(), result.truncated.item()] == flags
        seen, done = result.observation, result.done.item()
    assert flags == [terminates, not terminates]


def test_worker_processes_play_the_same():
    alone, shared = (opened("mo_gymnasium/fishwood", workers=count) for count in (1, 2))
    assert_same_rollout(random_rollout(alone, 6, worlds=4), random_rollout(shared, 6, worlds=4))


def test_a_task_is_drawn():
    env = opened("gymnasium/CartPole-v1").make(1, CPU, True)
    env.reset(torch.tensor([0]))
    assert env.render().shape == (400, 600, 3)


class Coin(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, prize: float = 1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, np.array([self.prize, action]), True, False, {}


def test_a_users_class_is_opened_by_its_path_and_by_its_id(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Coin-v2", f"{__name__}:Coin", kwargs={"prize": 3})
    monkeypatch.setitem(gymnasium.registry, "Coin-v2", spec)
    for name, params in [(f"{__name__}:Coin", {"prize": 3}), (f"gymnasium/{__name__}:coin", {})]:
        env, _ = started(opened(name, params))
        paid = env.step(same_action(env, 1)).utilities
        assert (paid["reward_0"].item(), paid["reward_1"].item()) == (3, 1)
        assert needs_trust(name)
    assert not needs_trust("gymnasium/CartPole-v1")
    assert not needs_trust("mo_gymnasium/fruit-tree-v0")


def test_rllibs_environment_in_a_gymnasium_wrapper_keeps_its_agents(monkeypatch):
    monkeypatch.setitem(
        registry._registered["env"], "mine", lambda: gymnasium.Wrapper(Signalling())
    )
    assert opened("mine").spec.agents == ("scout", "runner")


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("gymnasium/CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("gymnasium/fruit-tree-v0", {}, "write mo_gymnasium/<id>"),
        ("mo_gymnasium/fruit-tree-v9", {}, "Did you mean 'fruit-tree-v0'"),
        ("gymnasium/nowhere:CartPole-v1", {}, "cannot import 'nowhere'"),
        ("mo_gymnasium/mo-highway-v0", {}, "No module named 'highway_env'"),
        ("mo_gymnasium/fruit-tree-v0", {"dept": 5}, "Did you mean 'depth'"),
        ("mo_gymnasium/fruit-tree-v0", {"depth": 3}, "Depth must be 5, 6 or 7"),
    ],
)
def test_a_wrong_name_or_parameter_gets_its_cause(name, params, message):
    with pytest.raises(ConfigError, match=message):
        opened(name, params)


def test_a_reward_space_makes_objectives_of_the_rewards_and_the_old_api_is_refused(monkeypatch):
    monkeypatch.setattr(Coin, "action_space", spaces.Tuple([spaces.Discrete(2)] * 2))
    monkeypatch.setattr(Coin, "step", lambda *_: (0, [1, 1], True, False, {}))
    assert opened(f"{__name__}:Coin").spec.agents == ("agent_0", "agent_1")
    monkeypatch.setattr(Coin, "reward_space", spaces.Box(0, 1, (2,)), raising=False)
    assert opened(f"{__name__}:Coin").spec.utilities == ("reward_0", "reward_1")
    monkeypatch.setattr(Coin, "step", lambda *_: (0, 1, True, {}))
    with pytest.raises(ConfigError, match=r"truncated, info\), but returned 4 values"):
        opened(f"{__name__}:Coin")
    monkeypatch.setattr(Coin, "action_space", spaces.Discrete(2))
    with pytest.raises(EnvError, match=r"truncated, info\), but returned 4 values"):
        opened(f"{__name__}:Coin")


def test_ppo_learns_cartpole_and_its_team_balances_gymnasiums_own(tmp_path):
    config = {
        "algorithm": "ippo",
        "env": {
            "name": "gymnasium/CartPole-v1",
            "params": {"max_episode_steps": 100},
            "workers": 1,
        },
        "ray": {"address": "inline"},
        "log_dir": str(tmp_path),
        "epochs": 1,
        "front": {"episodes": 4},
        "learner": {"updates_per_epoch": 20},
    }
    team = algatross.load_team(algatross.train(config, progress=False))
    env = gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=5)
    for _ in range(90):  # Random play lasts about 22 steps.
        observation, _, fell, *_ = env.step(team.act({"agent_0": observation})["agent_0"])
        assert not fell
