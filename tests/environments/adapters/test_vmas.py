import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError
from algatross.environments.adapters.vmas_randomness import PerWorldRandomMode
from algatross.environments.adapters.vmas_scenario import SHIPPED, vmas
from algatross.environments.catalogue import open_environment

CPU = torch.device("cpu")
ACTIONS = [{}, {"continuous_actions": False}, {"multidiscrete_actions": True}]
OWN_SCENARIO = """
import random
import numpy as np
import torch
from vmas.simulator.core import Agent, World
from vmas.simulator.scenario import BaseScenario
from vmas.simulator.utils import ScenarioUtils

class Race(BaseScenario):
    '''Over once runner 0 has moved right. It draws from every global generator.'''

    def make_world(self, batch_dim, device, **kwargs):
        self.judge = kwargs.pop("judge", "judge")
        ScenarioUtils.check_kwargs_consumed(kwargs)
        world = World(batch_dim, device)
        for name in ("runner 0", self.judge, "runner 1"):
            world.add_agent(Agent(name, collide=False))
        self.age = torch.zeros(2, batch_dim)  # Worlds are not on its first axis.
        return world

    def reset_world_at(self, env_index=None):
        self.age[:, slice(None) if env_index is None else env_index] = 0

    def post_step(self):
        self.age += 1

    def observation(self, agent):
        luck = torch.rand(self.world.batch_dim, 1) + np.random.rand() + random.random()
        return {"z": {"luck": luck}, "age": self.age.T}

    def reward(self, agent):
        return torch.ones(self.world.batch_dim, dtype=torch.int64)

    def done(self):
        return self.world.agents[0].state.pos[:, 0] > 0

    def info(self, agent):
        return {"clock": {"age": self.age.T}} if agent.name == "judge" else {"won": self.done()}
"""


@pytest.fixture
def race(tmp_path, monkeypatch):
    (tmp_path / "own_scenario.py").write_text(OWN_SCENARIO)
    monkeypatch.syspath_prepend(tmp_path)
    yield "own_scenario:Race"
    sys.modules.pop("own_scenario", None)


def source(scenario, max_steps=None, **params):
    return open_environment(EnvConfig(name=f"vmas/{scenario}", params=params, max_steps=max_steps))


def play(env, steps=3, seed=0):
    """Play the same actions in every world. Return (T, O + 1, A, B) observations and rewards."""
    generator, rows = torch.Generator().manual_seed(seed), []
    for _ in range(steps):
        actions = torch.randn(env.spec.action_size, len(env.spec.agents), 1, generator=generator)
        result = env.step(actions.expand(-1, -1, env.num_worlds))
        rows.append(torch.cat([result.observation.features, result.utilities["reward"][None]]))
    return torch.stack(rows)


