"""Groups from the `env` block, on each kind of environment, and in RLlib's form."""

import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError
from algatross.environments.adapters.rllib import as_rllib_env
from algatross.environments.catalogue import open_environment

PACK = ["adversary_2", "adversary_0"]


class Relay(MultiAgentEnv):
    """Agents 0, 1 and 2 get their action as a reward, and agent n leaves after step n + 1."""

    def __init__(self, config=None):
        super().__init__()
        self.possible_agents = [0, 1, 2]
        self.observation_spaces = dict.fromkeys(range(3), spaces.Box(0, 9, (1,)))
        self.action_spaces = dict.fromkeys(range(3), spaces.Discrete(4))

    def reset(self, *, seed=None, options=None):
        self.agents, self.t = [0, 1, 2], 0
        return {a: np.ones(1, np.float32) for a in self.agents}, {}

    def step(self, actions):
        self.t += 1
        seen = {a: np.full(1, self.t + 1, np.float32) for a in actions}
        ended = {a: self.t > a for a in actions} | {"__all__": self.t == 3}
        return seen, dict(actions), ended, {}, {a: {"baton": 10 * a} for a in actions}


@pytest.fixture(autouse=True)
def relay(monkeypatch):
    monkeypatch.setitem(registry._registered["env"], "relay", Relay)


def rllib_form(name, groups=None, **params):
    config = EnvConfig(name=name, params=params, agent_groups=groups or {})
    return as_rllib_env(open_environment(config), render=False)


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("simple_tag", PACK),
        ("pettingzoo/mpe2.simple_tag_v4", PACK),
        ("pettingzoo/mpe2.simple_speaker_listener_v4", ["listener_0", "speaker_0"]),
        ("vmas/simple_tag", PACK),
        ("momaland/moitem_gathering", ["agent_1", "agent_0"]),
        ("relay", [2, 1]),
    ],
)
def test_a_group_plays_its_members_episode_and_passes_rllibs_check(name, members):
    if name.startswith("momaland"):
        pytest.importorskip("momaland")
    grouped, plain = rllib_form(name, {"team": members}), rllib_form(name)
    check_multiagent_environments(grouped)
    members = [str(member) for member in members]
    others = [agent for agent in plain.possible_agents if agent not in members]
    assert sorted(grouped.possible_agents) == sorted(["team", *others])
    grouped.reset(seed=3), plain.reset(seed=3)
    for seed, space in enumerate(plain.action_spaces.values()):
        space.seed(seed)
    for _ in range(2):
        actions = {agent: space.sample() for agent, space in plain.action_spaces.items()}
        own_seen, own_rewards, *_ = plain.step(actions)
        joint = {"team": tuple(actions[m] for m in members)} | {a: actions[a] for a in others}
        seen, rewards, _, _, infos = grouped.step(joint)
        assert grouped.observation_spaces["team"].contains(seen["team"])
        # The relay's agent 1 leaves in the second step, and is then shown as zeros.
        for member, part in zip(members, seen["team"], strict=True):
            if member != "1":
                np.testing.assert_equal(part, own_seen[member])
        each = [own_rewards[member] for member in members]
        assert rewards["team"] == pytest.approx(sum(each))
        assert [np.sum(r) for r in infos["team"]["_group_rewards"]] == pytest.approx(each)
        assert all(rewards[a] == own_rewards[a] for a in others if a in own_rewards)


def test_a_group_keeps_its_members_infos_and_is_done_when_all_are():
    env = rllib_form("relay", {"team": [1, 0]})
    env.reset(seed=0)
    _, rewards, terminated, _, infos = env.step({"team": (2, 3), "2": 1})
    assert (rewards, terminated["team"]) == ({"team": 5, "2": 1}, False)
    assert infos["team"]["_group_info"] == [{"baton": 10}, {"baton": 0}]
    _, rewards, terminated, _, infos = env.step({"team": (2, 3), "2": 1})
    assert infos["team"]["_group_rewards"] == [2, 0]
    assert terminated == {"team": True, "2": False, "__all__": False}


def test_ids_that_match_no_agent_are_named_at_start_up():
    with pytest.raises(ConfigError, match=r"match no agent: \['agent_0', 'agent_1'\].*0, 1, 2"):
        rllib_form("relay", {"team": ["agent_0", "agent_1"]})


def test_text_ids_do_not_match_integer_agents():
    with pytest.raises(ConfigError, match=r"match no agent: \['0', '1'\].*without quotes"):
        rllib_form("relay", {"team": ["0", "1"]})


def test_players_of_a_turn_based_game_cannot_be_grouped():
    with pytest.raises(ConfigError, match="player_1, player_2 take turns"):
        rllib_form("pettingzoo/classic.tictactoe_v3", {"team": ["player_1", "player_2"]})
