import threading
from contextlib import closing

import pytest

from algatross.core.snapshot import EpochReport, Snapshot, Table
from algatross.experiments.recorder import Recorder
from algatross.runs.writer import RunWriter


@pytest.fixture
def writer(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    with closing(RunWriter(tmp_path)) as writer:
        yield writer


def report(epoch):
    return EpochReport(Snapshot(epoch, 10 * epoch, {}, {}, Table((), ())), {})


def test_with_overlap_training_does_not_wait_for_the_checkpoint(writer, monkeypatch):
    may_save, heard, save = threading.Event(), [], writer.save
    monkeypatch.setattr(writer, "save", lambda snapshot: may_save.wait(30) and save(snapshot))

    def written(snapshot, metrics):
        heard.append((metrics["epoch"], writer.folder.epochs()))

    with closing(Recorder(writer, 2, True, written)) as recorder:
        recorder.record(report(0))
        assert writer.folder.epochs() == []
        may_save.set()
        for epoch in (1, 2, 3):
            recorder.record(report(epoch))
        recorder.flush()
    assert writer.folder.epochs() == [0, 2, 3]
    assert heard == [(0, [0]), (1, [0]), (2, [0, 2]), (3, [0, 2])]
    assert [line["epoch"] for line in writer.folder.metrics()] == [0, 1, 2, 3]


@pytest.mark.parametrize("then", [lambda r: r.record(report(1)), Recorder.flush])
def test_a_write_that_fails_in_the_background_stops_what_comes_next(writer, monkeypatch, then):
    def full(snapshot):
        raise OSError("No space left on device")

    monkeypatch.setattr(writer, "save", full)
    with closing(Recorder(writer, 1, True, print)) as recorder:
        recorder.record(report(0))
        with pytest.raises(OSError, match="No space"):
            then(recorder)
    assert [line["epoch"] for line in writer.folder.metrics()] == [0]
