"""Reads and writes `scores.jsonl`, which has the study's scores of a run after each epoch."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from algatross.core.errors import InputError
from algatross.runs.files import append_line, replace_file

_FILE = "scores.jsonl"


@dataclass(frozen=True)
class EpochScores:
    """One line of `scores.jsonl`: a run's front after an epoch, scored on the study's episodes."""

    epoch: int
    env_steps: int
    seconds: float
    """The time that the run has spent training so far. Scoring and writing files do not count."""
    teams: list[int]
    """The ids of the front's teams."""
    scores: list[list[float]]
    """The (teams, objectives) mean scores."""


def read_history(run: Path) -> list[EpochScores]:
    """Return the scores in the run folder `run`, without a last line that was cut short."""
    try:
        return [
            EpochScores(**json.loads(line)) for line in (run / _FILE).read_bytes().split(b"\n")[:-1]
        ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{run / _FILE} is damaged ({error}). Delete its folder, to train it again."
        ) from None


def write_history(run: Path, history: Iterable[EpochScores]) -> None:
    """Replace the scores in the run folder `run`."""
    replace_file(run / _FILE, b"".join(map(_encode_line, history)))


def add_to_history(run: Path, scores: EpochScores) -> None:
    """Append one epoch's scores to those in the run folder `run`."""
    append_line(run / _FILE, _encode_line(scores))


def _encode_line(scores: EpochScores) -> bytes:
    return (json.dumps(asdict(scores)) + "\n").encode()
