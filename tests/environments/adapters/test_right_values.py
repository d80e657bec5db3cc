"""Unusual environments give the score that is worked out by hand, or say why they cannot."""

import json
import re
import sys

import pytest
import torch
import yaml
from gymnasium import spaces

import algatross
from algatross.cli.templates import format_config
from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError, EnvError
from algatross.environments.checker import check_environment
from tests.support import odd_envs
from tests.support.commands import command, written
from tests.support.playing import opened, random_rollout, same_action, started

ODD = "tests.support.odd_envs"
WEIGHTS = {"weights": {agent: [0.5, 0.5] for agent in ("a_0", "a_1")}}
LINEARISED = {"name": "LinearizeReward", "params": WEIGHTS}


def first_episode(source, steps=8):
    """Each utility's total for each agent, and the episode's rollout."""
    rollout = random_rollout(source, steps)
    length = int(rollout.done[:, 0].nonzero()[0]) + 1
    totals = rollout.utilities[:length, :, :, 0].sum(0).tolist()
    return dict(zip(source.spec.utilities, totals, strict=True)), rollout


def quick(tmp_path, name, **more):
    place = {"ray": {"address": "inline"}, "log_dir": str(tmp_path), "loggers": [], "epochs": 1}
    return place | {"env": {"name": name, "workers": 1}, "policy": {"hidden": [4]}} | more


@pytest.mark.parametrize(
    ("books", "doubt"),
    [
        *((books, None) for books in ("proper", "cleared", "stale", "running_total")),
        ("never_cleared", "gives each reward again"),
        ("never_accumulated", "last() always gives 0"),
    ],
)
def test_a_turn_based_game_pays_the_same_whatever_it_does_with_its_dicts(books, doubt):
    source = opened(f"{ODD}:Rounds", {"books": books})
    totals, rollout = first_episode(source)
    assert totals["reward"] == [9, 3]
    assert [doubt in note for note in source.notes] == [True] * bool(doubt)
    if books != "never_accumulated":  # Each reward comes in the move that has earned it.
        assert rollout.utilities[:6, 0, 0, 0].tolist() == [2, 1] * 3


def test_a_wrapper_that_changes_only_last_is_obeyed():
    totals, _ = first_episode(opened(f"{ODD}:VectorRounds", wrappers=[f"{ODD}:WeighedInLast"]))
    assert totals["reward"] == [9 * 5.5, 3 * 5.5]
    cut = opened(f"{ODD}:VectorRounds", wrappers=[f"{ODD}:WeighedInLast"], max_steps=3)
    assert first_episode(cut)[0]["reward"] == [5 * 5.5, 5.5]


def test_a_scalar_reward_under_a_vector_reward_space_is_the_utility_reward(monkeypatch):
    assert first_episode(opened(f"{ODD}:Vector", wrappers=LINEARISED))[0] == {"reward": [6, 6]}
    monkeypatch.setattr(odd_envs.Vector, "reward", lambda self, _: 2.0 * (self.t == 3))
    assert first_episode(opened(f"{ODD}:Vector"))[0] == {"reward": [2, 2]}
    monkeypatch.setattr(odd_envs.Vector, "reward", lambda *_: 0)  # The vector may yet come.
    assert opened(f"{ODD}:Vector").spec.utilities == ("reward_0", "reward_1")


@pytest.mark.parametrize("terminates", [True, False])
def test_the_flag_all_ends_a_parallel_episode(terminates):
    totals, rollout = first_episode(opened(f"{ODD}:EndsByAll", {"terminates": terminates}))
    assert totals["reward"] == [4, 4]
    assert rollout.terminated[3, :, 0].tolist() == [terminates] * 2
    assert rollout.truncated[3, :, 0].tolist() == [not terminates] * 2


def test_the_flag_all_ends_a_turn_based_episode():
    totals, rollout = first_episode(opened(f"{ODD}:Rounds", {"ends_by_all": True}))
    assert (totals["reward"], rollout.terminated[5, :, 0].tolist()) == ([9, 3], [True, True])


