"""SMACv2 needs StarCraft II, so these tests play a stand-in with its documented interface."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError, EnvError
from algatross.environments.adapters.smacv2 import RECIPE
from algatross.environments.catalogue import open_environment
from algatross.environments.checker import check_environment
from tests.support.commands import ROOT, launch, written

NO_OP, STOP, WALK_INTO_A_MINE, CUT_THE_CABLE, ATTACK = 0, 1, 2, 3, 6
LIMIT = 6


class Core:
    def __init__(
        self,
        map_name="",
        capability_config=None,
        seed=None,
        step_mul=8,
        obs_own_pos=False,
        use_unit_ranges=False,
    ):
        self.map_name, self.capabilities, self.step_mul = map_name, capability_config, step_mul


class StandIn(Core):
    """An attack kills its target. It keeps SMACv2's habits, the awkward ones included."""

    made = []
    cable = CUT_THE_CABLE
    processes = 0

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        assert "env_key" not in self.capabilities["team_gen"]
        self.capabilities["team_gen"]["env_key"] = "team_gen"
        self.sizes = self.capabilities["n_units"], self.capabilities["n_enemies"]
        self.launched, self.episodes = False, 0
        self.made.append(self)

    def reset(self):
        if not self.episodes:
            self.launched = True
            StandIn.processes += 1
        self.allies, self.enemies = (np.ones(n, bool) for n in self.sizes)
        self.t = 0

    def close(self):
        StandIn.processes -= self.launched
        self.launched = False

    def get_env_info(self):
        sizes = {"n_agents": self.sizes[0], "n_actions": ATTACK + self.sizes[1]}
        return {**sizes, "obs_shape": 2, "state_shape": sum(self.sizes), "episode_limit": LIMIT}

    def get_obs(self):
        return [np.array([1, self.t], np.float32) * alive for alive in self.allies]

    def get_state(self):
        return np.concatenate([self.allies, self.enemies]).astype(np.float32)

    def get_avail_actions(self):
        living = [0, 1, 1, 1, 1, 1, *self.enemies.astype(int)]
        return [living if alive else [1] + [0] * (len(living) - 1) for alive in self.allies]

    def step(self, actions):
        assert self.launched
        assert all(own[a] for own, a in zip(self.get_avail_actions(), actions, strict=True))
        if self.cable in actions:
            self.allies = None
            return 0, True, {}
        self.t += 1
        before = self.enemies.sum()
        self.enemies[[action - ATTACK for action in actions if action >= ATTACK]] = False
        self.allies &= np.array(actions) != WALK_INTO_A_MINE
        won = not self.enemies.any() and self.allies.any()
        ended = not (self.enemies.any() and self.allies.any()) or self.t == LIMIT
        self.episodes += ended
        dead = {"dead_allies": (~self.allies).sum(), "dead_enemies": (~self.enemies).sum()}
        return before - self.enemies.sum() + 10 * won, ended, {"battle_won": won, **dead}

    def render(self, mode="human"):
        return np.full((4, 4, 3), self.t) if mode == "rgb_array" else None


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    package = SimpleNamespace(StarCraftCapabilityEnvWrapper=StandIn, StarCraft2Env=Core)
    monkeypatch.setitem(sys.modules, "smacv2.env", package)
    monkeypatch.setattr(StandIn, "made", [])
    monkeypatch.setattr(StandIn, "processes", 0)


def source(scenario="protoss_2_vs_2", **params):
    return open_environment(EnvConfig(name=f"smacv2/{scenario}", params=params))


def started(worlds=1, **params):
    env = source(**params).make(worlds, torch.device("cpu"), False)
    env.reset(torch.arange(worlds))
    return env


def play(env, *worlds):
    return env.step(torch.tensor(worlds, dtype=torch.float32).T[None])


def flags(step, world=0):
    ends = (step.terminated[:, world], step.truncated[:, world], step.done[world])
    return tuple(each.tolist() for each in ends)


