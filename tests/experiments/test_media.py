import json
import os
import time
from pathlib import Path

import pytest
from PIL import Image

import algatross
from algatross.experiments import media
from algatross.runs.folder import RunFolder
from tests.support.archipelago import orchard, plain, saved_bytes

pytestmark = pytest.mark.usefixtures("pictures")


def epochs_with(run, pattern):
    return sorted({int(path.parts[-4][6:]) for path in run.glob(f"epoch-*/*/*/{pattern}")})


def test_plots_come_at_their_interval_and_the_latest_are_at_the_top(tmp_path, capsys):
    config = orchard(
        log_dir=str(tmp_path), epochs=5, plot_interval_epochs=2, video_interval_epochs=9
    )
    run = algatross.train(config)
    assert epochs_with(run, "front.png") == epochs_with(run, "archive.png") == [0, 2, 4, 5]
    names = ["archive-apple", "archive-pear", "archive-porter", "front-harvest", "progress"]
    assert sorted(path.stem for path in run.glob("*.png")) == names
    latest = run / "epoch-0005/mainlands/harvest/front.png"
    assert (run / "front-harvest.png").read_bytes() == latest.read_bytes()
    # This task cannot be drawn, which costs only its videos.
    assert (
        capsys.readouterr().err.count("failed: 'tests.support.tasks:Orchard' cannot be drawn") == 1
    )
    assert RunFolder(run).status == "finished"


@pytest.mark.slow
def test_videos_come_at_their_own_interval(tmp_path):
    config = plain(env="simple_spread", log_dir=str(tmp_path), epochs=3, plot_interval_epochs=0)
    run = algatross.train(config, ["video_interval_epochs=2", "learner.updates_per_epoch=1"])
    assert (epochs_with(run, "episodes.gif"), list(run.rglob("*.png"))) == ([0, 2, 3], [])
    with Image.open(run / "episodes-team.gif") as gif:
        assert gif.n_frames > 10


def crash(*_):
    os._exit(3)


def draw_once_the_run_has_finished(plots, _):
    while json.loads(Path(os.environ["RUN_JSON"]).read_text())["status"] != "finished":
        time.sleep(0.05)
    return {plot.path: b"late" for plot in plots}


@pytest.mark.slow
def test_training_does_not_wait_for_plots_and_loses_nothing_if_they_crash(
    tmp_path, monkeypatch, capsys
):
    def train(name, draw):
        monkeypatch.setattr(media, "_draw_plots", draw)
        config = plain(log_dir=str(tmp_path), epochs=1, experiment_name=name)
        return algatross.train(config, "learner.updates_per_epoch=1")

    monkeypatch.setenv("RUN_JSON", str(tmp_path / "slow/run.json"))
    slow, crashed = train("slow", draw_once_the_run_has_finished), train("crashed", crash)
    assert epochs_with(slow, "front.png") == [0, 1]
    assert "failed: A child process was lost (exit status 3)" in capsys.readouterr().err
    assert saved_bytes(crashed, 1) == saved_bytes(slow, 1)