@pytest.mark.parametrize("info", [3.5, "fine", [1, 2]])
def test_an_info_that_is_no_dict_is_ignored(info):
    assert first_episode(opened(f"{ODD}:BareInfo"))[0]["info.cost"] == [0, 6]
    assert first_episode(opened(f"{ODD}:Rounds", {"info": info}))[0]["info.cost"][0] == 0


@pytest.mark.parametrize("wrappers", [[], [f"{ODD}:Doubled"]])
@pytest.mark.parametrize(("by_agent", "second"), [(False, 2), (True, 4)])
def test_spaces_may_be_attributes(wrappers, by_agent, second):
    source = opened(f"{ODD}:AttributeSpaces", {"by_agent": by_agent}, wrappers=wrappers)
    assert list(source.spec.action_spaces) == [spaces.Discrete(2), spaces.Discrete(second)]
    assert first_episode(source)[0]["reward"] == [3 + 3 * len(wrappers)] * 2


@pytest.mark.parametrize(
    ("name", "wrapper", "cause"),
    [
        (
            f"{ODD}:Vector",
            {"name": "NormalizeReward", "params": {"agent": "a_0", "idx": 0}},
            "rewards of .* its wrapper NormalizeReward .* not the task's own",
        ),
        (f"{ODD}:Scaled", None, "rewards of .* depend on earlier episodes.* not the task's own"),
        ("gymnasium/CartPole-v1", "NormalizeReward", "its wrapper NormalizeReward"),
        ("gymnasium/CartPole-v1", "NormalizeObservation", "observations of .* keeps statistics"),
    ],
)
def test_statistics_between_episodes_get_a_warning_with_their_cause(name, wrapper, cause):
    (note,) = opened(name, wrappers=[wrapper] if wrapper else []).notes
    assert re.match(f"Warning: .*{cause}", note)


def test_an_episode_without_the_measured_agent_has_no_value_unless_it_is_a_sum(tmp_path, capsys):
    margin = {"utility": "info.margin", "goal": "max", "of": ["a_0"]}
    objectives = {time: margin | {"time": time} for time in ("mean", "last", "min", "max", "sum")}
    config = quick(tmp_path, f"{ODD}:Headcount", algorithm="nsga2", n_teams=2, epochs=0)
    config |= {"front": {"episodes": 16}, "mainlands": {"m": {"objectives": objectives}}}
    run = algatross.train(config, progress=False)
    kept = algatross.load_team(run, trust_code=True).objectives
    _, output, _ = command(capsys, "evaluate", run, "--episodes=40", "--trust-code", "--json")
    for scores in (kept, json.loads(output)[0]["objectives"]):
        assert [scores[time] for time in ("mean", "last", "min", "max")] == [5] * 4
        assert 3 < scores["sum"] < 12  # It is 15 in about half of the episodes.


