"""Sides that co-evolve: what they find, what it costs, and what is saved."""

import csv
import shutil

import numpy as np
import pytest

import algatross
from algatross.core.errors import InputError
from algatross.runs.folder import RunFolder
from tests.support.archipelago import saved_bytes
from tests.support.configs import in_scratch_folder  # noqa: F401
from tests.support.games import ROCK_PAPER_SCISSORS, duel

BIASED = ((0, -1, 2), (1, 0, -1), (-2, 1, 0))


def read_rows(run, side, name):
    with (RunFolder(run).checkpoint().folder / "mainlands" / side / name).open() as file:
        return list(csv.DictReader(file))


def list_chances(run, side, agent):
    mixture = algatross.load_team(run, side, team="equilibrium")
    choices = [team.act({agent: [0]})[agent] for team in mixture.teams]
    return np.bincount(choices, mixture.chances, 3)


def resume(run, *overrides):
    return algatross.train({"checkpoint_folder": run, "trust_code": True}, overrides)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"coevolution": {"method": "pfsp"}},
        {"algorithm": "momappo", "learner": duel()["learner"] | {"updates_per_epoch": 6}},
        {"algorithm": "nsga2", "n_teams": 24, "variation": {"sigma": 1}},
    ],
)
def test_both_sides_find_the_equilibrium_of_a_biased_game(changes):
    run = algatross.train(duel(BIASED, **changes))
    for side, agent in (("rows", "agent_0"), ("columns", "agent_1")):
        assert list_chances(run, side, agent) == pytest.approx([0.25, 0.5, 0.25])
        assert len(read_rows(run, side, "hall_of_fame.csv")) == 3, "Duplicates must not enter."
    cells = [float(row["score/reward"]) for row in read_rows(run, "rows", "payoffs.csv")]
    assert sorted(cells) == sorted(np.ravel(BIASED))
    last = RunFolder(run).metrics()[-1]
    assert [last["rows/equilibrium/reward"], last["rows/equilibrium_gain"]] == pytest.approx([0, 0])


def test_self_play_finds_it_too_and_resumes_exactly():
    config = duel(BIASED, algorithm="ippo", opponents={"agent_1": {"earlier": "agent_0"}})
    config["env"].pop("types")
    run = algatross.train(config, ["learner.updates_per_epoch=6"])
    assert list_chances(run, "team", "agent_0") == pytest.approx([0.25, 0.5, 0.25])
    assert saved_bytes(resume(run, "resume_epoch=3"), 8) == saved_bytes(run, 8)


def test_a_front_keeps_the_strong_team_over_one_that_only_beats_random_play():
    # The first row wins most from a careless opponent, and loses to one that takes the last column.
    payoffs = ((9, 9, -5), (1, 1, 1), (0, 0, 0))
    kept = algatross.train(duel(payoffs, epochs=5))
    assert algatross.load_team(kept, "rows").act({"agent_0": [0]}) == {"agent_0": 1}
    (row,) = read_rows(kept, "rows", "front.csv")
    assert list(row) == ["team", "reward", "against/columns/hall_of_fame_epoch"]
    for changes in (
        {"eval_opponents": {"agent_1": "random"}},
        {"coevolution": {"method": "latest"}},
    ):
        fixed = algatross.train(duel(payoffs, epochs=5, **changes))
        assert algatross.load_team(fixed, "rows").act({"agent_0": [0]}) == {"agent_0": 0}
        assert list(read_rows(fixed, "rows", "front.csv")[0]) == ["team", "reward"]
    with pytest.raises(InputError, match="'rows' has no equilibrium"):
        algatross.load_team(fixed, "rows", team="equilibrium")


def test_progress_is_measured_against_the_same_opponents_at_every_epoch():
    run = algatross.train(duel(BIASED, front={"episodes": 64}))
    scores = {}
    for line in RunFolder(run).metrics():
        choice = algatross.load_team(run, "rows", epoch=line["epoch"]).act({"agent_0": [0]})
        scores.setdefault(choice["agent_0"], set()).add(line["rows/best/reward"])
    assert len(scores) > 1
    assert all(len(each) == 1 for each in scores.values())


