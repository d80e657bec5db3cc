import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4, simple_tag_v4

from algatross.environments.native.spread import SimpleSpread
from algatross.environments.native.tag import SimpleTag

MPE2_PAIRS = [
    (SimpleTag, simple_tag_v4, {}),
    (SimpleTag, simple_tag_v4, {"num_good": 2, "num_adversaries": 3, "num_obstacles": 2}),
    (SimpleTag, simple_tag_v4, {"num_good": 4, "num_adversaries": 1, "num_obstacles": 0}),
    (SimpleSpread, simple_spread_v4, {}),
    (SimpleSpread, simple_spread_v4, {"N": 1, "max_cycles": 7}),
    (SimpleSpread, simple_spread_v4, {"N": 5, "local_ratio": 0.2}),
]


@pytest.fixture(params=[torch.float32, torch.float64], ids=["single_steps", "whole_episodes"])
def dtype(request):
    torch.set_default_dtype(request.param)
    yield request.param
    torch.set_default_dtype(torch.float32)


def copy_state(env, oracles):
    worlds = [oracle.unwrapped.world for oracle in oracles]
    position = np.array([[e.state.p_pos for e in world.entities] for world in worlds])
    velocity = np.array([[a.state.p_vel for a in world.agents] for world in worlds])
    env.place(env.constant(position.T), env.constant(velocity.T))


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("native", "module", "params"), MPE2_PAIRS)
def test_matches_mpe2_step_by_step(native, module, params, continuous, dtype):
    params = {**params, "continuous_actions": continuous}
    oracles = [module.parallel_env(**params) for _ in range(4)]
    env = native(len(oracles), **params)
    agents = oracles[0].possible_agents
    assert list(env.spec.agents) == agents
    assert list(env.spec.action_spaces) == [oracles[0].action_space(a) for a in agents]
    assert list(env.spec.observation_spaces) == [oracles[0].observation_space(a) for a in agents]
    for seed, oracle in enumerate(oracles):
        oracle.reset(seed=seed)
    for entity in oracles[0].unwrapped.world.entities:  # One crowded world, so contacts occur.
        entity.state.p_pos *= 0.15
    env.reset(torch.arange(4))
    copy_state(env, oracles)
    rng = np.random.default_rng(0)
    tolerance = 1e-4 if dtype is torch.float32 else 2e-5
    while oracles[0].agents:
        shape = (len(agents), 4)
        actions = (
            rng.integers(0, 65, (5, *shape)) / 64 if continuous else rng.integers(0, 5, (1, *shape))
        )
        actions = actions.astype(np.float32)
        result = env.step(torch.from_numpy(actions))
        for b, oracle in enumerate(oracles):
            seen, reward, terminated, truncated, _ = oracle.step(
                {
                    name: actions[:, a, b] if continuous else int(actions[0, a, b])
                    for a, name in enumerate(agents)
                }
            )
            for a, name in enumerate(agents):
                ours = result.observation.features[: len(seen[name]), a, b]
                np.testing.assert_allclose(ours, seen[name], atol=tolerance)
                assert result.utilities["reward"][a, b] == pytest.approx(
                    reward[name], abs=tolerance
                )
                assert result.terminated[a, b] == terminated[name]
                assert result.truncated[a, b] == result.done[b] == truncated[name]
        if dtype is torch.float32:  # Contacts are stiff, so rounding would grow from step to step.
            copy_state(env, oracles)


def place_entities(env, positions, velocities):
    env.reset(torch.zeros(1, dtype=torch.int64))
    env.place(env.constant(positions).T[:, :, None], env.constant(velocities).T[:, :, None])
    return {name: recipe()[:, 0].tolist() for name, recipe in env.utilities().items()}


def test_tag_utilities_by_hand():
    env = SimpleTag(1, num_good=2, num_adversaries=1, num_obstacles=1)
    found = place_entities(
        env, [[0, 0], [0.1, 0], [0, 0.95], [-0.3, -0.4]], [[1, 0], [0.5, 0], [1, 2]]
    )
    expected = {
        "tag_score": [10, -10, 0],
        "reward": [10, -10, -0.5],
        "boundary_penalty": [0, 0, -0.5],
        "closest_adversary_distance": [0.1, 0.1, 0.95],
        "closest_ally_distance": [0, np.hypot(0.1, 0.95), np.hypot(0.1, 0.95)],
        "closest_landmark_distance": [0.5, np.hypot(0.4, 0.4), np.hypot(0.3, 1.35)],
        "minimum_adversary_speed": [-0.5, -0.5, 2],
        "minimum_ally_speed": [0, np.hypot(0.5, 2), np.hypot(0.5, 2)],
    }
    assert found == {name: pytest.approx(value, abs=1e-5) for name, value in expected.items()}


def test_spread_utilities_by_hand():
    found = place_entities(
        SimpleSpread(1, N=2), [[0, 0], [0.2, 0], [0.05, 0], [0.2, 1]], [[0, 0]] * 2
    )
    expected = {
        "landmarks_occupied": [1, 0],
        "success": [0.5, 0.5],
        "time_penalty": [0, -1],
        "collisions": [1, 1],
        "coverage": [-1.05, -1.05],
        "reward": [-1.025, -1.025],
    }
    assert found == {name: pytest.approx(value, abs=1e-5) for name, value in expected.items()}


def test_effort_is_the_squared_push_before_acceleration():
    env = SimpleTag(1, num_adversaries=1, continuous_actions=True)
    env.reset(torch.tensor([0]))
    actions = torch.tensor([[1, 0.2, 0.8, 1, 0.2], [1, 0, 0, 0, 0]]).T[:, :, None]
    assert env.step(actions).utilities["effort"][:, 0].tolist() == pytest.approx([1, 0])


def test_coincident_centres_stay_finite():
    env = SimpleSpread(1, N=2)
    place_entities(env, [[0.0, 0.0]] * 4, [[0, 0]] * 2)
    assert env.step(torch.zeros(1, 2, 1)).observation.features.isfinite().all()


def test_a_start_depends_on_its_seed_alone():
    env = SimpleTag(3)
    first = env.reset(torch.tensor([5, 6, 7])).features
    moved = env.step(torch.ones(1, 4, 3)).observation.features
    again = env.reset(torch.tensor([7, 7, 7]), torch.tensor([True, False, False])).features
    assert torch.equal(again[..., 0], first[..., 2])
    assert torch.equal(again[..., 1:], moved[..., 1:])


def test_starts_are_uniform_over_mpe2s_ranges():
    env = SimpleTag(20_000)
    env.reset(torch.arange(20_000))
    limits = torch.tensor([1.0] * 4 + [0.9] * 2)
    assert torch.allclose(env.position.abs().amax(-1), limits, atol=0.01)
    assert torch.allclose(env.position.std(-1), limits / 3**0.5, atol=0.01)
    assert (env.position.flatten(0, 1).corrcoef() - torch.eye(12)).abs().max() < 0.03


@pytest.mark.parametrize("continuous", [False, True])
def test_scripted_spread_is_far_better_than_random(continuous):
    env = SimpleSpread(256, continuous_actions=continuous)
    env.reset(torch.arange(256))
    total = sum(env.step(env.scripted_actions()).utilities["reward"].mean() for _ in range(25))
    assert total > -10  # Random play scores about -26.
