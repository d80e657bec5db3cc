import threading
from contextlib import closing

import pytest

import algatross
from algatross.experiments.progress import Progress
from algatross.experiments.recorder import Recorder
from algatross.runs.folder import RunFolder
from algatross.runs.snapshot import EpochReport, Snapshot, Table
from algatross.runs.writer import RunWriter
from tests.support.archipelago import plain


@pytest.fixture
def writer(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    with closing(RunWriter(tmp_path)) as writer:
        yield writer


def report(epoch):
    return EpochReport(Snapshot(epoch, 10 * epoch, {}, {}, Table((), ())), {})


def test_with_overlap_training_waits_for_neither_the_checkpoint_nor_the_plots(writer, monkeypatch):
    may_save, may_plot, plotted, save = threading.Event(), threading.Event(), [], writer.save
    monkeypatch.setattr(writer, "save", lambda snapshot: may_save.wait(30) and save(snapshot))

    def plot(folder):
        plotted.append((may_plot.wait(30), folder.name))

    with closing(Recorder(writer, Progress(), plot, 2, overlap=True)) as recorder:
        recorder.record(report(0))
        assert writer.folder.epochs() == []
        may_save.set()
        for epoch in (1, 2, 3):
            recorder.record(report(epoch))
        recorder.flush()
        assert (writer.folder.epochs(), plotted) == ([0, 2, 3], [])
        may_plot.set()
    assert plotted == [(True, f"epoch-000{epoch}") for epoch in (0, 2, 3)]
    assert [line["epoch"] for line in writer.folder.metrics()] == [0, 1, 2, 3]


@pytest.mark.parametrize("then", [lambda r: r.record(report(1)), Recorder.flush])
def test_a_write_that_fails_in_the_background_stops_what_comes_next(writer, monkeypatch, then):
    def full(snapshot):
        raise OSError("No space left on device")

    monkeypatch.setattr(writer, "save", full)
    with closing(Recorder(writer, Progress(), print, 1, overlap=True)) as recorder:
        recorder.record(report(0))
        with pytest.raises(OSError, match="No space"):
            then(recorder)
    assert [line["epoch"] for line in writer.folder.metrics()] == [0]


def test_plots_wait_for_the_first_update_and_a_failed_one_is_a_warning(
    tmp_path, monkeypatch, capsys
):
    def broken(folder):
        raise ValueError(RunFolder(folder).epochs())

    monkeypatch.setattr("algatross.analysis.plots.plot_epoch", broken)
    run = algatross.train(plain(log_dir=str(tmp_path), epochs=1), "learner.updates_per_epoch=1")
    assert RunFolder(run).info["status"] == "finished"
    assert f"plots of {run / 'epoch-0000'} failed: ValueError([0, 1])" in capsys.readouterr().err
