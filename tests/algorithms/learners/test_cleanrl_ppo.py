import pytest
import torch
from torch.testing import assert_close

import algatross
from algatross.algorithms.learners.cleanrl_ppo import (
    Agent,
    CleanRLPPO,
    Storage,
    estimate_advantages,
)
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.experience import take_experience
from algatross.algorithms.single_team.manager import PolicyManager
from algatross.core.errors import InputError
from algatross.environments.runners import RolloutCollector
from algatross.experiments.jobs import prepare_job
from algatross.policies.stacked import CPU
from tests.support.archipelago import digest, reports, saved_bytes
from tests.support.baselines import ANSWERS, Quiz, baseline, quiz, timetable
from tests.support.learners import policy_for
from tests.support.toy_worlds import vector


def cleanrl(**changes):
    return baseline("cleanrl_ppo", **changes)


def test_its_advantages_are_those_of_the_stacked_learners():
    generator = torch.Generator().manual_seed(0)
    rewards, values, next_values = torch.randn(3, 9, 300, generator=generator)
    acting, terminated, truncated = torch.rand(3, 9, 300, generator=generator) < torch.tensor(
        [0.7, 0.1, 0.1]
    ).view(3, 1, 1)
    flags = acting, terminated, truncated, torch.rand(300, generator=generator) < 0.5
    storage = Storage(None, None, None, None, rewards, *flags)
    assert_close(
        estimate_advantages(storage, values, next_values, 0.9, 0.8),
        generalised_advantages(rewards, values, next_values, *flags, gamma=0.9, lam=0.8),
    )


@pytest.mark.parametrize("kind", ANSWERS)
def test_its_probabilities_are_those_of_the_policy_that_plays(kind):
    policy, generator = policy_for(vector(3), ANSWERS[kind]), torch.Generator().manual_seed(0)
    genome = policy.new_genome(0) + 0.3 * torch.randn(policy.size, generator=generator)
    weights, head = policy.weights(genome[None, : policy.trained_size]), policy.head
    seen, noise = (torch.randn(1, n, 20, generator=generator) for n in (3, head.size))
    mask = (torch.arange(head.mask_size)[None, :, None] + torch.arange(20)) % 3 > 0
    outputs, _ = policy.actor.stacked(weights.actor, seen, None)
    raw = head.choose(outputs, weights.log_std, mask, noise)
    found = Agent(policy, genome).log_prob_and_entropy(seen[0].T, mask[0].T, raw[0].T)
    assert_close(
        torch.stack(found),
        torch.cat(head.log_prob_and_entropy(outputs, weights.log_std, mask, raw)),
    )


def test_a_truncated_step_is_followed_by_its_final_observation_and_the_dead_do_not_act():
    env = timetable(agent_0="aaa", agent_1="a..")
    env["params"]["ending"] = "truncated"
    settings = ["policy.normalise_observations=false", "learner.num_envs=1"]
    manager = PolicyManager.from_config(cleanrl(env=env), settings)
    rollout = manager.collect()
    (learner,) = manager.learners
    experience = take_experience(learner.controllers["agent"], rollout, manager.rewards(rollout))
    storage = learner.store("agent", 0, experience)
    assert storage.observations[:, 0, 0].tolist() == [0, 1, 2, 0]
    assert storage.next_observations[:, 0, 0].tolist() == [1, 2, 3, 1]
    assert storage.truncated[:, 0].tolist() == [False, False, True, False]
    assert storage.acting[:, 1].tolist() == storage.terminated[:, 1].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("kind", "masked"), [("MultiDiscrete", False), ("hybrid", False), ("Discrete", True)]
)
def test_it_learns_each_kind_of_action(kind, masked):
    settings = ["learner.num_envs=64", "learner.rollout_steps=1", "learner.minibatches=1"]
    history = reports(cleanrl(env=quiz(kind, masked)), *settings, epochs=1)
    assert history[-1].metrics["team/best/reward"] > 0.9


def test_it_learns_the_orchard_with_a_network_per_type():
    """The best is 9.5 for the first picker and the porter, and 4 for the second picker."""
    settings = ["learner.num_envs=16", "learner.gamma=0.5", "front.episodes=128"]
    history = reports(cleanrl(), *settings, epochs=1)
    assert list(history[-1].snapshot.islands) == ["picker", "porter"]
    assert history[0].metrics["team/best/reward"] < 5.5
    assert history[-1].metrics["team/best/reward"] == pytest.approx(23 / 3, abs=0.6)


def test_copies_on_the_population_axis_learn_each_from_its_own_worlds():
    plan, env = prepare_job(cleanrl(env=quiz("Discrete"))).plan, Quiz(64)
    learner = CleanRLPPO(plan.assignments[0], env.spec, CPU, population=2)
    controllers = learner.begin(torch.arange(64).view(1, 2, 32))
    collector, wanted = (
        RolloutCollector(env, list(controllers.values()), 0, ["reward"]),
        torch.arange(64) // 32,
    )
    for update in range(12):
        rollout = collector.collect(1)
        rewards = (rollout.actions[:, 0] == wanted).float()
        learner.learn(rollout, rewards, 0, update)
    assert rewards.mean() > 0.9


def test_a_resume_gives_the_bytes_of_a_straight_run(tmp_path):
    config = cleanrl(log_dir=str(tmp_path), ckpt_interval_epochs=2)
    settings = [
        "learner.updates_per_epoch=2",
        "learner.schedule_steps=100",
        "policy.actor=attention",
    ]
    straight = algatross.train(config, [*settings, "epochs=3"])
    resumed = algatross.train(
        {"checkpoint_folder": straight, "resume_epoch": 2, "epochs": 3, "trust_code": True}
    )
    assert resumed != straight
    assert saved_bytes(resumed, 3) == saved_bytes(straight, 3)
    assert algatross.load_team(resumed).agents == ("picker_0", "picker_1", "porter_0")


def test_every_setting_that_it_claims_changes_what_is_learnt():
    changes = [
        "learner.lr=0.02",
        *("learner.lr=0.01", "learner.critic_lr=0.1", "learner.gamma=0.5", "learner.clip=0.01"),
        *("learner.gae_lambda=0.5", "learner.entropy_coef=0.5", "learner.max_grad_norm=0.01"),
        *("learner.sgd_epochs=1", "learner.minibatches=1", "learner.schedule_steps=128"),
        *("learner.final_lr_share=0.5", "learner.final_entropy_coef=0.5"),
        *("team_reward=mean", "opponents={picker_1: scripted}"),
    ]
    base = ["learner.updates_per_epoch=2", "learner.schedule_steps=32", "front.episodes=1"]
    last = [reports(cleanrl(), *base, change, epochs=1)[-1].snapshot for change in changes]
    assert len({digest(snapshot, with_state=False) for snapshot in last}) == len(changes)


def test_what_it_cannot_do_is_reported_or_refused():
    notes = prepare_job(cleanrl(), ["learner.kl_coef=0.1"]).notes
    assert notes == ("Unused by cleanrl_ppo: learner.kl_coef.",)
    with pytest.raises(InputError, match="cannot be recurrent"):
        prepare_job(cleanrl(), ["policy.actor=gru"])
    with pytest.raises(InputError, match="too few for 17 minibatches"):
        prepare_job(cleanrl(), ["learner.minibatches=17"])
