"""TensorBoard events, in the run folder."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from algatross.runs.metrics import Metrics
from algatross.tracking.hooks import Logger


class TensorBoard(Logger):
    """Every metric against world steps, in the run's `tensorboard/` folder."""

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """A new file takes the place of the last, which may hold epochs that were not saved."""
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder, now = run / "tensorboard", time.time()
        folder.mkdir(exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*.algatross"):
            earlier.unlink()
        path = folder / f"events.out.tfevents.{now:.6f}.algatross"
        self._event, self._writer = Event, RecordWriter(path.open("wb"))
        self._began = now - (history[-1]["seconds"] if history else 0)
        # A TensorBoard that is open forgets what it had read when it meets a START.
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
