"""Targets worked by hand, with γ = 0.5. A Timetable's agents observe the step's number."""

import pytest
import torch
from gymnasium import spaces

from algatross.algorithms.learners.off_policy.encoding import ActionEncoding
from algatross.core.spaces import ActionCodec
from tests.support.off_policy import Treadmill, managed, trained
from tests.support.tasks import Orchard
from tests.support.toy_worlds import Echo, Timetable, source_of

STORING = {"num_envs": 1, "gamma": 0.5, "warmup_steps": 10**6, "buffer_size": 64}
POWERS = [[1, 2, 4, 8, 16, 32]]


def storing(source, **learner):
    manager, learner = managed("hasac", source, STORING | learner, team_reward="own")
    return manager, learner.buffer


def everything(replay):
    return replay._gather(torch.arange(len(replay)))


def targets(replay, agent=0):
    """For each step: the return, the discount, and the step that is bootstrapped from."""
    batch = everything(replay)
    columns = (
        batch.returns[agent],
        batch.discounts[agent],
        batch.next_observations.features[0, agent],
    )
    return torch.stack(columns, 1).tolist()


@pytest.mark.parametrize(("ending", "left"), [("terminated", 0), ("truncated", 1)])
@pytest.mark.parametrize("rollout_steps", [1, 3, 6])
def test_only_a_truncation_bootstraps_from_the_final_observation(ending, left, rollout_steps):
    source = source_of(Timetable, plan={"a": "aaaa"}, rewards=POWERS, ending=ending)
    manager, replay = storing(source, n_step=3, rollout_steps=rollout_steps)
    trained(manager, 6 // rollout_steps)
    assert targets(replay) == [
        [1 + 2 / 2 + 4 / 4, 1 / 8, 3],
        [2 + 4 / 2 + 8 / 4, left / 8, 4],
        [4 + 8 / 2, left / 4, 4],
        [8, left / 2, 4],
        [1 + 2 / 2, 1 / 4, 2],  # The next episode, whose newest step ends every window.
        [2, 1 / 2, 2],
    ]


@pytest.mark.parametrize("gap", ["fresh worlds", "greedy steps"])
def test_no_window_crosses_steps_that_were_not_stored(gap):
    source = source_of(Timetable, plan={"a": "aaaaaa"}, rewards=POWERS)
    manager, replay = storing(source, n_step=3, rollout_steps=2)
    trained(manager, 1)
    manager.reset(5) if gap == "fresh worlds" else manager.collect(1, explore=False)
    trained(manager, 1)
    assert targets(replay)[:2] == [[2, 1 / 4, 2], [2, 1 / 2, 2]]


def test_death_ends_one_agents_return_and_revival_does_not_reopen_it():
    source = source_of(Timetable, plan={"a": "aa...", "b": "aaaaa", "c": "a..aa"})
    manager, replay = storing(source, n_step=5, rollout_steps=5, gamma=1)
    trained(manager, 1)
    batch = everything(replay)
    assert batch.returns[:, 0].tolist() == [2, 5, 1]
    assert batch.present[:2].sum() == 7
    assert batch.discounts[:, 0].tolist() == [0, 0, 0]
    assert batch.actions[0].sum(0).tolist() == [1, 1, 0, 0, 0]


def test_a_turn_earns_what_is_paid_until_the_next_and_is_discounted_once():
    plan, rewards = {"a": "awawa", "b": "wawaw"}, [[0, 1, 0, 4, 0], [0] * 5]
    manager, replay = storing(
        source_of(Timetable, plan=plan, rewards=rewards), n_step=4, rollout_steps=5
    )
    trained(manager, 1)
    assert targets(replay)[0] == [1 + 4 / 2, 1 / 4, 4]
    assert everything(replay).next_observations.acting[:, 0].tolist() == [1, 0]


def test_a_full_ring_forgets_its_oldest_steps():
    source = source_of(Timetable, plan={"a": "aaaaaa"}, rewards=POWERS, ending="truncated")
    manager, replay = storing(source, n_step=2, rollout_steps=3, buffer_size=4)
    trained(manager, 2)
    assert targets(replay) == [[32, 1 / 4, 6], [32, 1 / 2, 6], [8, 1 / 4, 4], [16, 1 / 4, 5]]


def test_a_window_stays_in_its_own_world():
    source = source_of(Echo, actions=spaces.Discrete(2), lengths=[1, 3])
    manager, replay = storing(source, num_envs=2, n_step=2, rollout_steps=3)
    trained(manager, 1)
    assert everything(replay).next_observations.features[0, 0].tolist() == [1, 2, 1, 3, 1, 3]


def test_critics_get_the_true_final_state():
    source = source_of(Treadmill, actions=spaces.Discrete(2), truncates=True, has_state=True)
    manager, replay = storing(source, n_step=1, rollout_steps=4)
    trained(manager, 1)
    batch = everything(replay)
    assert batch.observations.global_state.tolist() == [[0, 10, 20, 0]]
    assert batch.next_observations.global_state.tolist() == [[10, 20, 30, 10]]


def test_the_next_mask_is_the_true_one_across_rollouts():
    """In the orchard, resting is forbidden at every third step."""
    manager, replay = storing(source_of(Orchard), n_step=1, rollout_steps=1)
    trained(manager, 6)
    assert everything(replay).next_observations.mask[2, 0, :5].tolist() == [
        True,
        True,
        False,
        True,
        True,
    ]


def test_the_actions_of_a_stand_in_are_the_ones_stored():
    manager, replay = storing(source_of(Echo, actions=spaces.Box(-8, 0, (1,))))
    manager.replace_policy("agent_0", "scripted")  # It always plays −7.
    trained(manager, 1)
    assert everything(replay).actions[0].tolist() == [[-0.75, -0.75]]


@pytest.mark.parametrize(("worlds", "size"), [(2, 12), (2, 6), (2, 40), (3, 12), (1, 40)])
def test_steps_keep_their_meaning_when_loaded_into_another_shape(worlds, size):
    source = source_of(Timetable, plan={"a": "aaaaaa"}, rewards=POWERS, ending="truncated")
    manager, replay = storing(source, num_envs=2, n_step=2, rollout_steps=2, buffer_size=12)
    trained(manager, 4)
    _, other = storing(source, num_envs=worlds, n_step=2, rollout_steps=2, buffer_size=size)
    other.load_state(replay.state())
    assert len(other) == min(size, 12)
    steps = everything(other).observations.features[0, 0].tolist()
    assert {0, 1} < set(steps)  # The newest.
    for step, found in zip(steps, targets(other), strict=True):
        assert found in ([2**step, 1 / 2, step + 1], [2 * 2**step, 1 / 4, step + 2])


def test_a_hybrid_action_is_encoded_and_varied_one_choice_at_a_time():
    space = spaces.Tuple([spaces.Box(10, 20, (1,)), spaces.MultiDiscrete([2, 3])])
    encoding = ActionEncoding(ActionCodec(space), torch.device("cpu"))
    encoded = encoding(torch.tensor([[17.5], [1], [0]]))
    assert encoded[:, 0].tolist() == [0.5, 0, 1, 1, 0, 0]
    assert encoding.alternatives(encoded)[..., 0].T.tolist() == [
        [0.5, 1, 0, 1, 0, 0],
        [0.5, 0, 1, 1, 0, 0],
        [0.5, 0, 1, 1, 0, 0],
        [0.5, 0, 1, 0, 1, 0],
        [0.5, 0, 1, 0, 0, 1],
    ]
