import json
import os
import random
import socket
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray.tune.trainable import trainable

import algatross
import tests.support.tripwire  # noqa: F401
from algatross.algorithms.catalogue import start_trainer
from algatross.core.errors import EnvError, InputError, RunError
from algatross.distributed.executor import LocalExecutor
from algatross.experiments.jobs import prepare_job
from algatross.inference.team import Team
from algatross.integrations.rllib.parts import isolate_rllib
from algatross.policies.front import Front
from tests.support.baselines import baseline, quiz, timetable
from tests.support.commands import launch, written


def rllib(**changes):
    return baseline("rllib_ppo", **changes)


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started."))


@pytest.fixture
def started():
    trainers = []

    def start(config, *overrides, snapshot=None):
        trainers.append(start_trainer(prepare_job(config, overrides).plan, LocalExecutor()))
        trainers[-1].restore(snapshot)
        return trainers[-1].server._units[""]

    yield start
    for trainer in trainers:
        trainer.close()


def second_epoch(trainer):
    trainer.evolve()
    return trainer.evolve()


def assert_our_team_plays_as_rllib_does(trainer, snapshot):
    """RLlib's own runner plays greedily, and each action that reaches the task is compared."""
    team = Team(Front.from_record(snapshot.mainlands["team"]), "team", snapshot.epoch)
    world, compared = trainer.context.opened[0], []
    spec, step = world.inner.spec, world.inner.step

    def watched(actions):
        seen = world._seen
        for a, agent in enumerate(spec.agents):
            if seen.alive is None or seen.alive[a]:
                codec = spec.action_codecs[a]
                observation = spec.observation_codecs[a].decode(seen.features[:, a, 0].numpy())
                info = {}
                if seen.mask is not None and codec.mask_size:
                    info["action_mask"] = seen.mask[: codec.mask_size, a, 0].numpy()
                ours = team.act({agent: observation}, {agent: info})[agent]
                compared.append((codec.encode(ours), actions[: codec.size, a, 0].numpy()))
        return step(actions)

    world.inner.step = watched
    with isolate_rllib(0):
        trainer.algorithm.env_runner.sample(
            num_timesteps=15 * len(trainer.context.opened), explore=False, force_reset=True
        )
    ours, theirs = map(np.concatenate, zip(*compared, strict=True))
    assert len(set(theirs)) > 2
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_it_learns_the_orchard_and_our_team_plays_as_rllib_does(started):
    """The best is 9.5 for the first picker and the porter, and 4 for the second picker."""
    settings = ["learner.rollout_steps=10", "learner.gamma=0.3", "front.episodes=128"]
    trainer = started(rllib(), *settings)
    first, last = trainer.evolve(), trainer.evolve()
    assert list(last.snapshot.islands) == ["picker", "porter"]
    assert first.metrics["team/best/reward"] < 5.5
    assert last.metrics["team/best/reward"] > 6.8
    assert 20 * 40 <= last.snapshot.env_steps < 20 * (40 + 4)
    assert 2 < last.metrics["picker_1/episode_return"] < 4
    assert {"porter_0/value_loss", "picker_0/kl"} <= last.metrics.keys()
    assert_our_team_plays_as_rllib_does(trainer, last.snapshot)


@pytest.mark.parametrize(("kind", "masked"), [("MultiDiscrete", False), ("Discrete", True)])
@pytest.mark.slow
def test_it_learns_several_choices_and_keeps_to_masks(started, kind, masked):
    settings = [
        "learner.rollout_steps=8",
        "learner.updates_per_epoch=12",
        "policy.critic=attention",
    ]
    trainer = started(rllib(env=quiz(kind, masked)), *settings)
    report = second_epoch(trainer)
    assert report.metrics["team/best/reward"] == 1
    assert report.metrics["solo/episode_return"] > 0.3  # One forbidden choice would cost 100.
    assert_our_team_plays_as_rllib_does(trainer, report.snapshot)


