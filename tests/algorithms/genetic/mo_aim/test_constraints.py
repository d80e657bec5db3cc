"""Constraints steer training and selection, limit the front, and hold when a team is used."""

import csv
import json

import numpy as np
import pytest

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.multipliers import Multipliers
from algatross.cli import main
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.pareto import constraints
from algatross.pareto.dominance import front_ranks
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from tests.support.archipelago import digest, reports, started
from tests.support.dial import dial

AT_MOST_2 = np.array([[-np.inf], [2.0]])
BOTH = {"up": "max", "down": "max"}


def read_rows(run):
    (path,) = sorted(run.glob("epoch-*"))[-1].rglob("front.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_violation_is_a_share_of_its_bound_and_allows_for_noise():
    # The first team's mean is 1.5 with a standard error of 0.5, and two of those make 2.5.
    episodes = np.array([[1.0, 2], [2, 2], [3, 3]])[..., None]
    assert constraints.estimate_violation(episodes, AT_MOST_2) == pytest.approx([0.25, 0, 0.5])


def test_rounding_to_float32_violates_no_bound():
    means, bounds = np.array([[np.float32(0.1)]], float), np.array([[0.1], [0.1]])
    assert not constraints.measure_violations(means, bounds).any()


def test_feasible_teams_rank_first_and_the_rest_by_their_violation():
    scores = np.array([[9.0, 9], [0, 1], [8, 8], [1, 0]])
    assert front_ranks(constraints.penalise(scores, np.array([2, 0, 0.1, 0]))).tolist() == [
        2,
        0,
        1,
        0,
    ]


def test_only_a_learner_that_violates_a_bound_pays_for_it():
    multipliers = Multipliers(AT_MOST_2, 2, 10**8, progress=1)
    multipliers.update(np.array([[0.0], [3]]), np.array([[0.0], [4]]), rate=1)
    # The scale is 2, so the shortfall is 0.5, and its integral and twice itself make 1.5.
    expected = [[1, 0], [1 / 2.5, -1.5 / 2 / 2.5]]
    np.testing.assert_allclose(multipliers.add_prices(np.ones((2, 1))), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("algorithm", "least"), [("moaim", 0.24), ("momappo", 0.1), ("nsga2", 0.24)]
)
def test_a_team_that_starts_outside_its_bound_ends_inside_it(algorithm, least):
    config = dial(algorithm, noise=0.1, constraints={"cost": {"max": 0.3}})
    config |= {"variation": {"sigma": 0.1}} if algorithm == "nsga2" else {}
    last = reports(config, epochs=24)[-1]
    front = Front.from_record(last.snapshot.mainlands["m"])
    assert least < front.scores[0, 0] <= 0.3
    assert last.metrics["m/violation/cost"] == 0


def test_training_alone_settles_at_the_bound():
    config = dial(noise=0.1, constraints={"cost": {"min": 0.6}}, objectives={"down": "max"})
    trainer = started(config, "refinement.imitations=0", "variation.mutation=0")
    kept = [trainer.evolve().metrics for _ in range(31)]
    assert 0.33 < kept[-1]["m/best/down"] <= 0.4
    assert sum(each["m/kept/refined"] for each in kept[10:]) > 0


def test_a_constrained_front_has_its_columns_and_resumes_exactly(tmp_path, capsys):
    bounds = {"cost": {"min": 0.2, "max": 0.7}, "up": {"max": 0.65}}
    config = dial(noise=0.1, steps=9000, objectives=BOTH, constraints=bounds)
    run = algatross.train(config | {"log_dir": str(tmp_path)})
    rows = read_rows(run)
    assert list(rows[0]) == ["team", "up", "down", "cost"]
    assert len(rows) > 3
    assert all(0.2 <= float(x["cost"]) <= 0.7 and float(x["up"]) <= 0.65 for x in rows)
    team = algatross.load_team(run, where={"cost": {"max": 0.5}}, preference={"up": 1})
    assert team.constraints["cost"] == max(c for x in rows if (c := float(x["cost"])) <= 0.5)
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", str(run), "--team", str(team.id), "--json", "--trust-code"])
    assert '"feasible": true' in json.dumps(json.loads(capsys.readouterr().out))

    *_, middle, last = (each.snapshot for each in reports(config, epochs=4))
    assert digest(started(config, snapshot=middle).evolve().snapshot) == digest(last)


def test_with_no_feasible_team_the_run_says_so_and_a_team_must_be_named(tmp_path, capsys):
    config = dial(steps=6000, constraints={"cost": {"min": 1.5}}) | {"log_dir": str(tmp_path)}
    run = algatross.train(config)
    (row,) = read_rows(run)
    missed = f"team {row['team']}, whose 'cost' is 1, which misses its bound by 0.5"
    assert f"No team of 'm' is feasible. The nearest is {missed}" in capsys.readouterr().err
    last = RunFolder(run).metrics()[-1]
    assert (last["m/hypervolume"], last["m/violation/cost"]) == (0, 0.5)
    with pytest.raises(InputError, match=missed):
        algatross.load_team(run)
    assert algatross.load_team(run, team=row["team"]).constraints == {"cost": 1}


def test_a_resume_may_add_a_constraint():
    before = reports(dial(objectives=BOTH), epochs=3)[-1].snapshot
    assert Front.from_record(before.mainlands["m"]).scores[:, 0].max() > 0.6
    trainer = started(dial(objectives=BOTH, constraints={"cost": {"max": 0.5}}), snapshot=before)
    assert Front.from_record(trainer.evolve().snapshot.mainlands["m"]).scores[:, 0].max() <= 0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cost": 3}, "needs a bound, as in"),
        ({"cost": {"time": "max"}}, "Add `min`, `max` or both"),
        ({"cost": {"min": 2, "max": 1}}, "Swap them"),
        ({"cots": {"max": 1}}, "cost"),
        ({"up": {"utility": "cost", "max": 1}}, "measured in another way"),
    ],
)
def test_a_bad_constraint_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        prepare_job(dial(constraints=given))
