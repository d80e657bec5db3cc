"""The equilibrium in `load_team`, in commands and over HTTP, and the measure of its strength."""

import json
import urllib.request

import numpy as np
import pytest
from PIL import Image

import algatross
from algatross.cli.serve import serve_run
from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.runs.folder import RunFolder
from tests.support.commands import command, made, printed, refused
from tests.support.games import duel
from tests.viz.test_report import read_page_data

BIASED = ((0, -1, 2), (1, 0, -1), (-2, 1, 0))
SEEN = {"agent_0": [0]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return algatross.train(duel(BIASED, log_dir=str(tmp_path_factory.mktemp("runs"))))


def evaluate(capsys, run, *flags):
    return json.loads(printed(capsys, "evaluate", run, "--json", "--trust-code", *flags))


def test_each_reset_draws_a_team_from_its_seed(run):
    team = algatross.load_team(run, "rows", team="equilibrium")

    def play(player, seed):
        player.reset(seed)
        first = player.act(SEEN)
        player.reset(agents=["agent_0"])
        assert player.act(SEEN) == first
        return first["agent_0"]

    choices = [play(team, seed) for seed in range(400)]
    assert np.bincount(choices) / 400 == pytest.approx([0.25, 0.5, 0.25], abs=0.06)
    assert [play(team.clone(), seed) for seed in range(20)] == choices[:20]
    assert len({play(team, None) for _ in range(60)}) == 3
    assert isinstance(team, algatross.Team)
    assert team.objectives == pytest.approx({"reward": 0})
    with pytest.raises(InputError, match="cannot choose from it"):
        algatross.load_team(run, "rows", team="equilibrium", preference={"reward": 1})


def test_evaluate_plays_it_as_the_team_as_an_opponent_and_in_cross_play(run, capsys):
    rival = "{mainland: columns, team: equilibrium}"
    (single,) = evaluate(capsys, run, "--mainland=rows", f"--opponent=agent_1={rival}")
    assert single["objectives"]["reward"] == pytest.approx(0)
    assert single["standard_errors"]["reward"] > 0.05
    other = f"--cross-play={{run: {run}, {rival[1:]}"
    (both,) = evaluate(
        capsys, run, "--mainland=rows", "--team=equilibrium", "--episodes=2000", other
    )
    assert (both["team"], both["against"]["team"]) == ("equilibrium", "equilibrium")
    # If the two sides drew together, every episode would be a tie.
    assert both["standard_errors"]["reward"] * 2000**0.5 == pytest.approx(1, abs=0.1)
    assert [x["mainland"] for x in evaluate(capsys, run, "--team=equilibrium")] == [
        "rows",
        "columns",
    ]
    assert (
        "against the hall of fame of 'columns'"
        in command(capsys, "evaluate", run, "--trust-code")[2]
    )
    assert "needs a single team" in refused(
        capsys, "export", run, "--mainland=rows", "--team=equilibrium"
    )


def test_a_fresh_opponent_exploits_one_team_and_not_the_equilibrium(run, capsys):
    flags = "--exploit", "--exploit-steps=10000", "--mainland=rows"
    (mixed,) = evaluate(capsys, run, *flags, "--episodes=512")
    assert (mixed["team"], mixed["exploited"]["reward"]) == ("equilibrium", pytest.approx(0))
    low, high = mixed["intervals"]["reward"]
    assert low < 0 < high
    assert 10_000 <= mixed["steps"] < 13_000
    (single,) = evaluate(capsys, run, *flags, "--prefer=reward")
    choice = algatross.load_team(run, "rows").act(SEEN)["agent_0"]
    assert single["gains"]["reward"] == pytest.approx(-min(BIASED[choice]))
    assert "--cross-play" in refused(capsys, "evaluate", run, "--exploit", "--cross-play", run)
    named = "--opponent=agent_1=random", "--trust-code"
    assert "no agent is left" in refused(capsys, "evaluate", run, *flags, *named)


def test_tag_is_rendered_and_exploited_with_its_equilibrium(tag_run, capsys, tmp_path):
    flags = "--mainland=prey", "--team=equilibrium"
    video = made(capsys, "render", tag_run, *flags, "--out", tmp_path)
    assert video.name == "prey-equilibrium-epoch-0001.gif"
    assert Image.open(video).n_frames > 10
    table = printed(capsys, "evaluate", tag_run, *flags, "--exploit-steps=1", "--episodes=4")
    assert "against the equilibrium of predators" in table
    assert table.splitlines()[2].split()[0] == "tag_score"


@pytest.mark.parametrize("default", [None, "equilibrium"])
def test_a_served_equilibrium_keeps_its_draw_for_the_episode(run, default):
    def post(path, **body):
        body |= {"mainland": "rows"} | ({} if default else {"team": "equilibrium"})
        request = urllib.request.Request(url + path, json.dumps(body).encode())
        return json.load(opener.open(request))

    team = algatross.load_team(run, "rows", team="equilibrium")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    place = "local", "127.0.0.1", 0, 1, None
    with serve_run(RunFolder(run), Selector(team=default), False, *place) as url:
        for seed in range(8):
            first = post("/act", observations=SEEN, seed=seed)
            team.reset(seed)
            assert (first["team"], first["actions"]) == (team.id, team.act(SEEN))
            assert post("/act", observations=SEEN, state=first["state"]) == first
        worlds = post("/act/batch", worlds=[{"observations": SEEN}] * 60, seed=0)["worlds"]
        assert {world["actions"]["agent_0"] for world in worlds} == {0, 1, 2}
        served = json.load(opener.open(url + "/teams"))["rows"]["equilibrium"]
        assert sorted(served.values()) == pytest.approx([0.25, 0.25, 0.5])
        with pytest.raises(urllib.error.HTTPError, match="4"):
            post("/act", observations=SEEN, state={"equilibrium/team": [-1]})


def test_the_report_has_a_table_of_epoch_against_epoch(run, capsys, tmp_path):
    path = made(capsys, "report", run, "--video-seconds=0", "--out", tmp_path)
    rows, columns = read_page_data(path)["runs"][0]["crossPlay"]
    assert rows["epochs"] == [list(range(9))] * 2
    assert np.array_equal(rows["scores"], -np.array(columns["scores"]).T)
    assert set(np.ravel(rows["scores"])) == {-2, -1, 0, 1, 2}


def test_sides_may_have_make_ups_constraints_and_memory(tag_config, capsys):
    own = ["composition={capacity: 2}", "constraints={tag_score: {min: 0}}"]
    settings = [*(f"mainlands.predators.{x}" for x in own), "policy.actor=gru", "epochs=2"]
    settings += ["opponents.adversary=[scripted, {mainland: predators, weight: 2}]"]
    settings += [
        f"islands.{x}.candidate_updates=1" for x in ("evader", "hider", "hunter", "lurker")
    ]
    run = algatross.train(tag_config, [*settings, "refinement.updates=1"])
    mixture = algatross.load_team(run, "predators", team="equilibrium")
    assert all(1 <= len(team.agents) <= 2 for team in mixture.teams)
    flags = "--mainland=predators", "--team=equilibrium", "--episodes=16"
    (score,) = evaluate(capsys, run, *flags)
    assert score["objectives"]["closest_landmark_distance"] > 0
    assert evaluate(capsys, run, *flags, "--exploit-steps=1")[0]["team"] == "equilibrium"