def test_scenario_and_parameters_reach_the_game():
    changes = {"start_positions": {"p": 1.0}}
    opened = source("zerg_10_vs_11", step_mul=4, capability_config=changes, max_games=2)
    (game,) = StandIn.made
    assert (game.map_name, game.sizes, game.step_mul) == ("10gen_zerg", (10, 11), 4)
    assert game.capabilities["team_gen"]["exception_unit_types"] == ["baneling"]
    assert game.capabilities["start_positions"].items() >= {"p": 1.0, "map_x": 32}.items()
    spec = opened.spec
    assert (spec.types, spec.mask_size, spec.state_size) == ({"ally": tuple(range(10))}, 17, 21)
    assert (spec.max_steps, opened.max_worlds, StandIn.processes) == (LIMIT, 2, 0)


def test_a_unit_dies_and_its_team_goes_on_to_win():
    env = started()
    one = play(env, [WALK_INTO_A_MINE, ATTACK])
    assert flags(one) == ([True, False], [False, False], False)
    assert one.observation.alive[:, 0].tolist() == [False, True]
    assert one.observation.mask[ATTACK:, 1, 0].tolist() == [False, True]
    assert one.observation.state[:, 0].tolist() == [0, 1, 0, 1]
    two = play(env, [ATTACK, ATTACK + 1])  # The dead unit's action would be illegal.
    assert flags(two) == ([False, True], [False, False], True)
    totals = {name: (x + two.utilities[name])[:, 0].tolist() for name, x in one.utilities.items()}
    assert totals == {
        "reward": [12, 12],
        "battle_won": [1, 1],
        "enemies_killed": [2, 2],
        "allies_lost": [1, 1],
    }


def test_with_keep_dead_a_unit_stays_until_the_battle_ends():
    env = started(keep_dead=True)
    one = play(env, [WALK_INTO_A_MINE, ATTACK])
    assert (one.observation.alive, flags(one)[0]) == (None, [False, False])
    assert one.observation.mask[:, 0, 0].nonzero().tolist() == [[NO_OP]]
    assert flags(play(env, [NO_OP, ATTACK + 1])) == ([True, True], [False, False], True)


def test_time_limit_is_a_truncation_unless_the_battle_ends_in_that_step():
    env = started(3)
    for _ in range(LIMIT - 1):
        play(env, *[[STOP, STOP]] * 3)
    last = play(env, [STOP, WALK_INTO_A_MINE], [ATTACK, ATTACK + 1], [WALK_INTO_A_MINE] * 2)
    assert flags(last, 0) == ([False, True], [True, False], True)
    assert flags(last, 1) == flags(last, 2) == ([True, True], [False, False], True)
    assert last.observation.features[:, 0, 0].tolist() == [1, LIMIT]
    assert last.utilities["battle_won"][0].tolist() == [0, 1, 0]


def test_a_finished_world_waits_and_is_reset_alone():
    env = started(2)
    play(env, [ATTACK, ATTACK + 1], [STOP, STOP])
    again = play(env, [NO_OP, NO_OP], [STOP, STOP])
    assert again.utilities["battle_won"].sum() == 0
    assert env.render(1).max() == 2
    seen = env.reset(torch.arange(2), again.done)
    assert seen.features[1, 0].tolist() == [0, 2]
    assert play(env, [ATTACK, STOP], [STOP, STOP]).utilities["enemies_killed"][0, 0] == 1


def test_lost_connection_truncates_at_the_last_observation(caplog):
    env = started()
    before = play(env, [ATTACK, STOP]).observation
    lost = play(env, [CUT_THE_CABLE, STOP])
    assert flags(lost) == ([False, False], [True, True], True)
    assert torch.equal(lost.observation.features, before.features)
    assert not any(value.any() for value in lost.utilities.values())
    assert "lost at step 2" in caplog.text
    env.reset(torch.arange(1))
    assert flags(play(env, [STOP, STOP]))[2] is False


def test_a_connection_that_is_always_lost_ends_the_run():
    env = started()
    for actions in [[CUT_THE_CABLE, STOP]] * 4 + [[ATTACK, ATTACK + 1]] + [[CUT_THE_CABLE] * 2] * 4:
        play(env, actions)
        env.reset(torch.arange(1))
    with pytest.raises(EnvError, match="5 battles in a row"):
        play(env, [CUT_THE_CABLE, STOP])