def assert_same(a, b):
    torch.testing.assert_close(a, b, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(
    ("scenario", "params"),
    [("simple_tag", {"num_good_agents": 2}), ("simple_world_comm", {}), ("balance", {})],
)
def test_steps_as_vmas_does(scenario, params, actions):
    env = source(scenario, **params, **actions).make(4, CPU, False)
    env.reset(torch.arange(4))
    settings = {"continuous_actions": not actions, **actions}
    raw = vmas.make_env(scenario, 4, seed=0, **params, **settings)
    ours = env.simulator.env
    for mine, theirs in zip(ours.world.entities, raw.world.entities, strict=True):
        theirs.set_pos(mine.state.pos.clone(), None)
    if scenario == "balance":
        raw.scenario.global_shaping = ours.scenario.global_shaping.clone()
    assert list(env.spec.agents) == [agent.name for agent in raw.agents]
    for _ in range(3):
        listed = [action.view(4, -1) for action in raw.get_random_actions()]
        stacked = torch.full((env.spec.action_size, len(listed), 4), 9.0)
        for a, action in enumerate(listed):
            stacked[: action.shape[1], a] = action.T
        result = env.step(stacked)
        observations, rewards, done, infos = raw.step(listed)
        for a, seen in enumerate(observations):
            assert result.observation.features[: seen.shape[1], a].equal(seen.T)
            assert not result.observation.features[seen.shape[1] :, a].any()
            assert result.utilities["reward"][a].equal(rewards[a])
            for key, value in infos[a].items():
                assert result.utilities[f"info.{key}"][a].equal(value)
        assert result.done.equal(done)


# Lighter settings, and none of the noise that a batch draws as a whole.
PLAIN = {
    "asym_joint": {"obs_noise": 0},
    "football": {"ai_red_agents": False},
    "pollock": {"n_agents": 2, "n_lines": 2, "n_boxes": 2},
    "road_traffic": {"n_agents": 3, "is_add_noise": False},
    "sampling": {"n_gaussians": 2, "grid_spacing": 0.25},
}
ONE_DRAW_FOR_ALL = {
    *("asym_joint", "ball_passage", "ball_trajectory", "give_way", "het_mass", "joint_passage"),
    *("passage", "road_traffic", "simple_adversary", "simple_push", "simple_reference"),
    *("simple_speaker_listener", "wind_flocking"),
}


@pytest.mark.filterwarnings("ignore:Force limits")
@pytest.mark.parametrize("scenario", SHIPPED)
@pytest.mark.sample(8)
def test_seeds_decide_episodes_and_a_reset_leaves_other_worlds_alone(scenario):
    env = source(scenario, **PLAIN.get(scenario, {})).make(6, CPU, False)
    seeds = torch.tensor([11, 12, 13, 11, 12, 13])
    env.reset(seeds)
    expected = play(env, 2), play(env, 2)
    if scenario != "road_traffic":  # It places its worlds one by one.
        assert_same(expected[0][..., :3], expected[0][..., 3:])

    env.reset(seeds)
    assert play(env, 2).equal(expected[0])
    where = seeds == 11
    env.reset(torch.full((6,), 13), where)
    after = play(env, 2)
    if scenario != "road_traffic":  # Resetting one of its worlds clears a buffer of all.
        assert_same(after[..., ~where], expected[1][..., ~where])
    if scenario not in ONE_DRAW_FOR_ALL:
        assert_same(after[..., 0], expected[0][..., 2])


@pytest.mark.parametrize("scenario", ["balance", "simple_tag", "simple_crypto"])
def test_an_episode_is_the_same_in_any_batch(scenario):
    opened = source(scenario)
    small, large = opened.make(1, CPU, False), opened.make(7, CPU, False)
    small.reset(torch.tensor([2**62 + 5]))
    large.reset(2**62 + torch.arange(7))
    episodes = play(large)
    assert_same(play(small)[..., 0], episodes[..., 5])
    assert len(episodes.flatten(0, 2).T.unique(dim=0)) == 7


@pytest.mark.parametrize("scenario", ["navigation", "passage"])
def test_repeating_the_seeds_for_more_teams_changes_no_episode(scenario):
    opened = source(scenario)
    once, thrice = opened.make(5, CPU, False), opened.make(15, CPU, False)
    expected = once.reset(torch.arange(5)).features.repeat(1, 1, 3)
    assert_same(thrice.reset(torch.arange(5).repeat(3)).features, expected)


def test_draws_by_world_have_the_right_distributions():
    with PerWorldRandomMode(torch.arange(4000)):
        flat = torch.zeros(4000, 2).uniform_(-1, 3)
        normal, dice = torch.randn(4000, 20), torch.randint(1, 7, (4000,))
    assert -1 <= flat.min() < -0.99 < 2.99 < flat.max() <= 3
    assert (float(normal.mean()), float(normal.std())) == pytest.approx((0, 1), abs=0.02)
    assert dice.bincount().tolist() == pytest.approx([0] + [4000 / 6] * 6, rel=0.15)
    together = torch.cat([flat, normal, dice[:, None]], 1).T.corrcoef() - torch.eye(23)
    assert together.abs().max() < 0.08


def test_neither_reads_nor_moves_the_global_generators(race):
    def run(global_seed, seed):
        for seeder in (torch.manual_seed, np.random.seed, random.seed):
            seeder(global_seed)
        episodes = torch.zeros(0)
        if seed is not None:
            opened = source(race)
            env, other = opened.make(3, CPU, False), opened.make(3, CPU, False)
            env.reset(seed + torch.arange(3))
            other.reset(global_seed + torch.arange(3))
            env.reset(seed + torch.arange(3), torch.tensor([False, True, False]))
            episodes = play(env)
        return episodes, (float(torch.rand(1)), np.random.rand(), random.random())

    first, draws = run(1, seed=5)
    assert first.equal(run(2, seed=5)[0])
    assert not first.equal(run(1, seed=6)[0])
    assert draws == run(1, seed=None)[1]


def test_own_scenario_with_dict_observations_infos_and_both_endings(race):
    opened = source(race, max_steps=2)
    env, spec = opened.make(3, CPU, False), opened.spec
    assert spec.types == {"runner": (0, 2), "judge": (1,)}
    assert spec.utilities[2:] == ("info.won", "info.clock.age_0", "info.clock.age_1")
    assert not opened.notes
    env.reset(torch.arange(3))
    actions = torch.zeros(2, 3, 3)
    actions[0, 0, 0] = 0.5
    result = env.step(actions)
    assert result.terminated.tolist() == [[True, False, False]] * 3
    assert not result.truncated.any()
    assert result.utilities["reward"].equal(torch.ones(3, 3))
    assert result.utilities["effort"].tolist() == [[0.25, 0, 0], [0] * 3, [0] * 3]
    assert result.utilities["info.won"].tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert result.utilities["info.clock.age_1"].tolist() == [[0] * 3, [1] * 3, [0] * 3]

    final = result.observation.features.clone()
    seen = env.reset(torch.arange(3), result.done)
    assert result.observation.features.equal(final)
    assert seen.features[:2, 0].tolist() == [[0, 1, 1]] * 2  # Keys are sorted: age comes first.
    assert seen.features[..., 1:].equal(final[..., 1:])
    result = env.step(actions.roll(1, -1))
    assert result.terminated[0].tolist() == [False, True, False]
    assert result.truncated[0].tolist() == [False, False, True]
    assert result.done.tolist() == [False, True, True]


def test_time_limit_is_stated_and_can_be_set():
    default = source("simple")
    assert (default.spec.max_steps, default.spec.fixed_length) == (100, True)
    assert "100 steps" in default.notes[0]
    assert source("simple", max_steps=400).spec.max_steps == 400
    assert not source("balance").spec.fixed_length


def test_actions_outside_the_space_are_clipped():
    env, results = source("simple").make(1, CPU, False), []
    for push in (1.0, 7.0, 0.5):
        env.reset(torch.tensor([0]))
        results.append(env.step(torch.full((2, 1, 1), push)).observation.features)
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])


