import functools

import pytest
import torch
from gymnasium import spaces

from algatross.algorithms.learners.policy_mapping import find_learner
from algatross.config.off_policy import OffPolicySettings
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.learners import RESIDUAL
from tests.support.off_policy import ALGORITHMS, Signs, managed, trained
from tests.support.toy_worlds import Echo, Spot, source_of
from tests.test_tensor_core import HYBRID, Spy, meta_device  # noqa: F401

BASE = {"gradient_steps": 2, "num_envs": 4, "warmup_steps": 8, "schedule_steps": 16}
BASE |= {"final_lr_share": 0.5, "batch_size": 8, "n_step": 1}
CHANGES = {
    "schedule_steps": 64,
    "final_lr_share": 0.1,
    "lr": 0.1,
    "critic_lr": 0.1,
    "gamma": 0.5,
    "max_grad_norm": 1e-4,
    "buffer_size": 8,
    "warmup_steps": 16,
    "batch_size": 9,
    "gradient_steps": 3,
    "n_step": 2,
    "tau": 1,
    "exploration_noise": 0.1,
    "saturation_penalty": 1,
    "target_noise": 0,
    "target_noise_clip": 0.01,
    "policy_delay": 1,
    "temperature": 1,
    "temperature_lr": 0,
    "target_entropy": 0.69,
    "target_entropy_share": 0.99,
    "epsilon": 1,
}


@functools.cache
def weights(algorithm, discrete, key=None, **policy):
    settings = BASE | ({key: CHANGES[key]} if key else {})
    source, policy = source_of(Signs, discrete=discrete), {"hidden": [4], **policy}
    manager, learner = managed(algorithm, source, settings, policy=policy)
    trained(manager, 2)
    return torch.cat([g[0, : learner.policies[n].actor_size] for n, g in learner.genomes.items()])


def test_every_key_is_read_by_some_algorithm_and_tried_here():
    read = {key for algorithm in ALGORITHMS for key in find_learner(algorithm).settings}
    assert read == CHANGES.keys()
    assert OffPolicySettings.model_fields.keys() < read | set(find_learner("qmix").settings)


@pytest.mark.parametrize("algorithm", ["hasac", "hatd3", "had3qn"])
def test_every_setting_changes_the_actors(algorithm):
    def has_effect(key):
        discrete = algorithm == "had3qn" or key == "target_entropy_share"
        return not weights(algorithm, discrete, key).equal(weights(algorithm, discrete))

    assert [key for key in find_learner(algorithm).settings if not has_effect(key)] == []


@pytest.mark.parametrize(
    "policy", [{"critic": RESIDUAL}, {"normalise_observations": False}, {"log_std_init": -2}]
)
@pytest.mark.parametrize("algorithm", ["hasac", "hatd3"])
def test_the_policy_block_reaches_actors_and_critics(algorithm, policy):
    assert not weights(algorithm, False, **policy).equal(weights(algorithm, False))


def test_the_four_deterministic_learners_differ():
    found = {weights(x, False).numpy().tobytes() for x in ("haddpg", "hatd3", "maddpg", "matd3")}
    assert len(found) == 4


def test_pictures_reach_the_critics_convolutions():
    manager, learner = managed("had3qn", source_of(Spot), BASE)
    assert trained(manager, 1)["solo/value_loss"] > 0
    assert learner.critics[0].policy.actor.encoders


def spread(algorithm, continuous=True, agents=3):
    params = {"continuous_actions": continuous, "N": agents}
    env = {"name": "simple_spread", "params": params}
    return {"algorithm": algorithm, "env": env, "ray": {"address": "inline"}}


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        (spread("matd3", False), "seed=1", "needs Box actions.*Algorithms that fit.*hasac.*had3qn"),
        (spread("had3qn"), "seed=1", "needs Discrete actions.*Algorithms that fit.*hasac.*matd3"),
        (spread("had3qn", False, 6), "seed=1", "has 15,625, where the limit is 4,096.*hasac"),
        (spread("hasac"), "policy.actor=gru", "cannot be recurrent"),
        (spread("hasac"), "policy.critic=gru", "policy.critic.*a critic cannot be"),
        (spread("hasac"), "learner.buffer_size=100", "buffer_size.*whole rollout, which is 512"),
        (spread("hasac"), "learner.buffer_size=1e12", "buffer_size.*GiB of memory"),
        (spread("hasac"), "learner.final_lr_share=0.1", "needs learner.schedule_steps"),
    ],
)
def test_what_cannot_be_trained_is_refused(config, override, message):
    with pytest.raises(InputError, match=message):
        prepare_job(config, [override])


@pytest.mark.parametrize("algorithm", ["hasac", "haddpg"])
def test_unbounded_actions_are_refused(algorithm):
    with pytest.raises(InputError, match=r"'agent_0' are unbounded.*mappo"):
        managed(algorithm, source_of(Echo))


def test_another_learners_settings_are_reported():
    given = ["learner.epsilon=0.5", "learner.clip=0.1", "learner.tau=0.5"]
    assert prepare_job(spread("maddpg"), given).notes == (
        "Unused by maddpg: learner.clip, learner.epsilon.",
    )


@pytest.mark.parametrize(
    ("algorithm", "actions"),
    [("hasac", HYBRID), ("hatd3", spaces.Box(0, 1, (2,))), ("had3qn", spaces.Discrete(3))],
)
@pytest.mark.usefixtures("meta_device")
def test_an_update_never_waits_for_the_device_or_leaves_it(algorithm, actions):
    source = source_of(Echo, agents=("a_0", "a_1"), actions=actions)
    manager, learner = managed(algorithm, source, BASE | {"gradient_steps": 1}, "meta")
    for _ in range(2):
        rollout = manager.collect()
        with Spy() as spy:
            metrics = learner.learn(rollout, manager.rewards(rollout), 0, 0)
    assert spy.waits == spy.mixed == {}
    assert metrics["a_1"]["value"].device.type == "meta"
