"""The built-in logger for TensorBoard."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from algatross.runs.metrics import Metrics
from algatross.tracking.hooks import Logger


class TensorBoard(Logger):
    """Writes every metric against world steps, as events in the run's `tensorboard/` folder."""

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """Rewrite the event file from `history`, since the old one may hold unsaved epochs."""
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder, now = run / "tensorboard", time.time()
        folder.mkdir(exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*.algatross"):
            earlier.unlink()
        path = folder / f"events.out.tfevents.{now:.6f}.algatross"
        self._event, self._writer = Event, RecordWriter(path.open("wb"))
        self._began = now - (history[-1]["seconds"] if history else 0)
        # A START event makes a running TensorBoard discard what it had read before.
        restart = SessionLog(status=SessionLog.START)
        for fields in ({"file_version": "brain.Event:2"}, {"session_log": restart}):
            self._writer.write(Event(wall_time=self._began, **fields).SerializeToString())
        for metrics in history:
            self.log(metrics)

    def log(self, metrics: Metrics) -> None:
        event = self._event(wall_time=self._began + metrics["seconds"], step=metrics["env_steps"])
        for name, value in metrics.items():
            event.summary.value.add(tag=name if "/" in name else f"run/{name}", simple_value=value)
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self, status: str) -> None:
        self._writer.close()
