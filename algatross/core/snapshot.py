"""A run's whole state at the end of an epoch, as plain data."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def to_csv(self) -> str:
        """Text that a spreadsheet would take for a formula gets an apostrophe."""
        text = io.StringIO()
        rows = (map(_inert, row) for row in [self.columns, *self.rows])
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


def _inert(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value).replace("\r", " ")  # The writer would not quote it, and it ends a row.
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if formula else text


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
