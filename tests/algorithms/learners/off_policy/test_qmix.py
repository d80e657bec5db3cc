"""QMIX and VDN, and the replay of sequences from which they learn."""

import ast
import inspect

import pytest
import torch
from gymnasium import spaces

import algatross
from algatross import learning
from algatross.algorithms.learners.off_policy import qmix
from algatross.core.errors import ConfigError
from tests.support.archipelago import saved_bytes
from tests.support.learners import LOOPED_CELL, REMEMBERING
from tests.support.off_policy import (
    Doors,
    Matrix,
    Signs,
    Treadmill,
    greedy_rewards,
    managed,
    trained,
)
from tests.support.toy_worlds import Cue, Recall, Timetable, source_of

BOTH = pytest.mark.parametrize("algorithm", ["qmix", "vdn"])
QUICK = {"gradient_steps": 8, "tau": 0.3, "epsilon_steps": 1, "epsilon": 0.5, "sequence_steps": 4}
SMALL = {"hidden": [16], "activation": "tanh"}
CHOICE = spaces.Discrete(2)


def reaches(manager, goal, steps=2):
    return any(trained(manager, 2) and goal(greedy_rewards(manager, steps)) for _ in range(15))


@BOTH
def test_each_agent_learns_its_part_of_a_shared_reward_that_comes_a_step_later(algorithm):
    manager, _ = managed(algorithm, source_of(Doors), QUICK | {"td_lambda": 0})
    assert min(greedy_rewards(manager)) < 0.4
    assert reaches(manager, lambda rewards: min(rewards) == 0.5)


@BOTH
def test_a_forbidden_action_is_neither_taken_nor_bootstrapped_from(algorithm):
    manager, _ = managed(algorithm, source_of(Cue, actions=spaces.Discrete(3), masked=True), QUICK)
    assert manager.rewards(manager.collect(8)).min() == 0
    assert reaches(manager, lambda rewards: rewards == [1])

    # With one-step targets and frozen networks, the forbidden action's value would show.
    frozen = QUICK | {"gamma": 1, "td_lambda": 0, "lr": 0, "tau": 1}
    manager, learner = managed(algorithm, source_of(Signs, discrete=True), frozen)
    for trainee in list(learner.trainees.values())[:2]:
        trainee.parameters[-1].data[0] = torch.tensor([-50, -50, 100])
    assert trained(manager, 2)["left/value"] < 1


def test_qmix_fits_a_product_of_the_members_values_and_vdn_cannot():
    """The best sum misses each of these payoffs, a quarter of the largest, by 0.25."""
    source, errors = source_of(Matrix, payoffs=[[0.0, 0], [0, 8]]), {}
    for algorithm in ("qmix", "vdn"):
        manager, _ = managed(
            algorithm, source, QUICK | {"epsilon": 1, "gradient_steps": 50, "lr": 0.03}
        )
        errors[algorithm] = trained(manager, 4)["row/value_loss"]
    assert errors["vdn"] == pytest.approx(0.25**2, rel=0.2)
    assert errors["qmix"] < 0.3 * errors["vdn"]


def test_the_mixture_never_falls_as_a_members_value_rises():
    manager, learner = managed("qmix", source_of(Doors), QUICK)
    trained(manager, 1)
    generator = torch.Generator().manual_seed(0)
    for weights in learner.trainees["mixer.0"].parameters:
        weights.data.normal_(generator=generator)
    batch = learner.buffer.sample(generator)
    values = torch.randn(2, *batch.is_step.shape, generator=generator, requires_grad=True)
    (slopes,) = torch.autograd.grad(learner.mix(0, batch, values, values)[0].sum(), values)
    assert slopes.min() >= 0
    assert slopes.std() > 0.1


@LOOPED_CELL
@pytest.mark.parametrize(
    ("algorithm", "actor", "remembers"),
    [("qmix", "gru", True), ("vdn", REMEMBERING, True), ("vdn", "mlp", False)],
)
def test_a_recurrent_actor_remembers_across_rollouts(algorithm, actor, remembers):
    manager, _ = managed(algorithm, source_of(Recall), QUICK, policy=SMALL | {"actor": actor})
    assert reaches(manager, lambda rewards: rewards == [0.25], 4) == remembers


@BOTH
@pytest.mark.parametrize(("truncates", "value"), [(True, 2), (False, (1.75 + 1.5 + 1) / 3)])
def test_values_reach_their_fixed_point(algorithm, truncates, value):
    source = source_of(Treadmill, actions=CHOICE, truncates=truncates, has_state=not truncates)
    settings = QUICK | {"gamma": 0.5, "td_lambda": 1 - truncates, "rollout_steps": 3}
    manager, _ = managed(algorithm, source, settings | {"batch_size": 256})
    assert trained(manager, 6)["solo/value"] == pytest.approx(value, abs=0.06)


@BOTH
@pytest.mark.parametrize(
    ("plan", "values"),
    [
        ({"x": "a..", "y": "aaa"}, [1 + 0.25 + 0.125, 0.5 + 0.25, 0.5]),
        ({"x": "aww", "y": "wwa"}, [1 + 1 + 0.5, 1]),
    ],
)
def test_a_team_lives_on_after_a_death_and_through_steps_in_which_nobody_acts(
    algorithm, plan, values
):
    settings = QUICK | {"gamma": 0.5, "td_lambda": 1, "rollout_steps": 60, "batch_size": 2048}
    settings |= {"sequence_steps": 16, "buffer_size": 4000}
    manager, _ = managed(algorithm, source_of(Timetable, plan=plan), settings)
    assert trained(manager, 1)["x/value"] == pytest.approx(sum(values) / len(values), abs=0.1)


