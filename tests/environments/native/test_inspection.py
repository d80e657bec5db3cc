import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError
from algatross.environments.catalogue import open_environment
from algatross.environments.native.inspection import Inspection, surface_points

RECORDED = json.loads((Path(__file__).parent / "data" / "afrl_inspection.json").read_text())
ONE = torch.tensor([True])


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def by_deputy(rows):
    return torch.tensor(rows, dtype=torch.get_default_dtype()).T[..., None]


def start_at(states, sun=0.0, **params):
    env = Inspection(1, num_deputies=len(states), **params)
    return env, env.place(by_deputy(states), torch.tensor([sun]), ONE)


def coast(env):
    return env.step(torch.zeros(3, len(env.spec.agents), env.num_worlds))


def read(result, name):
    return result.utilities[name][:, 0].tolist()


def test_99_points_are_those_of_afrl():
    np.testing.assert_allclose(surface_points(99), RECORDED["points"], atol=1e-8)


@pytest.mark.parametrize("count", [1, 2, 7, 100, 333])
def test_makes_as_many_distinct_points_as_asked(count):
    points = surface_points(count)
    assert len(points.unique(dim=0)) == count
    np.testing.assert_allclose(points.norm(dim=1), 1)


@pytest.mark.parametrize("episode", RECORDED["episodes"], ids=lambda each: f"seed{each['seed']}")
def test_follows_afrl_in_motion_lighting_and_ending(episode, float64):
    first = episode["frames"][0]
    env, seen = start_at(first["state"], first["sun"], num_points=99, time_limit=2000)
    time, result = 0, None
    for frame in episode["frames"]:
        while time < frame["time"]:
            assert result is None or not result.done
            result = env.step(by_deputy(frame["thrust"]))
            seen, time = result.observation, time + 1
        np.testing.assert_allclose(env.motion, by_deputy(frame["state"]), atol=1e-4, rtol=0)
        assert seen.features[6, 0, 0] == pytest.approx(frame["sun"] % math.tau, abs=1e-5)
        assert "".join(str(int(1 - x)) for x in env.unseen[:, 0]) == frame["inspected"]
        assert seen.features[7, 0, 0] == frame["inspected"].count("1")
    assert read(result, "crash") == [status == "Crash" for status in episode["status"]]
    assert read(result, "out_of_bounds") == [s == "Out of Bounds" for s in episode["status"]]
    assert bool(result.terminated.all()) == (set(episode["status"]) != {"Running"})
    assert not result.truncated.any()


def test_long_steps_in_float32_follow_afrl():
    first, *frames = RECORDED["episodes"][2]["frames"]
    env, _ = start_at(first["state"], first["sun"], time_step=10)
    for frame in frames:
        env.step(by_deputy(frame["thrust"]))
        np.testing.assert_allclose(env.motion, by_deputy(frame["state"]), atol=0.01, rtol=0)


def test_delta_v_is_the_fuel_burnt_by_three_thrusters():
    # The first deputy turns round at constant speed, in the dark; the second asks for too much.
    states = [[-100, 0, 0, 0, 0.25, 0], [-200, 0, 0, 0, 0, 0]]
    env, _ = start_at(states, time_step=10, max_thrust=0.6)
    result = env.step(by_deputy([[0, -0.6, 0], [5, -0.3, 0.3]]))
    assert read(result, "delta_v") == pytest.approx([0.5, 1.0])
    found = read(result, "observed_points")[0]
    assert read(result, "reward") == pytest.approx([0.01 * found - 0.05, 0.01 * found - 0.1])


def test_time_limit_truncates_and_does_not_terminate():
    env, _ = start_at([[100, 0, 0, 0, 0, 0]], time_limit=30, time_step=10)
    results = [coast(env) for _ in range(3)]
    assert [bool(each.truncated) for each in results] == [False, False, True]
    assert [bool(each.done) for each in results] == [False, False, True]
    assert not any(each.terminated for each in results)


def test_a_long_step_cannot_jump_through_the_chief():
    env, _ = start_at([[0, 0, 50, 0, 0, -10], [-100, 0, 0, 0, 0, 0]], time_step=10, time_limit=10)
    result = coast(env)
    assert read(result, "range")[0] == pytest.approx(50, abs=0.1)
    assert read(result, "crash") == [1, 0]
    assert np.subtract(*read(result, "reward")) == pytest.approx(-1)
    assert result.terminated.all()
    assert not result.truncated.any()


