import numpy as np
import pytest
import torch

from algatross.config.learning import PolicyConfig
from algatross.environments.native.tag import SimpleTag
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.stacked import CPU, stacked_policy
from algatross.policies.teams import PolicyPool, PolicySpec, Teams
from tests.support.learners import constant_genome
from tests.support.toy_worlds import Echo, source_of, vector

AGENTS = ("fox_0", "hen_0", "fox_1", "hen_1", "owl")
FOXES, HENS = (0, 2), (1, 3)
POLICIES = [
    PolicySpec.of(vector(2), vector(1), PolicyConfig(**settings))
    for settings in ({"hidden": [4]}, {"hidden": [6], "actor": "gru"})
]


def make_pool(types, actions, source_ids=None):
    """Teams whose members always play these numbers, so that an action shows who took it."""
    source_ids = np.zeros_like(actions) if source_ids is None else np.array(source_ids)
    genomes = np.zeros((*source_ids.shape, stacked_policy(POLICIES[1]).size), np.float32)
    for place in np.ndindex(source_ids.shape):
        policy = stacked_policy(POLICIES[source_ids[place]])
        genomes[place][: policy.size] = constant_genome(policy, [float(np.array(actions)[place])])
    return PolicyPool(Teams(np.arange(len(source_ids)), source_ids, genomes), types, POLICIES)


def make_setting(others, episodes=4, key=0, seats=FOXES, max_worlds=None):
    worlds = VecEnvCache(source_of(Echo, max_worlds, agents=AGENTS), CPU)
    rest = {a: "random" for a in range(len(AGENTS)) if a not in seats}
    return worlds, RolloutSpec(seats, rest | others, episodes, key)


def first_actions(setting, policy_pool):
    """(A, teams, E)"""
    worlds, match = setting
    parts = [
        rollout.actions[0, 0].unflatten(1, (-1, match.episodes))[:, :lanes]
        for lanes, rollout, _ in match.play(worlds, policy_pool, [])
    ]
    return torch.cat(parts, 1)


TEAMS = make_pool(["fox", "fox"], [[1, 2], [3, 4], [5, 6]], source_ids=[[0, 1], [1, 1], [1, 0]])
HEN_TEAMS = make_pool(["hen", "hen"], [[10, 11], [20, 21], [30, 31], [40, 41]])


@pytest.mark.parametrize("max_worlds", [None, 8, 1])
def test_each_member_plays_its_own_seat_in_its_own_lane_whatever_its_architecture(max_worlds):
    actions = first_actions(make_setting({}, max_worlds=max_worlds), TEAMS)
    assert actions[0].tolist() == [[1] * 4, [3] * 4, [5] * 4]
    assert actions[2].tolist() == [[2] * 4, [4] * 4, [6] * 4]


def test_no_more_episodes_are_played_than_were_asked_for():
    worlds, match = make_setting({}, episodes=2, max_worlds=32)
    assert [live.shape[1] for *_, live in match.play(worlds, TEAMS, [])] == [6]
    assert [live.shape[1] for *_, live in match.play(worlds, None, [])] == [2]


def test_all_teams_meet_the_same_episodes_and_opponents():
    worlds, match = make_setting(dict.fromkeys(HENS, HEN_TEAMS))
    ((_, rollout, live),) = match.play(worlds, TEAMS, [], keep=torch.tensor([1]))
    for values in (rollout.features, rollout.actions[:, :, [1, 3, 4]], live):
        first, *rest = values.split(4, -1)
        assert len(rest) == 2
        assert all(torch.equal(first, lane) for lane in rest)
        assert len(first.flatten(0, -2).unique(dim=1).T) > 1


@pytest.mark.parametrize(("episodes", "each"), [(4, 1), (16, 4)])
def test_opposing_teams_stay_together_and_share_the_episodes(episodes, each):
    actions = first_actions(make_setting(dict.fromkeys(HENS, HEN_TEAMS), episodes), TEAMS)
    assert sorted(actions[1, 0].tolist()) == sorted([10, 20, 30, 40] * each)
    assert torch.equal(actions[3], actions[1] + 1)


