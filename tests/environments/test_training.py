"""Any kind of environment trains with no wrapper, and the loaded team plays it as it is."""

import numpy as np
import pytest
from pettingzoo.classic import tictactoe_v3

import algatross
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.quiz import Quiz


def accuracy(team, env):
    right = []
    for seed in range(40):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = team.act({agent: observations[agent] for agent in env.agents})
            observations, *_, infos = env.step(actions)
            right += [info["right"] for info in infos.values()]
    return np.mean(right)


def train_run(tmp_path, env, **more):
    env = {"name": "tests.support.quiz:Quiz", "workers": 1, **env}
    return algatross.train(
        {"env": env, "ray": {"address": "inline"}, "log_dir": str(tmp_path), **more}
    )


@pytest.mark.parametrize(
    ("env", "more"),
    [
        ({"params": {"kinds": ["image"]}}, {}),
        ({"params": {"kinds": ["masked", "bounded", "hybrid"]}}, {}),
        ({"params": {"vector": True}}, {"reward": {"reward_1": 1}}),
        (
            {
                "params": {"kinds": ["masked", "plain"]},
                "agent_groups": {"pair": [0, 1]},
            },
            {},
        ),
    ],
)
@pytest.mark.system
@pytest.mark.slow
def test_ippo_learns_it_at_its_defaults(tmp_path, env, more):
    run = train_run(tmp_path, env, algorithm="ippo", max_env_steps=10_000, **more)
    teams = [algatross.load_team(run, epoch=0), algatross.load_team(run)]
    first, last = (accuracy(team, Quiz(**env["params"])) for team in teams)
    assert first < 0.7 < 0.9 < last


def test_moaim_learns_from_an_info_with_agents_of_different_spaces(tmp_path):
    params = {"kinds": ["masked", "plain"]}
    run = train_run(
        tmp_path,
        {"params": params, "types": {"first": [0], "second": [1]}},
        epochs=0,
        warmup_iterations=1,
        n_teams=4,
        emitters={"name": "gaussian", "params": {"batch_size": 1}},
        learner={"rollout_steps": 8, "lr": 0.01},
        islands={
            kind: {"plays": kind, "reward": {"info.right": 1}} for kind in ("first", "second")
        },
        mainlands={
            "both": {
                "objectives": {"right": {"utility": "info.right", "goal": "max", "time": "mean"}}
            }
        },
    )
    team = algatross.load_team(run)
    assert accuracy(team, Quiz(**params)) == team.objectives["right"] == 1


def quiz(**more):
    return {"algorithm": "ippo", "ray": {"address": "inline"}, **more}


def test_a_rare_info_is_found_and_one_that_never_appears_is_refused():
    config = quiz(env="tests.support.quiz:Quiz", reward={"info.jackpot": 1})
    assert prepare_job(config).config.env.info_keys == ("info.jackpot",)
    with pytest.raises(InputError, match=r"unknown utility 'info\.jakpot'"):
        prepare_job(config, "reward={info.jakpot: 1}")


def test_integer_keys_in_a_parameter_stay_integers_in_the_saved_config(tmp_path):
    run = train_run(tmp_path, {"params": {"bonus": {0: 5, "1": 6}}}, algorithm="ippo", epochs=0)
    assert prepare_job({"checkpoint_folder": run, "trust_code": True}).config.env.params == {
        "bonus": {0: 5, "1": 6}
    }


def test_an_agents_name_means_that_agent_alone_when_its_family_is_split():
    env = {"name": "tests.support.quiz:Quiz", "params": {"kinds": ["plain", "masked", "plain"]}}
    plan = prepare_job(quiz(env=env, opponents={"0": "random"})).plan
    assert [(slot.agent, slot.type) for slot in plan.slots] == [("1", "1"), ("2", "0-like")]


def test_a_team_warns_when_it_is_not_given_the_infos_that_hold_its_masks(tmp_path):
    run = train_run(tmp_path, {"name": "examples.environments.nim:Nim"}, algorithm="ippo", epochs=0)
    with pytest.warns(UserWarning, match=r"act\(observations, infos\)"):
        algatross.load_team(run).act({})


@pytest.mark.system
@pytest.mark.slow
def test_a_trained_first_player_wins_at_tictactoe_and_never_plays_an_illegal_move(tmp_path):
    env = {"name": "pettingzoo/classic.tictactoe_v3"}
    run = train_run(
        tmp_path, env, algorithm="ippo", max_env_steps=30_000, opponents={"player_2": "random"}
    )
    team, game, rng, wins = (
        algatross.load_team(run),
        tictactoe_v3.env(),
        np.random.default_rng(0),
        0,
    )
    for seed in range(200):
        game.reset(seed=seed)
        for agent in game.agent_iter():
            seen, reward, terminated, truncated, _ = game.last()
            if terminated or truncated:
                wins += agent == "player_1" and reward == 1
                game.step(None)
                continue
            legal = np.flatnonzero(seen["action_mask"])
            move = team.act({agent: seen}).get(agent, rng.choice(legal))
            assert move in legal
            game.step(move)
    assert wins >= 0.85 * 200
