"""Writing a run folder. Only the driver does, and only one at a time."""

import json
import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from algatross.config.schema import Config
from algatross.config.yaml_io import dump_yaml
from algatross.core.errors import InputError, RunError
from algatross.core.snapshot import Snapshot
from algatross.policies.front import Front
from algatross.runs.checkpoints import epoch_name, remove_checkpoint, write_checkpoint
from algatross.runs.external_teams import write_external_teams
from algatross.runs.files import append_line, json_bytes, replace_file, write_synced
from algatross.runs.folder import FORMAT_VERSION, LOCK, RunFolder
from algatross.runs.metrics import Metrics
from algatross.runs.readme import readme
from algatross.runs.replay import KEPT_CHECKPOINTS, prune_replay

Status = Literal["running", "finished", "interrupted", "failed"]
_PACKAGES = ("algatross", "torch", "numpy", "ray", "ribs", "scikit-learn", "gymnasium")
_LOCK_WAIT = 0.5  # seconds. A reader that asks whether the run is alive holds it for an instant.


class RunWriter:
    """Holds the folder's lock until `close`. The system drops it if the process dies."""

    def __init__(self, path: Path, lock: FileLock | None = None) -> None:
        self._lock = lock or _locked(path)
        self.folder = RunFolder(path)
        self._config: Config | None = None
        self._latest: Metrics = {}
        self._made: list[Path] = []
        self.finished = self.discarded = False

    @classmethod
    def create(
        cls,
        path: Path,
        config: Config,
        parent: Mapping[str, Any] | None,
        external_teams: Mapping[str, Front],
        reuse: bool = False,
        start: Snapshot | None = None,
        history: Sequence[Metrics] = (),
    ) -> Self:
        """run.json comes last, so a folder that has one can be resumed, and from its `start`."""
        made = [each for each in (path, *path.parents) if not each.exists()]
        try:
            path.mkdir(parents=True, exist_ok=reuse)
        except OSError as error:
            raise InputError(
                f"Cannot make {path} ({error.strerror}). Change log_dir or experiment_name."
            ) from None
        lock = _locked(path)
        versions = {name: metadata.version(name) for name in _PACKAGES}
        info = {
            "format_version": FORMAT_VERSION,
            "status": "running",
            "parent": parent,
            "versions": {"python": platform.python_version(), **versions},
        }
        try:
            if (path / "run.json").exists():
                raise InputError(f"Another process has just begun {path}. Try again.")
            write_synced(path / "metrics.jsonl", b"".join(map(_line, history)))
            _write_config(path, config)
            write_external_teams(path, external_teams)
            if start:
                write_checkpoint(path / epoch_name(start.epoch), start)
            replace_file(path / "run.json", json_bytes(info))
        except BaseException as error:
            lock.release()
            if not isinstance(error, OSError):
                raise
            _unmake(made)
            raise RunError(f"{path} cannot be written ({error.strerror}).") from error
        writer = cls(path, lock)
        writer._made = made
        return writer

    def begin(self, config: Config, history: Sequence[Metrics]) -> None:
        """Start or go on, with the metrics of the epochs that will not be played again."""
        self._config, self._latest = config, history[-1] if history else {}
        for draft in self.folder.path.glob(".epoch-*.tmp"):  # Left by a writer that was killed.
            shutil.rmtree(draft, ignore_errors=True)
        _write_config(self.folder.path, config)
        replace_file(self.folder.path / "metrics.jsonl", b"".join(map(_line, history)))
        self.set_status("running")

    def log(self, metrics: Metrics) -> None:
        append_line(self.folder.path / "metrics.jsonl", _line(metrics))
        self._latest = metrics

    def save(self, snapshot: Snapshot) -> Path:
        folder = self.folder.epoch_folder(snapshot.epoch)
        write_checkpoint(folder, snapshot)
        for epoch in self._config.retention.dropped(self.folder.epochs()) if self._config else ():
            with suppress(OSError):  # It is tried again at the next checkpoint.
                remove_checkpoint(self.folder.epoch_folder(epoch))
        if snapshot.replay:
            kept = self.folder.epochs()[-KEPT_CHECKPOINTS:]
            with suppress(InputError):  # A damaged earlier manifest only puts this off.
                prune_replay(self.folder.path, [self.folder.checkpoint(e).replay for e in kept])
        self._describe()
        return folder

    def set_status(self, status: Status, reason: str | None = None) -> None:
        """`reason` says why a run has failed, or finished early."""
        self.folder.info["status"] = status
        self.folder.info.pop("reason", None)
        self.folder.info |= {"reason": reason} if reason else {}
        replace_file(self.folder.path / "run.json", json_bytes(self.folder.info))
        self.finished = status == "finished"
        self._describe()

    def discard(self) -> None:
        """Take back the folders that `create` made, for a run that could not start."""
        self.close()
        _unmake(self._made)
        self.discarded = True

    def close(self) -> None:
        self._lock.release()

    def _describe(self) -> None:
        if self._config:
            with suppress(OSError):
                text = readme(self.folder, self._config, self._latest)
                replace_file(self.folder.path / "README.md", text.encode(), synced=False)


def _locked(path: Path) -> FileLock:
    lock = FileLock(path / LOCK)
    try:
        lock.acquire(timeout=_LOCK_WAIT)
    except Timeout:
        raise InputError(f"Another process is writing {path}. Stop it, or wait for it.") from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Make it writable, or go on in another "
            "place with --set log_dir=FOLDER."
        ) from None
    return lock


def _unmake(made: Sequence[Path]) -> None:
    """A run's folder, then those above it, as far as they hold nothing else."""
    if made:
        shutil.rmtree(made[0], ignore_errors=True)
    with suppress(OSError):
        for folder in made[1:]:
            folder.rmdir()


def _write_config(path: Path, config: Config) -> None:
    replace_file(path / "config.yml", dump_yaml(config.model_dump()).encode())


def _line(metrics: Metrics) -> bytes:
    return (json.dumps(metrics, ensure_ascii=False) + "\n").encode()