def test_an_environment_that_exits_fails_the_run_with_its_cause(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(odd_envs.Quits, "steps", 400)
    config = written(tmp_path / "c.yml", quick(tmp_path, f"{ODD}:Quits", algorithm="ippo"))
    status, _, errors = command(capsys, "train", config, "--set", "experiment_name=run")
    assert status == 1
    assert re.search(r"The environment called sys.exit\(0\) at .*odd_envs.py:\d+", errors)
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "failed"

    odd_envs.Quits.steps = 2
    with pytest.raises(EnvError, match=r"sys.exit"):
        opened(f"{ODD}:Quits")
    odd_envs.Quits.steps = 2
    (problem,) = check_environment(EnvConfig(name=f"{ODD}:Quits")).problems
    assert "sys.exit(0)" in problem.message


class Leaver(algatross.Callback):
    def on_epoch(self, *_):
        sys.exit(0)


def test_other_code_that_exits_fails_the_run_too(tmp_path, capsys):
    config = quick(tmp_path, "concave", algorithm="nsga2", callbacks=[f"{__name__}:Leaver"])
    config |= {"env": "tests.support.pettingzoo_envs:Clock", "mainlands": {"m": ONE_GOAL}}
    status, _, errors = command(capsys, "train", written(tmp_path / "c.yml", config))
    assert (status, "called sys.exit(0)" in errors) == (1, True)


ONE_GOAL = {"objectives": {"reward": "max"}}


def test_an_objective_that_never_varies_is_warned_of_before_and_during_a_run(tmp_path, capsys):
    config = quick(tmp_path, "tests.support.pettingzoo_envs:Clock", algorithm="nsga2", n_teams=4)
    file = written(tmp_path / "c.yml", config | {"mainlands": {"m": ONE_GOAL}})
    for name in ("check", "train"):
        assert "'reward' of 'm' was 3 in each of 16 episodes" in command(capsys, name, file)[2]
    varied = written(tmp_path / "d.yml", quick(tmp_path, "simple_spread", algorithm="ippo"))
    assert "Warning" not in command(capsys, "check", varied)[2]


def test_an_objective_that_stays_0_in_long_episodes_is_warned_of_later(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(odd_envs.Clock, "reward", lambda *_: 0)
    monkeypatch.setattr("algatross.evaluation.random_play._STEPS", 2)
    monkeypatch.setattr("algatross.environments.runners._CHUNK_STEPS", 2)
    config = quick(tmp_path, "tests.support.pettingzoo_envs:Clock", algorithm="ippo", epochs=6)
    config |= {"learner": {"num_envs": 2, "rollout_steps": 4, "updates_per_epoch": 1}}
    errors = command(capsys, "train", written(tmp_path / "c.yml", config))[2]
    assert errors.count("Warning") == errors.count("0 for every kept team in 5 epochs") == 1


def test_sides_whose_rewards_cancel_are_named_and_init_sets_them_apart(tmp_path, capsys):
    board = {"board_width": 4, "board_height": 4, "column_objectives": False}
    game = {"name": "momaland/moconnect4", "params": board}
    goals = {"m": {"objectives": {"reward_0": "max"}}}
    pooled = written(tmp_path / "c.yml", quick(tmp_path, "", env=game, mainlands=goals))
    assert "of player_0 and that of player_1 cancel" in command(capsys, "check", pooled)[2]

    overrides = [f"env.params.{key}={value}" for key, value in board.items()]
    suggested = yaml.safe_load(format_config(game["name"], overrides))
    types = suggested["env"]["types"]
    sides = [[types[kind] for kind in x["team"]] for x in suggested["mainlands"].values()]
    assert sides == [[["player_0"]], [["player_1"]]]
    assert "cancel" not in command(capsys, "check", written(tmp_path / "d.yml", suggested))[2]
    single = yaml.safe_load(format_config(game["name"], [*overrides, "algorithm=ippo"]))
    assert single["opponents"] == {"player_1": {"earlier": "player_0"}}


def test_momalands_gem_mining_finds_gems_and_route_choice_runs():
    gems = random_rollout(opened("momaland/mogem_mining", {"num_agents": 4}), 8, worlds=4)
    assert gems.terminated.all()
    assert (gems.utilities.sum((0, 2, 3)) > 0).all()
    env, _ = started(opened("momaland/moroute_choice", {"num_agents": 6}))
    result = env.step(same_action(env))
    assert result.terminated.all()
    assert torch.stack([result.utilities[f"reward_{n}"] for n in (0, 1)]).lt(0).all()


def test_a_module_that_a_package_offers_under_a_shorter_name_is_found():
    params = {"scenario": "Hopper", "agent_conf": "3x1"}
    with pytest.raises(ConfigError, match="Did you mean 'mamujoco_v1'"):
        opened("gymnasium_robotics.mamujoco_v0:parallel_env", params)
    assert len(opened("gymnasium_robotics.mamujoco_v1:parallel_env", params).spec.agents) == 3