def test_a_resume_takes_back_weights_adam_the_kl_weight_and_the_schedule(started):
    settings = ["learner.updates_per_epoch=2", "learner.schedule_steps=200"]
    settings += ["learner.kl_coef=0.2", "learner.kl_target=10"]
    first = started(rllib(), *settings)
    saved = second_epoch(first).snapshot
    second = started(rllib(), *settings, snapshot=saved)
    for policy in second.plan.policies:
        arrays = saved.islands[policy.name].arrays
        assert arrays["learner.kl_coef"] == pytest.approx(0.05)
        assert arrays["learner.actor.head.weight.exp_avg"].any()
        second._take_weights(policy.name)
        np.testing.assert_equal(second._record(policy).arrays, arrays)
        playing = second.algorithm.env_runner.module[policy.name].genes()
        genes = torch.nn.utils.parameters_to_vector(playing).detach()
        np.testing.assert_equal(genes.numpy(), arrays["members.genomes"][0, : len(genes)])
    after = second.evolve().snapshot
    assert after.epoch == 2
    rate = float(second.learner.get_optimizer("picker").param_groups[0]["lr"])
    assert after.env_steps >= saved.env_steps + 32
    assert rate == pytest.approx(0.02 * (1 - after.env_steps / 200))


def test_each_setting_reaches_rllib(started):
    given = {"gamma": 0.5, "gae_lambda": 0.6, "clip": 0.7, "entropy_coef": 0.8, "kl_coef": 0.9}
    given |= {"lr": 0.1, "max_grad_norm": 2, "sgd_epochs": 3, "minibatches": 5, "num_envs": 2}
    trainer = started(rllib(learner=given | {"rollout_steps": 10, "updates_per_epoch": 1}))
    names = "gamma lambda_ clip_param entropy_coeff kl_coeff lr grad_clip num_epochs minibatch_size"
    found = [getattr(trainer.algorithm.config, name) for name in names.split()]
    assert found == [0.5, 0.6, 0.7, 0.8, 0.9, 0.1, 2, 3, 8]
    assert len(trainer.context.opened) == 2
    arrays = second_epoch(trainer).snapshot.islands["picker"].arrays
    assert arrays["learner.kl_coef"] == pytest.approx(0.9)


def test_a_minibatch_may_hold_more_agent_steps_than_a_rollout_has_world_steps(started):
    trainer = started(
        rllib(env="simple_tag"), "learner.minibatches=1", "learner.updates_per_epoch=1"
    )
    assert list(second_epoch(trainer).snapshot.islands) == ["adversary", "agent"]
    assert trainer.algorithm.config.minibatch_size == 3 * 16


@pytest.mark.slow
def test_opponents_play_and_the_weighted_reward_is_pooled_with_theirs(started):
    """The scripted first picker always takes the ripe fruit, and outlasts the one that learns."""
    config = rllib(opponents={"picker_0": "scripted", "porter": "random"}, reward={"ripe": 2})
    trainer = started(config, "team_reward=sum", "learner.updates_per_epoch=4")
    report = second_epoch(trainer)
    assert [slot["agent"] for slot in report.snapshot.mainlands["team"].state["slots"]] == [
        "picker_1"
    ]
    with isolate_rllib(0):
        episodes = trainer.algorithm.env_runner.sample(num_episodes=6)
    assert {len(each.agent_episodes["picker_1"]) for each in episodes} == {4}
    assert {x for e in episodes for x in e.agent_episodes["picker_1"].get_rewards()} == {2, 4}


@pytest.mark.parametrize("first", ["aaaaa.", "aa...."])
@pytest.mark.slow
def test_an_agent_may_join_late(started, first):
    env = timetable(agent_0=first, late_0="...aaa")
    report = second_epoch(started(rllib(env=env), "learner.updates_per_epoch=5"))
    assert report.metrics["late_0/episode_return"] == 3
    assert "late_0/value_loss" in report.metrics


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (timetable(agent_0="aaaa", agent_1="a.aa"), "^'agent_1' came back .* Use cleanrl_ppo"),
        (timetable(agent_0="aaaa", agent_1="aawa"), "^'agent_1' waits for its turn"),
        (timetable(agent_0="aa..", agent_1="..aa"), "^'agent_1' joined just as"),
    ],
)
@pytest.mark.slow
def test_an_episode_that_rllib_cannot_hold_stops_the_run_with_a_cure(started, env, message):
    with pytest.raises(EnvError, match=message):
        second_epoch(started(rllib(env=env)))