def test_games_are_shared_between_batches_and_none_is_leaked():
    opened = source()
    one, two = (opened.make(n, torch.device("cpu"), False) for n in (1, 2))
    one.reset(torch.arange(1))
    one.reset(torch.arange(1))
    play(one, [ATTACK, ATTACK + 1])
    two.reset(torch.arange(2))
    assert StandIn.processes == 2
    one.close(), two.close()
    assert StandIn.processes == 0


def test_a_masked_action_is_named():
    with pytest.raises(EnvError, match="step 1: the action 0 of 'ally_1' is masked"):
        play(started(), [STOP, NO_OP])


def test_adapter_keeps_the_protocol(monkeypatch):
    monkeypatch.setattr(StandIn, "cable", None)
    report = check_environment(EnvConfig(name="smacv2/terran_2_vs_3"))
    assert (report.problems, StandIn.processes) == ((), 0)
    assert report.episodes > 0


def test_missing_package_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "smacv2.env", None)
    with pytest.raises(ConfigError, match=r"pip install .*oxwhirl/smacv2.*smax/smacv2_5_units"):
        source()


def test_missing_game_is_reported_before_training(monkeypatch):
    def reset(self):
        raise OSError("Expected to find StarCraft II installed")

    monkeypatch.setattr(StandIn, "reset", reset)
    with pytest.raises(ConfigError, match=r"Expected to find StarCraft II.*SC2PATH"):
        source()


@pytest.mark.parametrize(
    ("scenario", "params", "message"),
    [
        ("protos_5_vs_5", {}, "Did you mean 'protoss_5_vs_5'"),
        ("10gen_zerg", {"step_mull": 4}, "Did you mean 'step_mul'"),
        ("10gen_zerg", {"map_name": "3m"}, "env.name chooses the map"),
        ("10gen_zerg", {"max_games": 0}, "greater than or equal to 1"),
    ],
)
def test_bad_settings_are_refused(scenario, params, message):
    with pytest.raises(ConfigError, match=message):
        source(scenario, **params)


def test_the_manual_gives_the_recipe_of_the_message():
    page = (ROOT / "docs/smac.md").read_text("utf-8")
    assert [line for line in RECIPE if line not in page] == []


OLD_MESSAGES = """
import importlib.util, sys, types
from google.protobuf import descriptor
from tests.environments.adapters.test_smacv2 import Core, StandIn

# The game's messages are built in this way, which protobuf's compiled parser refuses.
descriptor.EnumValueDescriptor(name="Terran", index=0, number=1)
if importlib.util.find_spec("smacv2"):
    import smacv2.env as module
else:
    module = sys.modules["smacv2.env"] = types.ModuleType("smacv2.env")
    sys.modules["smacv2"] = types.ModuleType("smacv2")
module.StarCraft2Env, module.StarCraftCapabilityEnvWrapper = Core, StandIn
StandIn.cable = None
"""


@pytest.mark.system
def test_under_the_recipe_a_run_starts_on_ray_logs_and_exports(tmp_path):
    """SMACv2 itself is imported if it is installed. The battles are the stand-in's either way."""
    (tmp_path / "old_messages.py").write_text(OLD_MESSAGES)
    config = {"algorithm": "mappo", "env": "smacv2/terran_2_vs_2", "plugins": "old_messages"}
    config |= {"epochs": 1, "learner": {"num_envs": 2, "updates_per_epoch": 1}}
    config |= {"front": {"episodes": 2}, "plot_interval_epochs": 0, "loggers": ["tensorboard"]}
    file = written(tmp_path / "c.yml", config | {"log_dir": str(tmp_path), "experiment_name": "x"})
    name, value = RECIPE[-1].removeprefix("export ").split("=")
    paths = os.pathsep.join([str(tmp_path), str(ROOT), *sys.path])
    variables = os.environ | {name: value, "PYTHONPATH": paths}
    for arguments in (["train", file], ["export", tmp_path / "x", "--out", tmp_path / "x.onnx"]):
        process = launch("-m", "algatross", *arguments, env=variables)
        _, errors = process.communicate(timeout=200)
        assert process.returncode == 0, errors
    assert list((tmp_path / "x").rglob("events.out.tfevents.*"))
    assert (tmp_path / "x.onnx").exists()