def test_rival_teams_each_serve_their_own_reward_in_any_unit():
    source = source_of(Signs, discrete=True, rivals=True, unit=1000.0)
    manager, _ = managed("qmix", source, QUICK | {"gamma": 0}, teams=[["left"], ["right"]])
    assert reaches(manager, lambda rewards: rewards == [-1000, -1000])


def test_a_sequence_holds_each_step_with_what_truly_followed_it():
    source = source_of(Timetable, plan={"x": "aaa"}, rewards=[[10, 20, 30]], ending="truncated")
    settings = {"num_envs": 2, "warmup_steps": 999, "buffer_size": 14, "sequence_steps": 5}
    manager, learner = managed("vdn", source, settings, policy=SMALL | {"actor": "gru"})
    trained(manager, 5)  # The ring of seven rows wraps, and the last episode has taken one step.
    batch = learner.buffer.sample(torch.Generator().manual_seed(0))
    clocks, is_step = batch.observations.features[0, 0].view(6, -1), batch.is_step
    assert clocks[1:][is_step[:-1]].equal(clocks[:-1][is_step[:-1]] + 1)
    assert batch.rewards[:, 0][is_step].equal(10 * clocks[is_step] + 10)
    assert set(clocks[~is_step].tolist()) == {0, 3}
    assert batch.ended[:, 0].equal(~is_step)
    assert not batch.terminated.any()
    is_first = clocks[0] == 0
    assert batch.first_state[:, 0, ~is_first].any(0).all()
    assert not batch.first_state[:, 0, is_first].any()


def test_a_step_is_not_joined_to_a_rollout_that_did_not_follow_it():
    source = source_of(Timetable, plan={"x": "a" * 9})
    manager, learner = managed("vdn", source, {"num_envs": 1, "warmup_steps": 999})
    trained(manager, 2)
    manager.collect(1, explore=False)
    trained(manager, 1)
    assert learner.replay()["is_step"][0].tolist() == [True, True, True, False, True, False]


@pytest.mark.parametrize("changes", [{"num_envs": 3}, {"buffer_size": 8}])
def test_a_replay_of_another_size_keeps_the_newest_rows(changes):
    source, settings = source_of(Timetable, plan={"x": "a" * 99}), {"num_envs": 2}
    manager, old = managed("vdn", source, settings | {"buffer_size": 12, "warmup_steps": 999})
    trained(manager, 4)
    _, new = managed("vdn", source, settings | changes)
    new.load_replay(old.replay())
    assert new.replay()["features"][-1, -4:].flatten().tolist() == [4, 5, 6, 7]


CHANGES = {"buffer_size": 8, "batch_size": 16, "sequence_steps": 1, "gamma": 0.5, "lr": 0.1}
CHANGES |= {"max_grad_norm": 1e-4, "schedule_steps": 64, "final_lr_share": 0.1, "tau": 1}
CHANGES |= {"td_lambda": 0, "warmup_steps": 16, "gradient_steps": 3, "epsilon": 1}
CHANGES |= {"epsilon_steps": 999, "critic_lr": 0.1}


def test_every_setting_changes_the_actors():
    base = {"gradient_steps": 2, "num_envs": 4, "warmup_steps": 8, "schedule_steps": 16}
    base |= {"final_lr_share": 0.5, "batch_size": 8, "epsilon_steps": 1}

    def train(**changes):
        manager, learner = managed("qmix", source_of(Doors), base | changes)
        trained(manager, 3)
        return torch.cat(list(learner.genomes.values()))

    assert set(qmix.QMIX.settings) == CHANGES.keys()
    plain = train()
    assert [key for key, value in CHANGES.items() if train(**{key: value}).equal(plain)] == []


def test_rewards_that_are_not_shared_and_continuous_actions_are_refused():
    with pytest.raises(ConfigError, match="Use mean or sum") as refused:
        managed("vdn", source_of(Doors), team_reward="own")
    assert refused.value.key == ("team_reward",)
    with pytest.raises(ConfigError, match="qmix needs Discrete actions"):
        managed("qmix", source_of(Signs))


def test_it_is_built_from_public_parts():
    imports = [x for x in ast.parse(inspect.getsource(qmix)).body if isinstance(x, ast.ImportFrom)]
    names = {each.name for x in imports if x.module.startswith("algatross") for each in x.names}
    assert names - {*algatross.__all__, *learning.__all__} == set()


@pytest.mark.parametrize("policy", [{"hidden": [8]}, {"hidden": [8], "actor": "gru"}])
def test_a_resumed_run_has_the_bytes_of_one_that_never_stopped(policy, tmp_path):
    learner = {"num_envs": 4, "rollout_steps": 8, "updates_per_epoch": 2, "buffer_size": 160}
    learner |= {"warmup_steps": 80, "batch_size": 16, "epsilon_steps": 200}
    config = {"algorithm": "qmix", "env": {"name": "simple_spread", "params": {"max_cycles": 5}}}
    config |= {"ray": {"address": "inline"}, "log_dir": str(tmp_path), "device": "cpu"}
    config |= {"policy": policy, "learner": learner, "front": {"episodes": 2}}
    straight, halted = (algatross.train(config | {"epochs": n}) for n in (4, 2))
    algatross.train({"checkpoint_folder": str(halted), "epochs": 4})
    assert saved_bytes(halted, 4) == saved_bytes(straight, 4)
