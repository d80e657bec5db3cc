"""The bases of loggers and callbacks. The driver makes them with their `params`, and calls them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from algatross.runs.metrics import Metrics


class Logger:
    """Sends metrics elsewhere. If it raises, it is dropped with a warning and training goes on.

    `algatross check` makes one too, so open files and connections in `start`.
    """

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """Before training. On a resume, `history` holds the metrics of the epochs so far."""

    def log(self, metrics: Metrics) -> None:
        """An epoch's line of `metrics.jsonl`. It may be called from another thread."""

    def close(self, status: str) -> None:
        """`status` is `finished`, `interrupted` or `failed`."""


class Callback:
    """Acts between epochs, while training waits. If it raises, the run fails and can be resumed."""

    def on_start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """As `Logger.start`."""

    def on_epoch(self, run: Path, metrics: Metrics) -> bool | None:
        """After the epoch's checkpoint, if it has one, is written. Return True to end the run."""

    def on_end(self, run: Path, status: str) -> None:
        """After the last checkpoint."""