def test_points_towards_lit_unseen_points_or_nowhere():
    _, from_the_dark = start_at([[-100, 0, 1, 0, 0, 0]])
    assert from_the_dark.features[8:, 0, 0].norm() == pytest.approx(1)
    assert from_the_dark.features[8, 0, 0] > 0
    _, from_the_north = start_at([[0, 0, 100, 0, 0, 0]])
    assert from_the_north.features[8, 0, 0] > 0.5
    assert from_the_north.features[10, 0, 0] < 0
    _, all_seen = start_at([[100, 0, 0, 0, 0, 0]], num_points=2)
    assert all_seen.features[7:, 0, 0].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "params", [{"time_step": 10}, {"time_step": 50, "max_thrust": 0.05, "num_deputies": 3}]
)
def test_scripted_deputies_see_everything_given_time(params):
    env = Inspection(32, time_limit=4000, **params)
    seen = env.reset(torch.arange(32))
    totals = dict.fromkeys(env.spec.utilities, 0)
    live = torch.ones(32, dtype=torch.bool)
    while live.any():
        result = env.step(env.scripted_actions())
        totals = {name: total + result.utilities[name] * live for name, total in totals.items()}
        assert (result.utilities["coverage"][0] == 1).equal(result.utilities["success"][0] == 1)
        live &= ~result.done
    assert totals["success"].eq(1).all()
    assert not totals["crash"].any()
    assert (totals["observed_points"] + seen.features[7]).eq(100).all()
    torch.testing.assert_close(totals["own_points"].sum(0), totals["observed_points"][0])
    expected = 0.01 * totals["observed_points"] - 0.1 * totals["delta_v"] + 1
    torch.testing.assert_close(totals["reward"], expected)


def test_starts_lie_all_round_the_chief_and_inside_the_space():
    env = Inspection(2000)
    features = env.reset(torch.arange(2000)).features
    ranges = features[:3].norm(dim=0)
    assert 50 <= ranges.min() < 51 < 99 < ranges.max() <= 100.001
    assert (features[:3] / ranges).mean((1, 2)).abs().max() < 0.05
    assert features[3:6].norm(dim=0).max() < 0.002
    assert all(env.spec.observation_spaces[0].contains(x.numpy()) for x in features[:, 0].T)


def test_an_episode_depends_only_on_its_seed():
    def play(env):
        return torch.stack(
            [env.step(env.scripted_actions()).observation.features for _ in range(9)]
        )

    used, fresh = Inspection(3, time_step=20), Inspection(2, time_step=20)
    used.reset(torch.tensor([1, 2, 3]))
    before = play(used)
    seen = used.reset(torch.tensor([0, 7, 0]), torch.tensor([False, True, False]))
    assert seen.features[..., ::2].equal(before[-1, ..., ::2])
    fresh.reset(torch.tensor([7, 1]))
    expected = play(fresh)
    torch.testing.assert_close(play(used)[..., 1], expected[..., 0], atol=1e-3, rtol=0)
    torch.testing.assert_close(before[..., 0], expected[..., 1], atol=1e-3, rtol=0)


def test_never_reads_a_tensor_on_the_host():
    env = Inspection(4, "meta")  # Meta tensors have no values, so any read raises.
    seeds = torch.arange(4, device="meta")
    env.reset(seeds)
    result = env.step(env.scripted_actions())
    assert {value.shape for value in result.utilities.values()} == {(2, 4)}
    assert env.reset(seeds, result.done).features.shape == (11, 2, 4)


def test_renders_the_world_that_is_asked_for():
    env = Inspection(3)
    env.reset(torch.tensor([1, 2, 1]))
    first, second, third = map(env.render, range(3))
    assert (first.shape, first.dtype) == ((360, 720, 3), np.uint8)
    assert (first == third).all()
    assert (first != second).any()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"time_step": 300}, "multiple of time_step, such as 900"),
        ({"time_step": 5000}, "such as 5000"),
        ({"deputies": 3}, "Did you mean 'num_deputies'"),
        ({"num_points": 0}, "1"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ConfigError, match=message):
        open_environment(EnvConfig(name="inspection", params=params))
