"""Native tasks that run on mpe2, because an option is set that only mpe2 has."""

import inspect

import numpy as np
import pytest
import torch
from mpe2.simple_spread import simple_spread
from mpe2.simple_tag import simple_tag

from algatross.config import registry
from algatross.core.errors import ConfigError
from algatross.environments.native.particles import MPE2_ONLY
from tests.support.playing import opened, same_action, started

ORIGINALS = {"simple_tag": simple_tag, "simple_spread": simple_spread}


@pytest.mark.parametrize("task", ORIGINALS)
def test_every_option_of_mpe2_is_native_or_sent_to_mpe2(task):
    native = inspect.signature(registry.find("env", task, ())).parameters
    assert inspect.signature(ORIGINALS[task].raw_env).parameters.keys() <= MPE2_ONLY | native.keys()


@pytest.mark.parametrize("task", ORIGINALS)
def test_radius_hides_what_mpe2_hides_and_the_user_is_told(task):
    source = opened(task, {"radius": 0.5})
    assert "runs on mpe2 itself" in source.notes[0]
    assert "radius" in source.notes[0]
    assert source.spec.utilities == opened(task).spec.utilities
    assert source.max_worlds
    ours = started(source, seeds=[4])[1].features[:, 0, 0].tolist()
    limited, full = (
        ORIGINALS[task].parallel_env(radius=radius).reset(seed=4)[0][source.spec.agents[0]].tolist()
        for radius in (0.5, None)
    )
    assert ours == limited != full


def test_native_utilities_are_those_of_mpe2s_bodies():
    env, _ = started(opened("simple_tag", {"num_landmark_neighbors": 1}), seeds=[1, 4])
    original = simple_tag.parallel_env(num_landmark_neighbors=1)
    original.reset(seed=4)
    world = original.unwrapped.world
    for _ in range(5):
        utilities = env.step(same_action(env, 2)).utilities
        rewards = original.step(dict.fromkeys(original.agents, 2))[1]
        nearest = [
            min(np.linalg.norm(mark.state.p_pos - agent.state.p_pos) for mark in world.landmarks)
            for agent in world.agents
        ]
        np.testing.assert_allclose(utilities["closest_landmark_distance"][:, 1], nearest, rtol=1e-5)
        np.testing.assert_allclose(utilities["reward"][:, 1], list(rewards.values()), rtol=1e-6)
        np.testing.assert_allclose(utilities["effort"], 1)


def test_scripted_play_ends_early_with_terminate_on_success():
    source = opened("simple_spread", {"terminate_on_success": True, "N": 1, "max_cycles": 60})
    assert not source.spec.fixed_length
    env, _ = started(source)
    results = (env.step(env.scripted_actions()) for _ in range(59))
    last = next(result for result in results if result.done)
    assert last.terminated.all()
    assert last.utilities["success"].equal(torch.ones(1, 1))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"radius": -1}, "radius"),
        ({"radius": "far"}, "number"),
        ({"radius": 1, "num_god": 2}, "Did you mean 'num_good'"),
        ({"raduis": 1}, "Did you mean 'radius'"),
    ],
)
def test_a_bad_option_is_refused(params, message):
    with pytest.raises(ConfigError, match=message):
        opened("simple_tag", params)
