import copy
import math
from dataclasses import replace

import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Normal
from torch.testing import assert_close

from algatross.algorithms.learners.on_policy.ppo import METRICS, StackedPPO
from algatross.core.errors import ConfigError
from algatross.environments.native.spread import SimpleSpread
from tests.support.learners import LOOPED_CELL, REMEMBERING, RESIDUAL, Learners, named
from tests.support.toy_worlds import Echo, Timetable, vector

HYBRID = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])
TASKS = {
    "unequal episodes": lambda: Echo(6, actions=HYBRID, allowed=[1, 0, 1]),
    "turns and deaths": lambda: Timetable(3, plan={"a": "awa.aww", "b": ".awawaa"}),
    "fixed length": lambda: SimpleSpread(3, max_cycles=4),
}


def watch_losses(ppo, record):
    """Call `record(weights, minibatch)` before each gradient step."""
    loss = ppo.loss

    def watched(weights, batch, entropy_coef):
        record(weights, batch)
        return loss(weights, batch, entropy_coef)

    ppo.loss = watched


def one_learner(experience, k):
    by_step = ("rewards", "acting", "terminated", "truncated")
    own = {
        name: value[:, k : k + 1] if name in by_step else value[k : k + 1]
        for name, value in vars(experience).items()
        if isinstance(value, torch.Tensor)
    }
    finals = {t: features[k : k + 1] for t, features in experience.finals.items()}
    return replace(experience, **own, finals=finals)


def test_an_update_is_textbook_ppo_with_torchs_own_adam_clipping_and_gaussian():
    settings = {"lr": 0.02, "clip": 0.1, "entropy_coef": 0.3, "kl_coef": 0.7, "max_grad_norm": 0.4}
    learners = Learners(Echo(8, actions=vector(3)), minibatches=1, sgd_epochs=6, **settings)
    policy, experience = learners.policy, learners.collect()
    batch = StackedPPO(policy, learners.genomes.clone(), learners.config).prepare(experience)
    x, actions = batch.inputs[0].T, batch.raw_actions[0].T
    advantages, targets = batch.advantages[0, 0], batch.targets[0, 0]
    assert (advantages.mean(), advantages.std(correction=0)) == pytest.approx((0, 1), abs=1e-4)

    actor, critic = (copy.deepcopy(n).requires_grad_() for n in (policy.actor, policy.critic))
    log_std = nn.Parameter(torch.zeros(3))
    groups = [*actor.parameters(), log_std], [*critic.parameters()]
    parameters = groups[0] + groups[1]
    nn.utils.vector_to_parameters(learners.genomes[0, : policy.trained_size].clone(), parameters)
    adam = torch.optim.Adam(parameters, lr=0.02, eps=1e-5)
    old = Normal(actor(x), log_std.exp()).log_prob(actions).sum(1).detach()
    for _ in range(6):
        gaussian = Normal(actor(x), log_std.exp())
        ratio = (gaussian.log_prob(actions).sum(1) - old).exp()
        terms = [
            -torch.min(ratio * advantages, ratio.clamp(0.9, 1.1) * advantages).mean(),
            0.5 * nn.functional.mse_loss(critic(x)[:, 0], targets),
            gaussian.entropy().sum(1).mean(),
            (ratio - 1 - ratio.log()).mean(),
        ]
        adam.zero_grad()
        (terms[0] + terms[1] - 0.3 * terms[2] + 0.7 * terms[3]).backward()
        for group in groups:
            nn.utils.clip_grad_norm_(group, 0.4)
        adam.step()
    assert ((ratio - 1).abs() > 0.1).any()

    metrics = learners.ppo.update(experience, 0)

    trained = learners.genomes[0, : policy.trained_size]
    assert_close(trained, nn.utils.parameters_to_vector(parameters), atol=1e-4, rtol=0)
    assert_close(metrics[:, 0], torch.stack(terms), atol=1e-4, rtol=0)


