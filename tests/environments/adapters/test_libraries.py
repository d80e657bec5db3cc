"""Environments of mpe2, PettingZoo and MOMAland, against those libraries themselves."""

import importlib

import numpy as np
import pytest
import torch

from algatross.config import registry
from algatross.core.errors import ConfigError
from tests.support.playing import CPU, opened, random_rollout, same_action, started

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def compare_an_episode(source, original, seed=11):
    """Play the same random actions in both, and return the last transition."""
    spec, generator = source.spec, np.random.default_rng(0)
    env, _ = started(source, seeds=[3])
    env.step(same_action(env))
    seen = env.reset(torch.tensor([seed]))
    observations, _ = original.reset(seed=seed)
    names = [name for name in spec.utilities if name.startswith("reward")]
    result = None
    for _ in range(spec.max_steps + 1):
        for agent, observation in observations.items():
            expected = spec.observation_codecs[a := spec.index.position(agent)].encode(observation)
            np.testing.assert_array_equal(seen.features[: len(expected), a, 0], expected)
        if seen.state is not None and original.agents:
            np.testing.assert_allclose(seen.state[:, 0], np.ravel(original.state()), rtol=1e-6)
        if result and result.done:
            return result
        flat, actions = same_action(env), {}
        for a, codec in enumerate(spec.action_codecs):
            flat[: codec.size, a, 0] = torch.from_numpy(codec.sample(generator))
            actions[spec.agents[a]] = codec.decode(flat[:, a, 0].numpy())
        result = env.step(flat)
        seen = result.observation
        observations, rewards, terminations, truncations, _ = original.step(actions)
        ours = torch.stack([result.utilities[name][:, 0] for name in names], 1)
        theirs = [np.ravel(rewards[agent]) for agent in spec.agents]
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        assert bool(result.done) == all(terminations[a] or truncations[a] for a in spec.agents)
    pytest.fail("The episode outlasted max_steps.")


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    "task",
    [
        *("simple_tag_v4", "simple_spread_v4", "simple_speaker_listener_v4", "simple_v3"),
        *("simple_adversary_v3", "simple_crypto_v3", "simple_formation_v2", "simple_line_v2"),
        *("simple_push_v3", "simple_reference_v3", "simple_world_comm_v3", "collect_treasure_v1"),
    ],
)
def test_mpe2_is_played_as_it_plays_itself(task, continuous):
    params = {"continuous_actions": continuous, "max_cycles": 8}
    source = opened(f"pettingzoo/mpe2.{task}", params)
    assert (source.spec.max_steps, source.spec.fixed_length, source.notes) == (8, True, ())
    last = compare_an_episode(
        source, importlib.import_module(f"mpe2.{task}").parallel_env(**params)
    )
    assert last.truncated.all()
    assert not last.terminated.any()


@pytest.mark.parametrize(
    ("name", "known"), [("mpe2.simple_v3:parallel_env", True), ("mine", False)]
)
def test_mpe2_plays_the_same_through_a_factory(name, known, monkeypatch):
    factory = importlib.import_module("mpe2.simple_v3").parallel_env
    monkeypatch.setitem(registry._registered["env"], "mine", factory)
    source = opened(name, {"max_cycles": 5})
    assert (source.spec.max_steps, source.spec.fixed_length) == (5, known)
    compare_an_episode(source, factory(max_cycles=5))


def test_a_batch_can_be_drawn_after_another_is_closed():
    source = opened("pettingzoo/mpe2.simple_speaker_listener_v4")
    drawn, other = source.make(1, CPU, True), source.make(1, CPU, False)
    for env in (drawn, other):
        env.reset(torch.tensor([0]))
    assert other.render() is None
    other.close()
    picture = drawn.render()
    assert (picture.shape, picture.dtype) == ((700, 700, 3), np.uint8)
    assert picture.std() > 0


@pytest.mark.parametrize(
    "name",
    [
        "pettingzoo/classic.connect_four_v3",
        "pettingzoo/classic.rps_v2",
        "pettingzoo/butterfly.knights_archers_zombies",
        "pettingzoo/sisl.multiwalker",
        "momaland/moconnect4",
        "momaland/catch",
    ],
)
def test_library_environments_end_every_agent_once_per_episode(name):
    pytest.importorskip(name.partition("/")[0])
    if "walker" in name:
        pytest.importorskip("Box2D")
    rollout = random_rollout(opened(name, max_steps=6), 12, worlds=2)
    assert rollout.done.sum(0).tolist() == [2, 2]
    assert (rollout.terminated | rollout.truncated).sum(0).eq(2).all()


def test_large_pictures_are_scored_in_small_batches():
    source = opened("pettingzoo/butterfly.cooperative_pong", max_steps=2)
    assert source.spec.observation_codecs[0].images[0].shape == (280, 480, 3)
    assert source.max_worlds < opened("Clock").max_worlds
    assert 0 < random_rollout(source, 2).features.max() <= 1


@pytest.mark.parametrize(
    ("name", "module", "params", "objectives"),
    [
        ("mobeach", "beach.mobeach_v0", {"num_agents": 9, "num_timesteps": 3}, 2),
        ("moitem_gathering", "item_gathering.moitem_gathering_v0", {}, 3),
    ],
)
def test_momaland_is_played_as_it_plays_itself(name, module, params, objectives):
    original = pytest.importorskip(f"momaland.envs.{module}").parallel_env(**params)
    source = opened(f"momaland/{name}", params)
    assert source.spec.utilities == tuple(f"reward_{i}" for i in range(objectives))
    last = compare_an_episode(source, original)
    assert last.terminated.all() if name == "mobeach" else last.truncated.all()


def test_a_map_given_as_lists_becomes_the_array_that_momaland_wants():
    pytest.importorskip("momaland")
    rows = [[1, 3, 0], [0, 0, 0], [1, 0, 4]]
    env, _ = started(opened("momaland/moitem_gathering", {"initial_map": rows}))
    assert (len(env.spec.agents), env.spec.utilities) == (2, ("reward_0", "reward_1"))
    with pytest.raises(ConfigError, match="equally long"):
        opened("momaland/moitem_gathering", {"initial_map": [[1, 3], [0]]})
