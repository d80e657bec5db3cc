"""A logger and a callback. From the repository: algatross train examples/tracking/hooks.yml"""

import csv
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import algatross

Metrics = Mapping[str, Any]


class Spreadsheet(algatross.Logger):
    """Writes some of the metrics to the run's `metrics.csv`."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = ["epoch", *columns]

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        self.file = (run / "metrics.csv").open("w", newline="", buffering=1)
        self.rows = csv.DictWriter(self.file, self.columns, extrasaction="ignore")
        self.rows.writeheader()
        self.rows.writerows(history)  # On a resume: the epochs so far.

    def log(self, metrics: Metrics) -> None:
        self.rows.writerow(metrics)

    def close(self, status: str) -> None:
        self.file.close()


class StopWhenDiskIsLow(algatross.Callback):
    """Ends the run, with a checkpoint, while there is still room for one."""

    def __init__(self, gigabytes: float = 1) -> None:
        self.least = gigabytes * 1e9

    def on_epoch(self, run: Path, metrics: Metrics) -> bool:
        return shutil.disk_usage(run).free < self.least
