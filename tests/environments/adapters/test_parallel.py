"""PettingZoo's parallel API, against values worked by hand."""

import random

import numpy as np
import pytest
import torch
from gymnasium import spaces

from algatross.core.errors import ConfigError, EnvError
from algatross.core.seeding import SeedStream
from algatross.environments.runners import VecEnvCache
from algatross.policies.distributions import ActionHead
from tests.support.playing import (
    CPU,
    assert_same_rollout,
    opened,
    random_playback,
    random_rollout,
    same_action,
    started,
    targets,
)

Box, Discrete = spaces.Box, spaces.Discrete
NESTED = spaces.Dict(
    move=Box(-1, 2, (2, 2)),
    tools=spaces.Tuple([Discrete(3, start=-1), spaces.MultiBinary(2), Box(0, 5, (1,), np.int32)]),
)
KINDS = {
    "scalar": Box(10, 20, ()),
    "matrix": Box(-3, 7, (2, 3), np.float64),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "half_open": Box(1, np.inf, (2,)),
    "started": Discrete(4, start=5),
    "several": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
    "switches": spaces.MultiBinary((2, 2)),
    "nested": NESTED,
}


def inner(env, world=0):
    return env.dispatcher.local._copies[world].world.env


@pytest.mark.parametrize(("terminates", "target"), [(False, 10), (True, 1)])
def test_only_a_truncated_step_bootstraps(terminates, target):
    rollout = random_rollout(opened("Clock", {"length": 1, "terminates": terminates}), 1)
    assert targets(rollout, final_value=10, gamma=0.9) == [[target], [target]]


@pytest.mark.parametrize("name", ["Lives", "KeepsTheDead"])
def test_an_agent_that_dies_stops_earning_and_acting(name):
    rollout = random_rollout(opened(name, {"steps": {"A": [1, 2], "B": [1, 2, 3, 4, 5]}}), 5)
    assert targets(rollout) == [[2, 1], [5, 4, 3, 2, 1]]
    assert rollout.terminated[..., 0].nonzero().tolist() == [[1, 0], [4, 1]]
    assert rollout.done[:, 0].tolist() == [False] * 4 + [True]


def test_no_return_crosses_the_gap_before_a_revival():
    steps = {"A": [1, 2, 5, 6], "B": [1, 2, 3, 4, 5, 6], "late": [4, 5]}
    rollout = random_rollout(opened("Lives", {"steps": steps}), 6)
    assert targets(rollout) == [[2, 1, 2, 1], [6, 5, 4, 3, 2, 1], [2, 1]]
    assert rollout.features[4, 0, 0, 0] == 4
    assert rollout.features[3, 0, 2, 0] == 3


def test_only_the_world_that_ended_is_reset():
    env, _ = started(opened("SeedLong"), seeds=[0, 5])
    result = env.step(same_action(env))
    assert result.truncated.tolist() == [[True, False]] * 3
    assert result.observation.features[0].tolist() == [[1, 1]] * 3
    seen = env.reset(torch.tensor([8, 9]), result.done)
    assert seen.features.tolist() == [[[0, 1]] * 3, [[8, 5]] * 3]
    assert env.reset(torch.tensor([1, 2]), torch.tensor([False, False])).features.equal(
        seen.features
    )


def test_a_world_that_is_done_waits_while_others_play_on():
    env, _ = started(opened("SeedLong"), seeds=[0, 2])
    rewards = [env.step(same_action(env)).utilities["reward"][0].tolist() for _ in range(4)]
    assert rewards == [[1, 1], [0, 1], [0, 1], [0, 0]]


def test_two_units_of_two_worlds_have_four_starts_and_the_same_on_a_rerun():
    def starts():
        worlds = VecEnvCache(opened("pettingzoo/mpe2.simple_v3"), CPU)
        keys = [SeedStream(0, unit).next_seed() for unit in ("evader", "hunter")]
        firsts = [random_playback(worlds.batch(2), key).collect(1).features[0] for key in keys]
        return [tuple(start) for first in firsts for start in first[:, 0].T.tolist()]

    assert len(set(starts())) == 4
    assert starts() == starts()


@pytest.mark.parametrize("where", ["observation", "info", "undeclared"])
def test_a_mask_is_found_and_is_no_feature(where):
    source = opened("Masked", {"where": where})
    _, seen = started(source, seeds=[7])
    assert seen.features[:, 0, 0].tolist() == [0, 7]
    head = ActionHead(source.spec.action_codecs[0], CPU)
    logits = head.logits(torch.zeros(1, 3, 1), seen.mask[None, :, 0])
    assert logits.softmax(2).flatten().tolist() == [0.5, 0, 0.5]
    assert random_rollout(source, 12, worlds=2).actions.unique().tolist() == [0, 2]
    assert source.spec.utilities == ("reward",)


