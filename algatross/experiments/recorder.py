"""Writes down each epoch: its metrics and its checkpoint."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from algatross.core.snapshot import EpochReport, Snapshot
from algatross.runs.metrics import Metrics
from algatross.runs.writer import RunWriter


class Recorder:
    """With `overlap` it writes an epoch while the next is played.

    That is for a driver whose trainer is in another process, so that each snapshot is its own
    copy. In the trainer's process a second thread would only fight it for the interpreter.
    """

    def __init__(
        self,
        writer: RunWriter,
        interval: int,
        overlap: bool,
        written: Callable[[Snapshot, Metrics], None],
    ) -> None:
        """`written` hears of each epoch once it is on disk."""
        self._writer, self._interval, self._overlap = writer, interval, overlap
        self._written, self._scribe = written, ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._last: Snapshot | None = None
        self._started = time.perf_counter()

    def go_on_from(self, snapshot: Snapshot | None, seconds: float) -> None:
        """Start the clock."""
        self._last, self._started = snapshot, time.perf_counter() - seconds

    def record(self, report: EpochReport) -> Metrics:
        metrics = {
            "epoch": report.snapshot.epoch,
            "env_steps": report.snapshot.env_steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            **report.metrics,
        }
        self._in_turn(lambda: self._write(report.snapshot, metrics))
        return metrics

    def flush(self) -> None:
        """Save the last epoch that was recorded, even between checkpoints."""
        self._in_turn(self._save)
        self.wait()

    def wait(self) -> None:
        if writing := self._writing:
            wait([writing])
            self._writing = None
            writing.result()

    def close(self) -> None:
        self._scribe.shutdown()

    def _in_turn(self, work: Callable[[], None]) -> None:
        self.wait()
        if self._overlap:
            self._writing = self._scribe.submit(work)
        else:
            work()

    def _write(self, snapshot: Snapshot, metrics: Metrics) -> None:
        self._writer.log(metrics)
        self._last = snapshot
        if snapshot.epoch % self._interval == 0:
            self._save()
        self._written(snapshot, metrics)

    def _save(self) -> None:
        if self._last and not self._writer.folder.epoch_folder(self._last.epoch).exists():
            self._writer.save(self._last)
