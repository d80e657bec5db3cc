"""Finds and reads run folders."""

import json
import os
import re
import sys
import unicodedata
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock
from numpy.typing import NDArray

from algatross.config.yaml_io import Node, read_yaml
from algatross.core.errors import InputError
from algatross.runs.checkpoints import Checkpoint, epoch_name
from algatross.runs.files import read_json
from algatross.runs.metrics import Metrics
from algatross.runs.replay import KEPT_CHECKPOINTS, read_replay

FORMAT_VERSION = 2
DEFAULT_LOG_DIR = "experiments"
LOCK = ".lock"
_REQUIRED_KEYS, _NUMBERS = ("epoch", "env_steps", "seconds"), (int, float)
_EPOCH = re.compile(r"epoch-([0-9]{4}|[1-9][0-9]{4,})")


def find_runs(folder: Path) -> list[Path]:
    """Find the run folders at any depth below `folder`, such as those of a study."""
    if (folder / "run.json").is_file():
        return [folder]
    children = [x for x in sorted(folder.glob("*")) if x.is_dir() and not x.is_symlink()]
    return [run for child in children if not child.name.startswith(".") for run in find_runs(child)]


def list_run_folders(log_dir: Path) -> list[Path]:
    """List the run folders that are directly in `log_dir`, newest first."""
    found = sorted(log_dir.glob("*/run.json"), key=lambda path: -path.stat().st_mtime)
    return [path.parent for path in found]


class RunFolder:
    """Reads a run folder, which may still be being written.

    `name` is the run's folder, a file or an epoch folder in it, or the run's name in `log_dir`.
    """

    def __init__(self, name: str | PathLike[str], log_dir: str = DEFAULT_LOG_DIR) -> None:
        given = Path(name).expanduser()
        given = (
            given.resolve()
            if given.name in ("", "..") or (len(given.parts) == 1 and given.is_file())
            else given
        )
        if not given.exists():
            composed = Path(unicodedata.normalize("NFC", str(given)))  # As a run's name is saved.
            places = [Path(log_dir).expanduser() / x for x in (given, composed)]
            given = next((x for x in [*places, composed] if x.exists()), places[0])
        if given.suffix.lower() == ".zip" and given.is_file():
            raise InputError(f"{given} is a zip file. Unzip it, and name the folder.")
        named = _EPOCH.fullmatch(given.name) if not (given / "run.json").exists() else None
        self.named_epoch = int(named[1]) if named else None
        """The epoch whose folder `name` pointed to, if it pointed to one."""
        self.path = given.parent if named or given.is_file() else given
        if not (self.path / "run.json").is_file():
            runs = [str(run) for run in list_run_folders(Path(log_dir).expanduser())[:10]]
            listing = (
                f"Runs, newest first: {', '.join(runs)}."
                if runs
                else f"There are no runs in {log_dir} yet."
            )
            raise InputError(f"'{name}' is not a run folder: it has no run.json. {listing}")
        self.info: dict[str, Any] = read_json(self.path / "run.json")
        version = self.info.get("format_version") if isinstance(self.info, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{self.path / 'run.json'} is damaged: it has no format_version.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this Algatross reads up to "
                f"{FORMAT_VERSION}. Upgrade Algatross to open it."
            )

    @property
    def status(self) -> str:
        """The status in `run.json`, except that a run whose writer was killed is `interrupted`."""
        status = str(self.info.get("status"))
        return "interrupted" if status == "running" and not self._is_locked() else status

    def _is_locked(self) -> bool:
        if sys.platform == "win32":
            try:
                with FileLock(self.path / LOCK, timeout=0):
                    return False
            except OSError:
                return True
        # A shared lock also works in a folder that cannot be written.
        import fcntl

        try:
            with (self.path / LOCK).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return False

    def config_tree(self) -> Node:
        """Read `config.yml` as a YAML tree, without validating it."""
        return read_yaml(self.path / "config.yml")

    def epochs(self) -> list[int]:
        """List the epochs that have a checkpoint, in ascending order."""
        with os.scandir(self.path) as entries:
            matches = [_EPOCH.fullmatch(entry.name) for entry in entries if entry.is_dir()]
        return sorted(int(match[1]) for match in matches if match)

    def epoch_folder(self, epoch: int) -> Path:
        """Return the path of an epoch's folder, which need not exist."""
        return self.path / epoch_name(epoch)

    def checkpoint(self, epoch: int | None = None) -> Checkpoint:
        """Open the checkpoint of `epoch`. The default is `named_epoch`, or else the latest."""
        saved = self.epochs()
        if not saved:
            raise InputError(f"{self.path} has no checkpoint yet. Wait for epoch 0, or resume it.")
        epoch = next(each for each in (epoch, self.named_epoch, saved[-1]) if each is not None)
        if epoch not in saved:
            shown = saved if len(saved) <= 12 else [*saved[:3], "…", *saved[-6:]]
            raise InputError(
                f"{self.path} has no epoch {epoch}. Saved: {', '.join(map(str, shown))}."
            )
        return Checkpoint(self.epoch_folder(epoch))

    def replay(self, checkpoint: Checkpoint) -> dict[str, NDArray[Any]]:
        """Read an off-policy learner's replay buffer at a checkpoint. Other learners have none."""
        epoch, pieces, kept = checkpoint.epoch, checkpoint.replay, self.epochs()[-KEPT_CHECKPOINTS:]
        if pieces and epoch not in kept:
            raise InputError(
                f"{self.path} cannot go on from epoch {epoch}: an off-policy learner needs its "
                "replay, which is kept only for the last two checkpoints. Resume from epoch "
                f"{' or '.join(map(str, kept))}."
            )
        return read_replay(self.path, pieces)

    def metrics(self) -> list[Metrics]:
        """Read one dict of metrics per epoch, leaving out a last line that is not yet complete."""
        path = self.path / "metrics.jsonl"
        advice = "Restore it from a copy, or put an empty file there to do without past metrics."
        try:
            lines = [json.loads(x) for x in path.read_bytes().split(b"\n")[:-1] if x.strip()]
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is missing or damaged ({error}). {advice}") from None
        for number, line in enumerate(lines, 1):
            if not isinstance(line, dict) or not all(
                type(line.get(k)) in _NUMBERS for k in _REQUIRED_KEYS
            ):
                raise InputError(f"{path} is damaged at line {number}. {advice}")
        return lines