@pytest.mark.parametrize(
    ("space", "output", "expected"),
    [(Box(10, 20), 0, 15), (Box(10, 20), 3, 20), (Box(-np.inf, np.inf), 0.3, 0.3)],
)
def test_an_output_reaches_the_environment_in_its_units(space, output, expected):
    env, _ = started(opened("Echo", {"observations": {"a": space}, "actions": {"a": space}}))
    env.step(ActionHead(env.spec.action_codecs[0], CPU).to_env(same_action(env, output)))
    assert inner(env).actions["a"].tolist() == [np.float32(expected)]


def test_every_kind_of_space_works_side_by_side():
    observations = KINDS | {"camera": Box(0, 255, (8, 9, 3), np.uint8)}
    actions = dict(zip(observations, [NESTED, *KINDS.values()], strict=True))
    source = opened("Echo", {"observations": observations, "actions": actions})
    env = source.make(1, CPU, False)
    rollout = random_playback(env).collect(8)
    for a, agent in enumerate(observations):
        codec = source.spec.observation_codecs[a]
        shown = spaces.flatten(observations[agent], inner(env).shown[agent])
        expected = shown / 255 if agent == "camera" else shown
        np.testing.assert_allclose(rollout.finals[7][: codec.size, a, 0], expected, rtol=1e-6)
        assert not rollout.finals[7][codec.size :, a].any()
        taken = source.spec.action_codecs[a].encode(inner(env).actions[agent])
        np.testing.assert_allclose(taken, rollout.actions[7, : len(taken), a, 0], atol=0.5)
    assert [image.shape for image in codec.images] == [(8, 9, 3)]


def test_agents_of_one_prefix_but_other_spaces_are_other_types():
    both = {"bot_0": Discrete(2), "bot_1": Discrete(3), "bot_2": Discrete(2)}
    spec = opened("Echo", {"observations": both, "actions": both}).spec
    assert spec.types == {"bot_0-like": (0, 2), "bot_1": (1,)}


@pytest.mark.parametrize(
    ("ids", "types"),
    [([0, 1], {"agent": (0, 1)}), (["alice", "bob"], {"alice": (0,), "bob": (1,)})],
)
def test_the_environment_gets_its_own_ids_back(ids, types):
    env, _ = started(opened("Named", {"ids": ids}))
    env.step(same_action(env, 2))
    assert inner(env).actions == dict.fromkeys(ids, 2)
    assert env.spec.types == types


def test_arrays_that_the_environment_reuses_are_copied():
    env, first = started(opened("Thrifty"))
    steps = [
        (r.observation, r.utilities["reward_1"]) for r in map(env.step, [same_action(env)] * 3)
    ]
    assert first.features[0, 0, 0] == 0
    assert [seen.features[0, 0, 0] for seen, _ in steps] == [1, 2, 3]
    assert [seen.state[:, 0].tolist() for seen, _ in steps] == [[1, 10], [2, 20], [3, 30]]
    assert [reward[0, 0] for _, reward in steps] == [-1, -2, -3]


def test_integer_and_boolean_rewards_are_floats():
    rollout = random_rollout(opened("Paid", {"rewards": [2, True, np.True_]}), 3)
    assert rollout.utilities.dtype == torch.float32
    assert rollout.utilities[:, 0, 0, 0].tolist() == [2, 1, 1]


@pytest.mark.parametrize("shape", [None, (2,)])
def test_a_vector_reward_is_one_utility_per_entry(shape):
    source = opened("Paid", {"rewards": [0, [1, 2], np.array([3.0, 4.0])], "shape": shape})
    assert source.spec.utilities == ("reward_0", "reward_1")
    assert random_rollout(source, 3).utilities[:, :, 1, 0].tolist() == [[0, 0], [1, 2], [3, 4]]


def test_a_reward_of_changing_length_is_refused():
    with pytest.raises(EnvError, match=r"step 2 .* reward of 'a_0' has shape \(3,\).* 2 entries"):
        opened("Paid", {"rewards": [[1, 2], [1, 2, 3]]})


def test_numeric_infos_are_utilities_and_zero_when_absent():
    source = opened("Informed")
    assert source.spec.utilities == ("reward", "info.cost.fuel", "info.load", "info.won")
    values = random_rollout(source, 3).utilities[:, 1:, 1, 0]
    assert values.tolist() == [[0.5, 1, 0], [0.5, 2, 0], [0.5, 3, 1]]


