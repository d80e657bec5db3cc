import json

import numpy as np
import pytest
from scipy import stats

import algatross
from tests.support.commands import printed, refused


@pytest.fixture
def scores(capsys):
    return lambda *arguments: json.loads(printed(capsys, "evaluate", "--json", *arguments))


def test_intervals_are_students_and_hold_the_true_mean_as_often_as_they_should(scores, tag_run):
    name, one = "closest_landmark_distance", [tag_run, "--mainland=prey", "--prefer=tag_score=1"]
    truth = scores(*one, "--episodes=2000", "--seed=-1")[0]["objectives"][name]
    trials = [scores(*one, "--episodes=10", f"--seed={seed}")[0] for seed in range(20)]
    for each in trials:
        mean, error = each["objectives"][name], each["standard_errors"][name]
        assert each["intervals"][name] == pytest.approx(stats.t.interval(0.95, 9, mean, error))
    assert sum(low < truth < high for low, high in (x["intervals"][name] for x in trials)) >= 16
    spread = np.std([each["objectives"][name] for each in trials])
    assert 0.5 < spread / np.mean([each["standard_errors"][name] for each in trials]) < 2
    assert scores(*one, "--episodes=1")[0]["intervals"][name] is None


def test_changed_parameters_change_the_task_unless_the_team_no_longer_fits(scores, tag_run, capsys):
    one = [tag_run, "--mainland=prey", "--prefer=tag_score=1"]
    usual, short = (scores(*one, f"--set=env.params.max_cycles={n}")[0] for n in (25, 1))
    assert usual == scores(*one)[0]
    name = "closest_landmark_distance"  # A sum over the steps.
    assert 10 < usual["objectives"][name] / short["objectives"][name] < 100
    assert "spaces" in refused(capsys, "evaluate", *one, "--set=env.params.num_obstacles=3")
    assert "only `env` can change" in refused(capsys, "evaluate", *one, "--set=seed=3")
    assert "Did you mean" in refused(capsys, "evaluate", *one, "--set=env.params.max_cycle=3")


def test_cross_play_meets_each_team_of_the_other_run(scores, tag_run, tag_config, tmp_path, capsys):
    other = algatross.train(tag_config, ["seed=2", "epochs=0", f"log_dir={tmp_path}"])
    flags = [tag_run, "--mainland=prey", "--episodes=8"]
    crossed, alone = scores(*flags, "--cross-play", other), scores(*flags)
    rivals = [each["team"] for each in scores(other, "--mainland=predators", "--episodes=1")]
    pairs = sorted((each["team"], each["against"]["team"]) for each in crossed)
    assert pairs == sorted((each["team"], rival) for each in alone for rival in rivals)
    last = crossed[-1]
    opponent = f"adversary={{run: {other}, mainland: predators, team: {last['against']['team']}}}"
    (direct,) = scores(*flags, f"--team={last['team']}", "--opponent", opponent)
    assert last["objectives"] == pytest.approx(direct["objectives"], rel=1e-3)
    assert last["objectives"] != alone[-1]["objectives"]
    assert f"predators {rivals[0]}" in printed(capsys, "evaluate", *flags, "--cross-play", other)


def test_two_runs_of_one_team_take_its_agents_in_turn(scores, tmp_path):
    config = {"algorithm": "ippo", "env": "simple_spread", "epochs": 0, "log_dir": str(tmp_path)}
    first, second = (algatross.train(config, ["ray.address=inline", f"seed={n}"]) for n in (1, 2))
    (mixed,), (same,) = (scores(first, "--cross-play", other) for other in (second, first))
    assert mixed["against"]["agents"] == ["agent_1"]
    assert mixed["objectives"] != same["objectives"]


@pytest.mark.system
def test_on_ray_the_numbers_are_those_of_inline(scores, tag_run):
    assert scores(tag_run, "--episodes=300", "--address=local") == scores(tag_run, "--episodes=300")
