import numpy as np
import pytest
import torch
from gymnasium import spaces

from algatross.core.errors import InputError
from algatross.environments.adapters.vmas_scenario import resolve_scenario
from algatross.environments.adapters.vmas_simulator import map_trees
from algatross.environments.adapters.vmas_wrappers import VmasMultiGroupEnv, VmasSingleGroupEnv

ACTIONS = [{}, {"continuous_actions": False}, {"multidiscrete_actions": True}]
TAG = {"num_adversaries": 3, "num_good_agents": 2}


def as_arrays(tree):
    return map_trees(torch.Tensor.numpy, tree)


@pytest.mark.parametrize("actions", ACTIONS)
def test_groups_of_unequal_size_fit_their_spaces(actions):
    env = VmasMultiGroupEnv("simple_tag", 4, max_steps=2, **TAG, **actions)
    assert env.groups == {
        "adversary": ["adversary_0", "adversary_1", "adversary_2"],
        "agent": ["agent_0", "agent_1"],
    }
    assert env.single_observation_space["agent"].shape[0] == 2
    observations, _ = env.reset(seed=0)
    assert env.observation_space.contains(as_arrays(observations))
    env.action_space.seed(0)
    for step in (1, 2):
        observations, rewards, terminated, truncated, _ = env.step(env.action_space.sample())
        assert env.observation_space.contains(as_arrays(observations))
        assert {name: x.shape for name, x in rewards.items()} == {
            "adversary": (4, 3),
            "agent": (4, 2),
        }
        assert (terminated.tolist(), truncated.tolist()) == ([False] * 4, [step == 2] * 4)


@pytest.mark.parametrize(("actions", "push"), list(zip(ACTIONS, ([1, 0], 6, [2, 0]), strict=True)))
@pytest.mark.parametrize(("group", "member"), [("adversary", 2), ("agent", 0), ("agent", 1)])
def test_an_action_moves_its_own_agent_in_its_own_world(actions, push, group, member):
    env = VmasMultiGroupEnv("simple_tag", 4, **TAG, **actions)
    idle = {name: torch.zeros(space.shape) for name, space in env.action_space.items()}
    env.reset(seed=1)
    still = env.step(idle)[0]
    env.reset(seed=1)
    idle[group][3, member] = torch.tensor(push)
    moved = env.step(idle)[0]
    for name in env.groups:
        faster = moved[name][..., 0] - still[name][..., 0] > 0.1  # Own velocity comes first.
        assert faster.nonzero().tolist() == ([[3, member]] if name == group else [])


def test_single_group_wrapper_refuses_several_groups():
    with pytest.raises(InputError, match=r"\(adversary, agent\).*Use VmasMultiGroupEnv"):
        VmasSingleGroupEnv("simple_tag", 2)


@pytest.mark.parametrize("actions", ACTIONS)
def test_single_group_stacks_agents_and_infos(actions):
    env = VmasSingleGroupEnv("balance", 2, seed=0, n_agents=5, **actions)
    assert env.agents == [f"agent_{i}" for i in range(5)]
    observations, rewards, terminated, truncated, infos = env.step(env.action_space.sample())
    assert env.observation_space.contains(observations.numpy())
    assert (observations.shape, rewards.shape) == ((2, 5, 16), (2, 5))
    assert terminated.shape == truncated.shape == (2,)
    assert rewards.equal(infos["pos_rew"] + infos["ground_rew"])


def test_dict_observations():
    params = {"dict_obs": True, "n_blue_agents": 2, "n_red_agents": 3}
    single = VmasSingleGroupEnv("football", 4, **params)
    multi = VmasMultiGroupEnv("football", 4, ai_red_agents=False, **params)
    assert isinstance(single.observation_space, spaces.Dict)
    assert [len(agents) for agents in multi.groups.values()] == [2, 3]
    for env in (single, multi):
        env.reset(seed=0)
        assert env.observation_space.contains(as_arrays(env.step(env.action_space.sample())[0]))
        assert env.observation_space.contains(as_arrays(env.reset_at(1)[0]))


def test_a_group_whose_spaces_differ_is_split():
    class ShortSighted(resolve_scenario("balance", {}).scenario_class):
        def observation(self, agent):
            return super().observation(agent)[:, : 3 if agent.name == "agent_1" else None]

    env = VmasMultiGroupEnv(ShortSighted, 2)
    assert env.groups == {"agent_0": ["agent_0", "agent_2"], "agent_1": ["agent_1"]}
    assert env.reset()[0]["agent_1"].shape == (2, 1, 3)


def test_a_seed_fixes_every_later_episode():
    def starts(env, **seed):
        return torch.stack([env.reset(**seed)[0], env.reset()[0], env.reset_at(0)[0]])

    env = VmasSingleGroupEnv("balance", 3)
    first = starts(env, seed=4)
    assert first.equal(starts(env, seed=4))
    assert first.equal(starts(VmasSingleGroupEnv("balance", 3, seed=9), seed=4))
    assert not first.equal(starts(env, seed=5))
    assert len(first.flatten(0, 1).unique(dim=0)) == 7


@pytest.mark.parametrize(
    ("worlds", "changed"),
    [(1, [1]), ([0, 2], [0, 2]), (np.array([False, False, True]), [2]), ([], [])],
)
def test_reset_at_restarts_only_those_worlds_and_their_clocks(worlds, changed):
    env = VmasSingleGroupEnv("simple_spread", 3, seed=0, max_steps=2)
    before = env.step(torch.ones(3, 3, 2))[0]
    after, _ = env.reset_at(worlds)
    assert (before != after).flatten(1).any(1).nonzero()[:, 0].tolist() == changed
    assert (~env.step(torch.ones(3, 3, 2))[3]).nonzero()[:, 0].tolist() == changed


def test_bad_calls_are_explained():
    env = VmasMultiGroupEnv("simple_tag", 4, continuous_actions=False, **TAG)
    good = {"adversary": torch.zeros(4, 3), "agent": torch.zeros(4, 2)}
    for actions, message in [
        ({"adversary": good["adversary"]}, "no actions for the group 'agent'"),
        ({**good, "agents": 0}, "Did you mean 'agent'"),
        ({**good, "agent": torch.zeros(2, 4)}, r"shape \(2, 4\), but must have \(4, 2\)"),
        ({**good, "agent": torch.full((4, 2), 9)}, r"whole numbers from 0 to \[8\]"),
        ({**good, "agent": torch.full((4, 2), 0.5)}, "whole numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            env.step(actions)
    with pytest.raises(InputError, match="indices below 4"):
        env.reset_at(4)
    with pytest.raises(InputError, match="NaN"):
        VmasSingleGroupEnv("simple", 1).step(torch.full((1, 1, 2), torch.nan))
