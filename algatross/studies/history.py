"""`scores.jsonl`: a run's front after each epoch, as the study scored it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from algatross.core.errors import InputError
from algatross.runs.files import append_line, replace_file

_FILE = "scores.jsonl"


@dataclass(frozen=True)
class Scored:
    epoch: int
    env_steps: int
    seconds: float
    teams: list[int]
    scores: list[list[float]]
    """(teams, objectives)"""


def read_history(run: Path) -> list[Scored]:
    """A last line that was cut short is left out."""
    try:
        return [Scored(**json.loads(line)) for line in (run / _FILE).read_bytes().split(b"\n")[:-1]]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{run / _FILE} is damaged ({error}). Delete its folder, to train it again."
        ) from None


def write_history(run: Path, history: Iterable[Scored]) -> None:
    replace_file(run / _FILE, b"".join(map(_line, history)))


def add_to_history(run: Path, scored: Scored) -> None:
    append_line(run / _FILE, _line(scored))


def _line(scored: Scored) -> bytes:
    return (json.dumps(asdict(scored)) + "\n").encode()
