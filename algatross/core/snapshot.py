"""A run's whole state at the end of an epoch, as plain data."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


@dataclass(frozen=True)
class Table:
    """Named columns and rows of values, which are saved as a CSV file."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def to_csv(self) -> str:
        """Return the table as CSV, with an apostrophe before text that looks like a formula."""
        text = io.StringIO()
        rows = (map(_escape_cell, row) for row in [self.columns, *self.rows])
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


def _escape_cell(value: Any) -> Any:
    """Change a value, if need be, so that a spreadsheet reads it as data and not as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    # A carriage return would end the row, because the CSV writer does not quote it.
    text = str(value).replace("\r", " ")
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if formula else text


@dataclass(frozen=True)
class Record:
    """The saved state of one unit, such as an island. Each field is a file in its folder."""

    state: Mapping[str, Any]
    """The values that can be written as JSON."""
    arrays: Mapping[str, NDArray[Any]]
    table: Table
    more_tables: Mapping[str, Table] = field(default_factory=dict)
    """Further CSV files, by their names. Like `table`, they only repeat what the arrays hold."""


@dataclass(frozen=True)
class Snapshot:
    """The state of a run between two epochs. The next epoch depends only on it and the config."""

    epoch: int
    env_steps: int
    islands: Mapping[str, Record]
    mainlands: Mapping[str, Record]
    topology: Table
    replay: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The contents of the off-policy learners' replay buffers."""


class CpuUse(NamedTuple):
    """How many of Ray's CPUs an epoch took, and a message that says what limits that."""

    cpus: int
    message: str


@dataclass(frozen=True)
class EpochReport:
    """What an epoch produces: the state of the run after it, and its metrics."""

    snapshot: Snapshot
    metrics: Mapping[str, float]
    """The epoch's metrics, under names of the form `<unit>/<metric>`."""
    cpu_use: CpuUse | None = None
