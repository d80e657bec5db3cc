"""Writes down each epoch: its metrics, its checkpoint, the progress line and the plots."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from algatross.experiments.progress import Metrics, Progress
from algatross.runs.snapshot import EpochReport, Snapshot
from algatross.runs.writer import RunWriter


class Recorder:
    """With `overlap` it writes an epoch while the next is played, and nothing waits for plots.

    That is for a driver whose trainer is in another process, so that each snapshot is its own
    copy. In the trainer's process a second thread would only fight it for the interpreter.
    """

    def __init__(
        self,
        writer: RunWriter,
        progress: Progress,
        plot: Callable[[Path], None],
        interval: int,
        overlap: bool,
    ) -> None:
        self._writer, self._progress, self._plot = writer, progress, plot
        self._interval, self._overlap = interval, overlap
        self._scribe, self._plotter = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._unplotted: list[Path] = []
        self._last: Snapshot | None = None
        self._before: Metrics = {}
        self._started = time.perf_counter()

    def go_on_from(self, snapshot: Snapshot, metrics: Metrics) -> None:
        self._last, self._before = snapshot, metrics
        self._started -= metrics.get("seconds", 0)
        self._save()

    def record(self, report: EpochReport) -> None:
        metrics = {
            "epoch": report.snapshot.epoch,
            "env_steps": report.snapshot.env_steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            **report.metrics,
        }
        self._in_turn(lambda: self._write(report.snapshot, metrics))

    def flush(self) -> None:
        """Save the last epoch that was recorded, even between checkpoints."""
        self._in_turn(self._save)
        self._wait()

    def close(self) -> None:
        """Returns when every checkpoint has its plots."""
        self._scribe.shutdown()
        self._draw()
        self._plotter.shutdown()

    def _in_turn(self, work: Callable[[], None]) -> None:
        self._wait()
        if self._overlap:
            self._writing = self._scribe.submit(work)
        else:
            work()

    def _wait(self) -> None:
        if writing := self._writing:
            wait([writing])
            self._writing = None
            writing.result()

    def _write(self, snapshot: Snapshot, metrics: Metrics) -> None:
        self._writer.log(metrics)
        self._last = snapshot
        if snapshot.epoch % self._interval == 0:
            self._save()
        self._progress.show(metrics, self._before)
        self._before = metrics
        if snapshot.env_steps:  # The first update need not wait for matplotlib to be imported.
            self._draw()

    def _save(self) -> None:
        if self._last and not self._writer.folder.epoch_folder(self._last.epoch).exists():
            self._unplotted.append(self._writer.save(self._last))

    def _draw(self) -> None:
        while self._unplotted:
            if self._overlap:
                self._plotter.submit(self._plot, self._unplotted[0])
            else:
                self._plot(self._unplotted[0])
            del self._unplotted[0]
