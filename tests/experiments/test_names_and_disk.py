"""What a run may be called, and what it says of the disk."""

import sys
from types import SimpleNamespace

import pytest

import algatross
from algatross.runs.folder import RunFolder
from algatross.runs.writer import RunWriter
from tests.support.archipelago import plain
from tests.support.commands import made, printed
from tests.support.configs import in_scratch_folder  # noqa: F401


@pytest.mark.parametrize(
    "name", ["e\u0301te\u0301", "R&D run", "lr=0.1,seed=2", "it's [50%] #1 $x"]
)
def test_whatever_can_name_a_folder_names_a_run_and_stays_text(name, capsys):
    run = algatross.train(plain(experiment_name=name, epochs=0))
    assert run.name == name.replace("e\u0301", "é")
    assert algatross.load_team(name).epoch == 0
    assert run.name in printed(capsys, "runs")
    page = made(capsys, "report", run, "--video-seconds=0").read_text()
    assert run.name.replace("&", "&amp;").replace("'", "&#x27;") + "</h1>" in page


@pytest.mark.parametrize(
    ("free", "overrides", "said"),
    [
        (10**12, [], None),
        (10**12, ["epochs=1e6"], "for 1,000,001 checkpoints"),
        (10**12, ["epochs=1e6", "retention.last=3"], None),
        (1000, [], "for 3 checkpoints"),
    ],
)
def test_a_run_says_once_and_early_if_it_will_take_much_disk(
    monkeypatch, capsys, free, overrides, said
):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    stop = "early_stopping={metric: team/best/reward, patience: 2, min_delta: 1e9}"
    algatross.train(plain(epochs=2), [stop, *overrides])
    lines = capsys.readouterr().err.splitlines()
    warned = [number for number, line in enumerate(lines) if "retention" in line]
    assert [said in lines[number] for number in warned] == [True] * bool(said)
    assert all(not any("epoch 1" in line for line in lines[:number]) for number in warned)


def test_on_windows_too_a_killed_run_is_not_running(monkeypatch):
    writer = RunWriter(run := algatross.train(plain(epochs=0)))
    writer.set_status("running")
    monkeypatch.setattr("algatross.runs.folder.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setitem(sys.modules, "fcntl", None)
    assert RunFolder(run).status == "running"
    writer.close()
    assert RunFolder(run).status == "interrupted"