def test_a_preference_sets_the_payoff_and_the_front_keeps_its_trade_offs():
    config, found = duel(((0, 0), (1, 1), (2, 2)), epochs=5), []
    config["mainlands"]["rows"]["objectives"] = {"reward": "max", "cost": "min"}
    for objective in ("reward", "cost"):
        run = algatross.train(config, [f"mainlands.rows.preference={{{objective}: 1}}"])
        found.append(list_chances(run, "rows", "agent_0").argmax())
        assert {"0.0", "2.0"} <= {row["cost"] for row in read_rows(run, "rows", "front.csv")}
    assert found == [2, 0]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("mainlands.rows.preference={rewrd: 1}", "unknown objective 'rewrd'"),
        ("mainlands.rows.preference={reward: 0}", "needs a weight above 0"),
        ("eval_opponents.agent_1=[random, {mainland: columns}]", "must stay fixed"),
        ("opponents.agent_1={mainland: columns, team: equilibrium}", "Remove `team`"),
        ("opponents.agent_1=[random, scripted]", "has no scripted policy"),
    ],
)
def test_a_wrong_setting_is_refused_before_training(override, message):
    with pytest.raises(InputError, match=message):
        algatross.train(duel(), [override])


def test_the_table_keeps_to_its_share_and_the_halls_to_their_size():
    payoffs = np.random.default_rng(0).normal(size=(40, 40)).tolist()
    changes = {
        "epochs": None,
        "refinement": {},
        "max_env_steps": 30_000,
        "ckpt_interval_epochs": 99,
    }
    config = duel(payoffs, noise=1.0, coevolution={"hall_size": 4}, **changes)
    lines = RunFolder(algatross.train(config, ["epoch_steps=1500"])).metrics()
    assert max(line["rows/hall_size"] for line in lines) == 4
    spent = sum(line[f"{side}/steps/payoffs"] for line in lines for side in ("rows", "columns"))
    assert 0.05 < spent / lines[-1]["env_steps"] < 0.22
    counted = sum(x for line in lines for key, x in line.items() if key.endswith("/steps"))
    assert counted == lines[-1]["env_steps"] < 31_500


def test_a_resume_is_exact_and_may_change_the_objectives_or_the_method():
    run = algatross.train(duel(noise=1.0, epochs=4, coevolution={"hall_size": 4}))
    copy = shutil.copytree(run, "copy")
    for epoch in (3, 4):
        shutil.rmtree(f"copy/epoch-000{epoch}")
    assert saved_bytes(resume(copy), 4) == saved_bytes(run, 4)
    changed = resume(run, "epochs=5", "mainlands.rows.objectives.cost=min")
    assert "score/cost" in read_rows(changed, "rows", "payoffs.csv")[0]
    plain = resume(run, "epochs=5", "coevolution.method=latest")
    again = resume(plain, "epochs=6", "coevolution.method=psro")
    assert [row["epoch"] for row in read_rows(again, "rows", "hall_of_fame.csv")] == ["6"]


def test_three_sides_share_a_table_in_each_pair():
    config = duel(np.array([ROCK_PAPER_SCISSORS] * 3).transpose(1, 2, 0).tolist(), epochs=2)
    config["env"]["types"]["third_type"] = ["agent_2"]
    config["mainlands"]["third"] = {"team": "third_type", "objectives": {"cost": "max"}}
    run = algatross.train(config)
    assert {row["against"] for row in read_rows(run, "rows", "payoffs.csv")} == {"columns", "third"}
    assert list_chances(run, "third", "agent_2").tolist() == [0, 0, 1]


@pytest.mark.system
def test_ray_gives_the_same_bytes():
    config = duel(noise=1.0, epochs=3)
    on_ray = algatross.train(config, ["ray.address=local"])
    assert saved_bytes(on_ray, 3) == saved_bytes(algatross.train(config), 3)