@pytest.mark.parametrize(
    ("scenario", "params", "message", "key"),
    [
        ("ballance", {}, "Did you mean 'balance'", "name"),
        ("pathlib:Path", {}, "must be a subclass of vmas", "name"),
        ("balance", {"n_agent": 3}, "Did you mean 'n_agents'", "n_agent"),
        ("balance", {"continous_actions": True}, "'continuous_actions'", "continous_actions"),
        ("balance", {"n_agents": 2.5}, "2.5", "n_agents"),
        ("balance", {"package_mass": "heavy"}, "heavy", "package_mass"),
        ("navigation", {"collisions": "perhaps"}, "perhaps", "collisions"),
        ("balance", {"n_agents": 1}, "assert self.n_agents > 1", "env"),
        ("balance", {"num_envs": 8}, "learner.num_envs", "num_envs"),
        ("football", {"ai_blue_agents": True}, "every agent .* is scripted", "params"),
        (
            "balance",
            {"continuous_actions": True, "multidiscrete_actions": True},
            "cannot be both",
            "multidiscrete_actions",
        ),
    ],
)
def test_bad_settings_are_refused(scenario, params, message, key):
    with pytest.raises(ConfigError, match=message) as caught:
        source(scenario, **params)
    assert caught.value.key[-1] == key


def test_own_scenario_refuses_a_parameter_that_it_leaves_unread(race):
    with pytest.raises(ConfigError, match="Did you mean 'judge'"):
        source(race, juge="umpire")


def test_renders_the_world_that_is_asked_for_and_changes_nothing():
    opened = source("balance")
    env, other = opened.make(3, CPU, True), opened.make(1, CPU, True)
    env.reset(torch.tensor([1, 2, 1]))
    other.reset(torch.tensor([2]))
    first = env.render(0)
    if first is None:
        pytest.skip("needs Mesa's EGL and GLU")
    assert (first.shape, first.dtype) == ((700, 700, 3), np.uint8)
    assert (other.render(0) != env.render(1)).sum() < 10  # A first frame may be a pixel off.
    assert (first != env.render(2)).sum() < 10
    assert (first != env.render(1)).sum() > 1000
    watched = play(env)
    env.reset(torch.tensor([1, 2, 1]))
    assert play(env).equal(watched)
    env.close()
    other.close()


def test_renders_the_bodies_without_opengl():
    script = """
import pyglet.lib
def missing(*names, **more): raise ImportError(f"Library {names} not found.")
pyglet.lib.load_library = missing
from algatross.environments.adapters.vmas_wrappers import VmasSingleGroupEnv
picture = VmasSingleGroupEnv("simple", 1).render()
print(picture.shape, picture.dtype, 0.001 < (picture < 250).any(2).mean() < 0.1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(700, 700, 3) uint8 True\n", "")