@pytest.mark.parametrize("actor", ["mlp", "gru", RESIDUAL])
def test_training_candidates_stacked_gives_the_weights_of_training_each_alone(actor):
    learners = Learners(
        Echo(12, actions=HYBRID, allowed=[1, 0, 1]),
        count=3,
        policy={"actor": actor},
        rollout_steps=5,
        sgd_epochs=2,
        minibatches=2,
        lr=0.003,
        kl_coef=1,
        kl_target=1e-4,
    )
    start = learners.genomes.clone()
    alone = [StackedPPO(learners.policy, row[None].clone(), learners.config) for row in start]
    for update in range(2):
        experience = learners.collect()
        rewards = experience.rewards * torch.tensor([[1.0], [-50], [0.1]])
        samples = experience.acting.clone()
        samples[::2, 2] = False
        experience = replace(experience, rewards=rewards, acting=samples)
        learners.ppo.update(experience, update)
        for k, ppo in enumerate(alone):
            ppo.update(one_learner(experience, k), update)
    assert (learners.genomes - start)[:, : learners.policy.actor_size].abs().amax(1).min() > 0.005
    assert_close(learners.genomes, torch.cat([p.genomes for p in alone]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("actor", "minibatches"), [("mlp", 4), ("mlp", 21), ("gru", 2), ("gru", 4), ("gru", 21)]
)
@pytest.mark.usefixtures("no_kernels")
def test_every_sample_is_used_once_in_every_pass(actor, minibatches):
    learners = Learners(
        Echo(3), policy={"actor": actor}, rollout_steps=7, sgd_epochs=3, minibatches=minibatches
    )
    experience, used = learners.collect(), []
    watch_losses(learners.ppo, lambda _, b: used.append(b.raw_actions[b.weights > 0].tolist()))
    learners.ppo.update(experience, 0)

    assert len(used) == 3 * minibatches
    assert all(used)
    passes = [used[start : start + minibatches] for start in range(0, len(used), minibatches)]
    for each in passes:
        assert sorted(x for b in each for x in b) == sorted(
            experience.raw_actions.flatten().tolist()
        )
    assert not passes[0] == passes[1] == passes[2]


def test_more_minibatches_than_samples_are_refused():
    with pytest.raises(ConfigError, match="6 samples, too few for 7") as caught:
        Learners(Echo(2), rollout_steps=3, minibatches=7).train(1)
    assert caught.value.key == ("learner", "minibatches")


@LOOPED_CELL
@pytest.mark.parametrize("actor", ["mlp", "gru", REMEMBERING])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.usefixtures("no_kernels")
def test_ratios_are_one_in_the_first_minibatch_of_every_update(task, actor):
    learners = Learners(
        TASKS[task](),
        policy={"actor": actor},
        rollout_steps=5,
        sgd_epochs=1,
        minibatches=2,
        lr=0.05,
    )
    ppo, drifts = learners.ppo, []

    def record(weights, batch):
        log_ratio, _ = ppo.ratios_and_entropy(weights, batch)
        drifts.append((log_ratio.detach() * batch.weights.flatten(2)).abs().max().item())

    watch_losses(ppo, record)
    learners.train(4)
    assert max(drifts[::2]) < 1e-5
    assert min(drifts[1::2]) > 1e-3


def test_the_update_sees_the_mask():
    learners = Learners(Echo(4, actions=spaces.Discrete(3), allowed=[1, 0, 1]), lr=0)
    named(learners.policy, learners.genomes)["actor.head.weight"].zero_()
    assert learners.train(1).metrics[METRICS.index("entropy")].item() == pytest.approx(math.log(2))


def test_the_entropy_bonus_keeps_a_policy_undecided():
    def entropy(coefficient):
        env = Echo(16, actions=spaces.Discrete(2))
        learners = Learners(env, entropy_coef=coefficient, lr=0.02, rollout_steps=8).train(4)
        return learners.metrics[METRICS.index("entropy")].item()

    assert entropy(0) < 0.4
    assert entropy(5) > 0.65


@pytest.mark.parametrize(("target", "coefficient"), [(1e-9, 2), (10, 0.5), (None, 1)])
def test_the_kl_penalty_adapts_towards_its_target(target, coefficient):
    learners = Learners(Echo(4), kl_coef=1, kl_target=target).train(1)
    assert learners.ppo.kl_coefs.item() == coefficient


def test_steps_that_are_no_samples_teach_nothing():
    def weights_after(junk):
        learners = Learners(Timetable(4, plan={"a": "aa..aa"}), rollout_steps=6)
        experience = learners.collect()
        experience.features[:, :, 2:4] = junk
        experience.rewards[2:4] = junk
        learners.ppo.update(experience, 0)
        return learners.genomes

    assert_close(weights_after(0), weights_after(1000))


@pytest.mark.parametrize(
    "task",
    [
        {"plan": {"a": "a"}, "rewards": [[0]]},
        {"plan": {"a": "a"}, "rewards": [[1e9]]},
        {"plan": {"a": "........a"}},
    ],
    ids=["no reward", "constant advantages", "no samples"],
)
def test_degenerate_rollouts_leave_losses_and_weights_finite(task):
    learners = Learners(Timetable(4, **task), rollout_steps=4).train(2)
    assert learners.metrics.isfinite().all()
    assert learners.genomes.isfinite().all()


def test_saturated_actions_leave_losses_and_weights_finite():
    learners = Learners(Echo(4, actions=HYBRID), policy={"log_std_init": -10}, lr=0.1)
    named(learners.policy, learners.genomes)["actor.head.bias"][0] = torch.tensor(
        [50, 0, 0, 1e4, 0]
    )
    assert learners.train(2).metrics.isfinite().all()
    assert learners.genomes.isfinite().all()


def test_two_updates_a_reload_and_two_more_give_the_weights_of_four():
    learners = Learners(Echo(4), rollout_steps=4, kl_coef=1, kl_target=1e-9).train(2)
    reloaded = StackedPPO(learners.policy, learners.genomes.clone(), learners.config)
    reloaded.load_state("saved", learners.ppo.state("saved"))
    for update in (2, 3):
        experience = learners.collect()
        learners.ppo.update(experience, update)
        reloaded.update(experience, update)
    assert torch.equal(reloaded.genomes, learners.genomes)


LEARNER = {"lr": 0.01, "kl_coef": 0.1, "rollout_steps": 6, "sgd_epochs": 2, "minibatches": 2}
LEARNER_CHANGES = {
    "lr": 0.02,
    "critic_lr": 0.02,
    "gamma": 0.5,
    "gae_lambda": 0.5,
    "clip": 0.001,
    "entropy_coef": 0.5,
    "kl_coef": 5,
    "kl_target": 1e-9,
    "max_grad_norm": 100,
    "rollout_steps": 7,
    "sgd_epochs": 3,
    "minibatches": 3,
}
POLICY_CHANGES = {
    "hidden": [16, 16],
    "activation": "relu",
    "actor": "gru",
    "critic": RESIDUAL,
    "normalise_observations": False,
    "log_std_init": 0,
}


def behaviour(policy=None, **learner):
    return Learners(Echo(4), policy=policy, **LEARNER | learner).train(2).greedy_returns().item()


@pytest.mark.parametrize("key", LEARNER_CHANGES)
def test_every_learner_setting_changes_what_is_learnt(key):
    assert behaviour(**{key: LEARNER_CHANGES[key]}) != behaviour()


@pytest.mark.parametrize("key", POLICY_CHANGES)
def test_every_policy_setting_changes_what_is_learnt(key):
    assert behaviour(policy={key: POLICY_CHANGES[key]}) != behaviour()


def test_the_same_seeds_give_the_same_bits():
    assert behaviour() == behaviour()
