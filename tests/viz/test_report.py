"""Tests the report. The system tests open it in a real browser, and use the mouse."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import algatross
from algatross.config.goals import Objective
from algatross.policies.teams import Teams
from algatross.runs.checkpoints import write_checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from algatross.runs.writer import RunWriter
from tests.support.browser import chosen, click_team, slide
from tests.support.commands import command, made, printed, refused, written
from tests.support.studies import small_study


def read_page_data(path):
    return json.loads(re.search('<script id="data".*?>(.*?)</script>', path.read_text())[1])


def copy_with_front(run, folder, scores, names="abcde"):
    """Copy a run, leaving only an epoch 2 whose one mainland has `scores`.

    The objectives are maximised and minimised in turn.
    """
    copy = RunFolder(shutil.copytree(run, folder))
    front = read_front(copy.checkpoint(), "prey").only([0] * len(scores))
    goals = {
        x: Objective(goal=["max", "min"][n % 2]) for n, x in enumerate(names[: scores.shape[1]])
    }
    teams = Teams(100 + np.arange(len(scores)), front.teams.source_ids, front.teams.genomes)
    record = replace(front, objectives=goals, teams=teams, scores=scores).to_record()
    snapshot = replace(copy.checkpoint().snapshot(), epoch=2, mainlands={"made": record})
    write_checkpoint(copy.epoch_folder(2), snapshot)
    for epoch in (0, 1):
        shutil.rmtree(copy.epoch_folder(epoch))
    return copy.path


def test_a_run_in_progress_is_reported_as_far_as_it_is_whole(tag_run, tmp_path, capsys):
    run = shutil.copytree(tag_run, tmp_path / "run")
    writer = RunWriter(run)
    writer.set_status("running")
    (run / ".epoch-0002.tmp").mkdir()
    (run / "epoch-0000/topology.csv").write_text("edited")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"epoch": 2, "env_')
    status, output, errors = command(capsys, "report", run, "--video-seconds=0")
    writer.close()
    assert (status, output) == (0, f"{run / 'report.html'}\n")
    (shown,) = read_page_data(run / "report.html")["runs"]
    assert (shown["status"], [each["epoch"] for each in shown["epochs"]]) == ("running", [1])
    assert "Epoch 0 of run is left out" in errors


def test_what_cannot_be_reported_is_refused(tag_run, tmp_path, capsys):
    assert "is not a run folder" in refused(capsys, "report", tag_run, tmp_path)
    assert "must end in .html" in refused(
        capsys, "report", tag_run, "--out", tag_run / "config.yml"
    )
    shutil.copytree(tag_run, tmp_path / "new", ignore=shutil.ignore_patterns("epoch-*"))
    assert "new has no checkpoint yet" in refused(capsys, "report", tmp_path / "new")


@pytest.mark.system
def test_a_click_shows_a_team_and_the_line_that_loads_it(open_page, tag_run, tmp_path, capsys):
    page = open_page(made(capsys, "report", tag_run, "--out", tmp_path, "--video-seconds=100"))
    videos = set()
    for number, mainland in enumerate(["prey", "predators"]):
        page.select_option("#contest", index=number)
        for epoch in (0, 1):
            slide(page, "#epoch", epoch)
            front = read_front(RunFolder(tag_run).checkpoint(epoch), mainland)
            assert page.locator("#front .scatterlayer .trace").first.locator(
                ".point"
            ).count() == len(front.scores)
            for row in (0, -1):
                click_team(page, front.teams.ids[row])
                exec(page.inner_text("#python"), scope := {"algatross": algatross})
                team = scope["team"]
                assert (team.mainland, team.epoch, team.id) == (
                    mainland,
                    epoch,
                    front.teams.ids[row],
                )
                shown = [float(x) for x in page.locator("#scores td + td").all_inner_texts()]
                assert shown == pytest.approx(list(team.objectives.values()), rel=1e-3)
                sources = [
                    front.sources[source_id].name for source_id in front.teams.source_ids[row]
                ]
                assert page.locator("#members td + td").all_inner_texts() == sources
                videos.add(page.get_attribute("#film", "src"))
    assert len(videos) >= 4
    assert len({page.locator("#film").screenshot() for _ in range(4)}) > 1

    page.locator("#archives").scroll_into_view_if_needed()
    arrays = RunFolder(tag_run).checkpoint().record("islands", "evader").arrays
    drawn = page.wait_for_function("archives.firstChild?.data?.[0]").json_value()
    assert drawn["x"] == pytest.approx(arrays["members.descriptors"][:, 0], rel=1e-3)
    assert drawn["marker"]["color"] == pytest.approx(arrays["members.fitness"], rel=1e-3)
    page.wait_for_function("migrants.data?.[0].name === 'hunter'")
    assert page.locator("#links .sankey-link").count() == 4
    page.select_option("#metric", "hider/entropy")
    drawn = page.wait_for_function(
        "curves.firstChild.innerText.includes('entropy') && curves.firstChild.data[0].y"
    )
    assert drawn.json_value() == pytest.approx(
        [x["hider/entropy"] for x in RunFolder(tag_run).metrics()], rel=1e-3
    )
    assert page.text_content("#config") == (tag_run / "config.yml").read_text()


@pytest.mark.system
@pytest.mark.parametrize("objectives", [2, 3, 5])
@pytest.mark.sample(3)
def test_the_sliders_pick_the_team_that_load_team_does(
    open_page, tag_run, tmp_path, capsys, objectives
):
    rng = np.random.default_rng(objectives)
    # This front has many ties.
    maximised = rng.multinomial(7, rng.dirichlet(np.ones(objectives), 30))
    scores = maximised * (-10.0) ** np.arange(-2, objectives - 2)
    run = copy_with_front(tag_run, tmp_path / "run", scores)
    page = open_page(made(capsys, "report", run, "--video-seconds=0"))
    picked = {chosen(page)}
    assert picked == {algatross.load_team(run).id}
    for weights in rng.choice([0, 0, 0.07, 0.3, 0.55, 1], (40 // objectives, objectives)):
        for number, weight in enumerate(weights):
            slide(page, f"#preferences input[type=range] >> nth={number}", weight)
        if weights.any():
            preference = dict(zip("abcde", weights.tolist(), strict=False))
            assert chosen(page) == algatross.load_team(run, preference=preference).id
            picked.add(chosen(page))
    assert len(picked) > 2
    if objectives > 2:
        page.uncheck("#parallel")
        page.select_option("#up", index=2)
        assert page.locator("#front .ytitle").text_content() == "c (max)"
        assert sorted(page.evaluate("front.data[0].y")) == sorted(scores[:, 2])


@pytest.mark.system
def test_names_stay_text(open_page, tag_run, tmp_path, capsys):
    names = ["</script><img src=x onerror=alert(1)>", "<b>%{x}</b> <a href='x'>&amp;</a>"]
    run = copy_with_front(tag_run, tmp_path / "<i>\"'$x\\", np.array([[1.0, 2], [3, 4]]), names)
    (run / "config.yml").write_text((run / "config.yml").read_text() + f"# <!-- {names[0]}\n")
    page = open_page(made(capsys, "report", run, tag_run, "--out", tmp_path, "--video-seconds=0"))
    assert page.locator("#front .xtitle").text_content() == f"{names[0]} (max)"
    assert page.locator("#front .ytitle").text_content() == f"{names[1]} (min)"
    assert page.inner_text("h1").startswith(run.name)
    assert page.locator("main :is(i, b, a[href=x], img:not(#film)), header i").count() == 0
    exec(page.inner_text("#python"), scope := {"algatross": algatross})
    assert list(scope["team"].objectives) == names


@pytest.mark.system
@pytest.mark.slow
def test_a_study_is_overlaid_and_a_click_moves_to_another_run(
    open_page, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("algatross.studies.report._plot", lambda *_: None)
    study = small_study(tmp_path, seeds=[1, 2], algorithms=["nsga2", "momappo"], env_steps=900)
    printed(capsys, "study", written(tmp_path / "study.yml", study))
    status, _, errors = command(capsys, "report", tmp_path / "study")
    assert (status, errors.count("If you trust it, pass --trust-code")) == (0, 4)
    page = open_page(tmp_path / "study/report.html")
    assert page.locator("#front-legend label").count() == 4
    assert page.locator("#entry option").count() == 4
    assert page.locator("#summaries th").all_inner_texts()[-3:] == ["iqm", "low", "high"]
    assert page.is_visible("#no-film")
    for other in (1, 2):
        page.locator("#front-legend input").nth(other).uncheck()
    page.wait_for_function("front.data.length === 3")
    page.locator("#front .scatterlayer .trace").nth(1).locator(".point").last.click(force=True)
    page.wait_for_function("python.textContent.includes('nsga2')")
    assert page.wait_for_function("curves.firstChild?.data?.length").json_value() == 4
