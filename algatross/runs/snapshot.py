"""A run's whole state at the end of an epoch, as plain data."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def to_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.columns, *self.rows])
        return text.getvalue()


@dataclass(frozen=True)
class Record:
    """One unit: the three files of its folder."""

    state: Mapping[str, Any]
    """JSON values."""
    arrays: Mapping[str, NDArray[Any]]
    table: Table


@dataclass(frozen=True)
class Snapshot:
    """The next epoch is a function of this and the config."""

    epoch: int
    env_steps: int
    islands: Mapping[str, Record]
    mainlands: Mapping[str, Record]
    topology: Table
    replay: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Off-policy learners' stored experience."""


@dataclass(frozen=True)
class EpochReport:
    snapshot: Snapshot
    metrics: Mapping[str, float]
    """By `<unit>/<metric>`."""