def test_a_prime_number_of_episodes_still_meets_several_opponents():
    actions = first_actions(make_setting(dict.fromkeys(HENS, HEN_TEAMS), episodes=11), TEAMS)
    assert actions[1].unique().tolist() == [10, 20, 30, 40]


def test_other_keys_draw_other_opponents():
    matches = [make_setting(dict.fromkeys(HENS, HEN_TEAMS), 1, key) for key in range(16)]
    assert {int(first_actions(match, TEAMS)[1, 0]) for match in matches} == {10, 20, 30, 40}


def test_each_opponent_comes_from_a_slot_of_its_own_type():
    mixed = make_pool(["owl", "fox", "hen", "hen"], [[10, 11, 12, 13], [20, 21, 22, 23]])
    actions = first_actions(make_setting(dict.fromkeys([*HENS, 4], mixed)), TEAMS)[[4, 1, 3], 0]
    assert actions.T.unique(dim=0).tolist() == [[10, 12, 13], [20, 22, 23]]


def test_a_pool_without_the_type_is_refused():
    with pytest.raises(ValueError, match="cannot play a 'hen'"):
        first_actions(make_setting({1: TEAMS}), TEAMS)


def test_single_policies_fill_the_seats_of_a_type_with_different_members():
    archive = make_pool(["hen"], [[10], [20], [30], [40]])
    actions = first_actions(make_setting(dict.fromkeys(HENS, archive)), TEAMS)
    assert actions[3].unique().tolist() == [10, 20, 30, 40]
    assert (actions[1] != actions[3]).all()


def test_agents_of_one_type_may_have_different_sides():
    actions = first_actions(make_setting({1: "scripted", 3: HEN_TEAMS}), TEAMS)
    assert actions[1].unique().tolist() == [-7]
    assert actions[3].unique().tolist() == [11, 21, 31, 41]


def test_random_play_fills_the_teams_own_seats_too():
    actions = first_actions(make_setting({4: "scripted"}), None)
    assert actions[:4].unique().numel() == 4 * 4
    assert actions[4].unique().tolist() == [-7]


def test_a_teams_score_does_not_depend_on_its_batch_mates():
    task = {"num_good": 2, "continuous_actions": True, "max_cycles": 8}
    spec = source_of(SimpleTag, **task).spec

    def policy_pool(agent, name, teams, slots):
        spaces = spec.observation_spaces[agent], spec.action_spaces[agent]
        policy = PolicySpec.of(*spaces, PolicyConfig(hidden=[8]))
        fresh, size = stacked_policy(policy).new_genome(0), stacked_policy(policy).actor_size
        genomes = fresh.repeat(teams, slots, 1).numpy()
        genomes[..., :size] += np.random.default_rng(0).normal(0, 0.3, (teams, slots, size))
        source_ids = np.zeros((teams, slots), np.int64)
        return PolicyPool(Teams(np.arange(teams), source_ids, genomes), [name] * slots, [policy])

    prey, predators = policy_pool(3, "agent", 5, 2), policy_pool(0, "adversary", 3, 3)

    def scores(rows, max_worlds=None):
        worlds = VecEnvCache(source_of(SimpleTag, max_worlds, **task), CPU)
        match = RolloutSpec((3, 4), {0: predators, 1: predators, 2: "random"}, 4, seed=9)
        teams = PolicyPool(prey.teams[rows], prey.types, prey.policies)
        return EvalTask(match, [ObjectiveSpec("closest_adversary_distance", (3, 4))], teams).run(
            worlds
        )

    together = scores(slice(None))
    assert np.diff(np.sort(together.means[:, 0])).min() > 1e-3
    assert scores([3]).episodes == pytest.approx(together.episodes[[3]], abs=1e-4)
    assert scores([4, 1]).episodes == pytest.approx(together.episodes[[4, 1]], abs=1e-4)
    in_waves = scores(slice(None), max_worlds=8)
    assert in_waves.episodes == pytest.approx(together.episodes, abs=1e-4)
    assert in_waves.env_steps == together.env_steps == 5 * 4 * 8
