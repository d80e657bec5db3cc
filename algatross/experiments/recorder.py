"""Writes each epoch's metrics and checkpoint to the run folder."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from algatross.core.snapshot import EpochReport, Snapshot
from algatross.runs.metrics import Metrics
from algatross.runs.writer import RunWriter


class Recorder:
    """Logs the metrics of every epoch, and saves a checkpoint when one is due.

    Args:
        writer: The run folder's writer.
        interval: The number of epochs between checkpoints.
        overlap: Whether to write an epoch in a thread while the next one is played. Use it only if
            the trainer's servers are in other processes, so that each snapshot is a copy. In the
            servers' own process, a second thread would only compete with them for the GIL.
        on_written: Called for each epoch, once it is on disk.
        step_budget: If this is given, the last epoch within so many world steps is saved too.
    """

    def __init__(
        self,
        writer: RunWriter,
        interval: int,
        overlap: bool,
        on_written: Callable[[Snapshot, Metrics], None],
        step_budget: int | None = None,
    ) -> None:
        self._writer, self._interval, self._overlap = writer, interval, overlap
        self._on_written, self._step_budget = on_written, step_budget
        self._writer_thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._last: Snapshot | None = None
        self._started = time.perf_counter()

    def start(self, snapshot: Snapshot | None, seconds: float) -> None:
        """Start the clock, for a run that has taken `seconds` to reach `snapshot`."""
        self._last, self._started = snapshot, time.perf_counter() - seconds

    def record(self, report: EpochReport) -> Metrics:
        """Write an epoch, or with `overlap` begin to, and return its line of `metrics.jsonl`."""
        metrics = {
            "epoch": report.snapshot.epoch,
            "env_steps": report.snapshot.env_steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            **report.metrics,
        }
        self._submit(lambda: self._write(report.snapshot, metrics))
        return metrics

    def flush(self) -> None:
        """Save the last epoch that was recorded, even if no checkpoint is due."""
        self._submit(self._save_last)
        self.wait()

    def wait(self) -> None:
        """Wait for the write that is in progress, if any, and raise its error if it failed."""
        if writing := self._writing:
            wait([writing])
            self._writing = None
            writing.result()

    def close(self) -> None:
        """End the thread that writes."""
        self._writer_thread.shutdown()

    def _submit(self, work: Callable[[], None]) -> None:
        """Do `work` after the previous write: in the thread with `overlap`, and otherwise here."""
        self.wait()
        if self._overlap:
            self._writing = self._writer_thread.submit(work)
        else:
            work()

    def _write(self, snapshot: Snapshot, metrics: Metrics) -> None:
        if self._step_budget is not None and snapshot.env_steps > self._step_budget:
            self._save_last()
        self._writer.log(metrics)
        self._last = snapshot
        if snapshot.epoch % self._interval == 0:
            self._save_last()
        self._on_written(snapshot, metrics)

    def _save_last(self) -> None:
        if self._last and not self._writer.folder.epoch_folder(self._last.epoch).exists():
            self._writer.save(self._last)