def test_an_info_given_only_at_the_end_of_a_long_episode_is_found():
    assert "info.won" in opened("Informed", {"length": 900}).spec.utilities


def test_a_rare_info_can_be_named():
    source = opened("Informed", info_keys=["jackpot"])
    assert "'jackpot' did not appear" in source.notes[0]
    env, _ = started(source, seeds=[1, 777])
    assert env.step(same_action(env)).utilities["info.jackpot"].tolist() == [[0, 5]] * 2
    with pytest.raises(ConfigError, match="'path' is not a single number"):
        opened("Informed", info_keys=["path"])


def test_an_endless_environment_is_truncated_at_the_stated_default():
    source = opened("Clock", {"length": 10**12})
    assert source.spec.max_steps == 1000
    assert "truncated after 1000 steps. Set env.max_steps" in source.notes[0]


def test_max_steps_truncates_and_keeps_the_final_observation():
    source = opened("Clock", {"length": 10**12, "terminates": True}, max_steps=2)
    rollout = random_rollout(source, 4)
    assert rollout.truncated[:, 0, 0].tolist() == [False, True, False, True]
    assert not rollout.terminated.any()
    assert (rollout.finals[1][0, 0, 0], rollout.features[2, 0, 0, 0]) == (2, 0)
    assert source.notes == ()


@pytest.mark.parametrize("name", ["Dice", "Remembers"])
def test_an_episode_depends_on_its_seed_alone(name):
    def episode(env, seeds):
        env.reset(torch.tensor(seeds))
        results = (env.step(same_action(env)) for _ in range(3))
        return [(r.observation.features[..., -1], r.utilities["reward"][:, -1]) for r in results]

    source = opened(name)
    used = source.make(3, CPU, False)
    other = episode(used, [1, 2, 3])
    alone = episode(source.make(1, CPU, False), [42])
    torch.testing.assert_close(episode(used, [4, 5, 42]), alone, rtol=0, atol=0)
    assert not other[0][0].equal(alone[0][0])


def test_the_user_is_told_when_episodes_depend_on_more_than_the_seed():
    assert opened("Dice").notes == ()
    assert "made anew for each" in opened("Remembers").notes[0]
    assert "cannot be repeated" in opened("Unseeded").notes[0]


def test_the_callers_global_generators_are_neither_used_nor_disturbed():
    def seeded(seed, between):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        return between(), (random.random(), np.random.random(), float(torch.rand(())))

    first, draws = seeded(1, lambda: random_rollout(opened("Dice"), 9, worlds=2))
    second, _ = seeded(2, lambda: random_rollout(opened("Dice"), 9, worlds=2))
    assert draws == seeded(1, list)[1]
    assert_same_rollout(first, second)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "the observation of 'a_1' has NaN at entry 1"),
        ("shape", r"the observation of 'a_1' .* has shape \(3,\), but its space has \(2,\)"),
        ("text", "the observation of 'a_1' .* not numeric"),
        ("none", "the observation of 'a_1' is missing"),
        ("infinite", "the reward of 'a_1' has an infinite value"),
        ("vector", r"the reward of 'a_1' has shape \(2,\), but should be one number"),
        ("unpaid", "the reward of 'a_1' is None"),
        ("info", "the info 'load' of 'a_1' is nan"),
        ("empty_mask", "the action_mask of 'a_1' is empty"),
        ("short_mask", "the mask of 'a_1' .* has 2 entries"),
        ("state", r"the state .* has shape \(5,\)"),
        ("raises", r"step\(\) raised ZeroDivisionError.*pettingzoo_envs.py:\d+.* 'a_0', 'a_1'"),
        ("old_api", r"step\(\) must return .* but returned 4 values"),
        ("stranger", "its rewards name 'b_7', which is not in `possible_agents`"),
    ],
)
def test_a_fault_is_named_with_its_agent_step_and_field(fault, message):
    env, _ = started(opened("Faulty", {"fault": fault}), seeds=[0, 99])
    dict(env.step(same_action(env)).utilities)
    with pytest.raises(EnvError, match=f"at step 2 of the episode with seed 99: {message}"):
        dict(env.step(same_action(env)).utilities)


def test_the_environment_is_not_blamed_for_a_diverged_action():
    env, _ = started(opened("Lives", {"steps": {"A": [1, 2], "late": [2]}}))
    actions = torch.tensor([[[0.0], [torch.nan]]])
    env.step(actions)
    with pytest.raises(EnvError, match=r"The action of 'late' is nan .* learner.lr"):
        env.step(actions)