def test_a_reward_that_is_not_finite_is_named(started):
    trainer = started(rllib(reward={"apples": 1}), "env.params.nan_after=20")
    trainer.evolve()
    with pytest.raises(EnvError, match=r"^The reward of agent 'picker_0' is not finite"):
        trainer.evolve()


@pytest.mark.slow
def test_inline_it_leaves_no_trace_but_a_run_folder_of_plain_files(tmp_path, monkeypatch, capfd):
    def generators():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    monkeypatch.setattr(trainable, "DEFAULT_STORAGE_PATH", str(tmp_path / "ray_results"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It connected."))
    before = Path.cwd(), dict(os.environ), generators()
    config = rllib(log_dir=str(tmp_path), epochs=1, experiment_name="run")
    run = algatross.train(config, ["learner.updates_per_epoch=1"], progress=False)
    resume = {"checkpoint_folder": run, "epochs": 2, "trust_code": True}
    assert algatross.train(resume, progress=False) == run

    assert (Path.cwd(), dict(os.environ), generators()) == before
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [run]
    kinds = {path.suffix for path in run.rglob("*.*")}
    assert kinds <= {".json", ".jsonl", ".yml", ".csv", ".safetensors", ".md", ".algatross", ""}
    assert algatross.load_team(run, epoch=2).agents == ("picker_0", "picker_1", "porter_0")
    with pytest.raises(InputError, match="cannot change on a resume"):
        prepare_job(resume | {"epochs": 3, "opponents": {"porter": "random"}})


def test_a_call_that_would_start_ray_is_stopped():
    with pytest.raises(RunError, match="Set that to local"), isolate_rllib(0):
        ray.put(1)


@pytest.mark.system
@pytest.mark.slow
def test_it_trains_in_an_actor_of_the_private_ray(tmp_path):
    config = rllib(log_dir=str(tmp_path), experiment_name="run", epochs=1, ray={"address": "local"})
    file = written(tmp_path / "run.yml", config | {"plugins": "tests.support.tripwire"})
    in_new_home = {"env": os.environ | {"HOME": str(tmp_path)}}
    driver = launch(
        "-m", "algatross", "train", file, "--set", "learner.updates_per_epoch=1", **in_new_home
    )
    output, errors = driver.communicate()
    assert output == f"{tmp_path / 'run'}\n", errors
    assert not (tmp_path / "ray_results").exists()
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert last["picker_0/entropy"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": quiz("hybrid")}, "are hybrid. Algorithms that fit: .*cleanrl_ppo"),
        ({"env": timetable(a_0="aw", b_0="wa")}, "take turns. Algorithms that fit: .*ippo"),
        ({"policy": {"actor": "gru"}}, "cannot be recurrent"),
        ({"device": "cuda"}, "runs on the CPU"),
        ({"learners": {"porter": {"algorithm": "ippo"}}}, "trains every agent alike"),
        ({"opponents": {"picker_1": {"earlier": "picker_0"}}}, "keeps no earlier snapshots"),
        ({"learner": {"kl_target": 0.01}}, "Set it, say to 0.2"),
    ],
)
def test_what_it_does_not_support_is_refused_before_training(changes, message):
    with pytest.raises(InputError, match=message):
        prepare_job(rllib(**changes))


def test_a_setting_that_it_does_not_read_is_reported():
    notes = prepare_job(rllib(), ["learner.critic_lr=0.1"]).notes
    assert notes == ("Unused by rllib_ppo: learner.critic_lr.",)
