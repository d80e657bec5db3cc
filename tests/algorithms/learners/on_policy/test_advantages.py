"""Value targets worked out by hand, from the environment's steps through to PPO's batch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from tests.support.learners import Learners, named
from tests.support.toy_worlds import Timetable


def targets(plan, steps=None, slope=0.0, gamma=1.0, gae_lambda=1.0, **task):
    """For each agent, {step: value target}, with a critic that says `slope` × the step count."""
    env = Timetable(1, plan=plan, **task)
    learners = Learners(
        env,
        policy={"hidden": ()},
        gamma=gamma,
        gae_lambda=gae_lambda,
        rollout_steps=steps or env.spec.max_steps,
    )
    named(learners.policy, learners.genomes)["critic.head.weight"].fill_(slope)
    batch = learners.ppo.prepare(learners.collect())
    _, returns = learners.policy.normalisers(learners.genomes)
    values = (batch.targets * returns.deviation() + returns.mean).view(-1, len(plan)).T.tolist()
    counted = batch.weights.view(-1, len(plan)).T
    return {
        agent: {t: round(value, 4) for t, value in enumerate(values[a]) if counted[a, t]}
        for a, agent in enumerate(plan)
    }


@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1)])
def test_a_truncated_step_bootstraps_from_the_final_observation(ending, target):
    found = targets({"a": "a"}, steps=2, slope=10, gamma=0.9, ending=ending)
    assert found == {"a": {0: target, 1: target}}


def test_the_end_of_a_rollout_bootstraps():
    assert targets({"a": "aaaaa"}, steps=2, slope=10, gamma=0.5) == {"a": {0: 6.5, 1: 11}}


def test_agents_that_leave_after_two_and_five_steps_give_seven_samples():
    assert targets({"a": "aa...", "b": "aaaaa"}, slope=10) == {
        "a": {0: 2, 1: 1},
        "b": {0: 5, 1: 4, 2: 3, 3: 2, 4: 1},
    }


def test_nothing_crosses_the_gap_between_two_lives():
    found = targets({"a": "aa..aa"}, slope=10, rewards=[[1, 1, 50, 50, 100, 100]])
    assert found == {"a": {0: 2, 1: 1, 4: 200, 5: 100}}


def test_a_late_joiner_has_no_samples_before_it_joins():
    assert targets({"a": "aaa", "b": "..a"})["b"] == {2: 1}


def test_a_reward_from_the_others_move_goes_to_the_previous_own_action():
    found = targets({"a": "awaw", "b": "wawa"}, gamma=0.5, rewards=[[0, 1, 0, 8], [4, 0, 0, -8]])
    assert found == {"a": {0: 1 + 0.5 * 8, 2: 8}, "b": {1: -4, 3: -8}}


def test_a_move_whose_outcome_is_open_when_the_rollout_ends_only_bootstraps():
    found = targets({"a": "awawaw", "b": "wawawa"}, steps=3, slope=10, gamma=0.5)
    assert found == {"a": {0: 2 + 0.5 * 20}, "b": {1: 2 + 0.5 * 30}}


def test_lambda_mixes_the_one_step_and_the_full_return():
    one_step, full = 1 + 10, 2
    assert targets({"a": "aa"}, slope=10, gae_lambda=0.25)["a"][0] == 0.75 * one_step + 0.25 * full


def test_each_wait_is_discounted_once_however_long_it_is():
    found = targets({"a": "awwawa"}, slope=1, gamma=0.5, gae_lambda=0.5)
    second = 2 + 0.5 * (0.5 * 5 + 0.5 * 1)
    assert found == {"a": {0: 3 + 0.5 * (0.5 * 3 + 0.5 * second), 3: second, 5: 1}}


numbers = st.floats(-5, 5)
steps = st.tuples(numbers, numbers, numbers, st.sampled_from(["", "", "terminated", "truncated"]))


@given(st.lists(steps, min_size=1, max_size=8), st.floats(0, 1), st.floats(0, 1))
def test_advantages_are_the_papers_discounted_sums_of_errors(rows, gamma, lam):
    rewards, values, finals, ends = zip(*rows, strict=True)
    last = len(rows) - 1
    following = [finals[t] if ends[t] or t == last else values[t + 1] for t in range(len(rows))]
    errors = [
        reward + gamma * ahead * (end != "terminated") - value
        for reward, value, ahead, end in zip(rewards, values, following, ends, strict=True)
    ]
    expected = []
    for t in range(len(rows)):
        stop = next(u for u in range(t, len(rows)) if ends[u] or u == last)
        expected.append(sum((gamma * lam) ** n * e for n, e in enumerate(errors[t : stop + 1])))

    advantages, samples = generalised_advantages(
        *(torch.tensor(column, dtype=torch.float64) for column in (rewards, values, following)),
        torch.ones(len(rows), dtype=torch.bool),
        *(torch.tensor([end == kind for end in ends]) for kind in ("terminated", "truncated")),
        torch.tensor(True),
        gamma=gamma,
        lam=lam,
    )

    assert samples.all()
    assert advantages.tolist() == pytest.approx(expected, abs=1e-9)
