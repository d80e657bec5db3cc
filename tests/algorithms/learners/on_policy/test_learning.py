"""Tiny tasks that every learner of a stack must solve."""

import pytest
from gymnasium import spaces

from tests.support.learners import LOOPED_CELL, REMEMBERING, RESIDUAL, Learners
from tests.support.toy_worlds import Cue, Patience, Recall, Spot

CHOICE, NUMBER = spaces.Discrete(3), spaces.Box(10, 20, (1,))
QUICK = {"count": 2, "lr": 0.01, "sgd_epochs": 2, "minibatches": 2}


@pytest.mark.parametrize(
    "task",
    [
        {"actions": CHOICE},
        {"actions": NUMBER},
        {"actions": spaces.MultiDiscrete([3, 5])},
        {"actions": spaces.Dict({"gear": CHOICE, "speed": NUMBER})},
        {"actions": CHOICE, "masked": True},
    ],
    ids=["discrete", "continuous", "uneven choices", "hybrid", "masked"],
)
def test_ppo_learns_to_answer_a_cue(task):
    learners = Learners(Cue(256, **task), rollout_steps=1, **QUICK)
    assert learners.greedy_returns().max() < 0.8
    assert learners.train(30).greedy_returns().min() > 0.9


def test_a_users_network_trains_as_actor_and_as_critic():
    policy = {"actor": RESIDUAL, "critic": RESIDUAL}
    learners = Learners(Cue(256, actions=CHOICE), policy=policy, rollout_steps=1, **QUICK)
    assert learners.train(10).greedy_returns().min() == 1


@LOOPED_CELL
@pytest.mark.parametrize(("actor", "solves"), [("gru", True), (REMEMBERING, True), ("mlp", False)])
def test_only_a_recurrent_actor_recalls_a_sign(actor, solves):
    learners = Learners(Recall(128), policy={"actor": actor}, rollout_steps=6, **QUICK)
    returns = learners.train(20).greedy_returns()
    assert returns.min() == 1 if solves else returns.max() < 0.7


@pytest.mark.parametrize(("dark", "bright"), [(0.0, 1.0), (100.0, 255.0)])
def test_the_cnn_learns_where_a_pixel_is(dark, bright):
    env = Spot(256, dark=dark, bright=bright)
    learners = Learners(env, rollout_steps=1, **QUICK | {"lr": 0.003})
    assert "actor.encoders.0.layers.1.weight" in learners.policy.layout
    assert learners.train(20).greedy_returns().min() > 0.9


def test_a_prize_beyond_the_rollout_is_learnt_in_unequal_episodes():
    learners = Learners(Patience(256), rollout_steps=4, gamma=0.99, **QUICK)
    assert learners.train(60).greedy_returns().tolist() == [2, 2]
