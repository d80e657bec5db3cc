"""Writes a run folder during training. Only the driver does so, and a lock keeps others out."""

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
from algatross.runs.files import append_line, encode_json, replace_file, write_synced
from algatross.runs.folder import FORMAT_VERSION, LOCK, RunFolder
from algatross.runs.metrics import Metrics
from algatross.runs.readme import format_readme
from algatross.runs.replay import KEPT_CHECKPOINTS, prune_replay

Status = Literal["running", "finished", "interrupted", "failed"]
_PACKAGES = ("algatross", "torch", "numpy", "ray", "ribs", "scikit-learn", "gymnasium")
# Seconds to wait for the lock. A reader that checks whether the run is alive holds it briefly.
_LOCK_WAIT = 0.5


class RunWriter:
    """Writes a run's config, metrics, checkpoints and status.

    It holds the folder's lock until `close`. The operating system releases the lock if the process
    dies. The constructor opens an existing run, and `create` makes a new one.
    """

    def __init__(self, path: Path, lock: FileLock | None = None) -> None:
        self._lock = lock or _acquire_lock(path)
        self.folder = RunFolder(path)
        self._config: Config | None = None
        self._latest: Metrics = {}
        self._created: list[Path] = []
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
        """Make a new run folder, and return its writer.

        `run.json` is written last, so a folder that has one can always be resumed.

        Args:
            path: The folder to make.
            config: The config to save in it.
            parent: A description of the run that this one continues, for `run.json`.
            external_teams: The teams of other runs, of which this run keeps copies.
            reuse: Whether the folder may exist already, provided that it has no `run.json`.
            start: A checkpoint to save at once, from which the run continues.
            history: The metrics of the epochs up to `start`.
        """
        created = [each for each in (path, *path.parents) if not each.exists()]
        try:
            path.mkdir(parents=True, exist_ok=reuse)
        except OSError as error:
            raise InputError(
                f"Cannot make {path} ({error.strerror}). Change log_dir or experiment_name."
            ) from None
        lock = _acquire_lock(path)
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
            write_synced(path / "metrics.jsonl", b"".join(map(_encode_line, history)))
            _write_config(path, config)
            write_external_teams(path, external_teams)
            if start:
                write_checkpoint(path / epoch_name(start.epoch), start)
            replace_file(path / "run.json", encode_json(info))
        except BaseException as error:
            lock.release()
            if not isinstance(error, OSError):
                raise
            _remove_created(created)
            raise RunError(f"{path} cannot be written ({error.strerror}).") from error
        writer = cls(path, lock)
        writer._created = created
        return writer

    def begin(self, config: Config, history: Sequence[Metrics]) -> None:
        """Mark the run as running, save `config`, and cut `metrics.jsonl` back to `history`.

        `history` holds the metrics of the epochs that will not be played again.
        """
        self._config, self._latest = config, history[-1] if history else {}
        for draft in self.folder.path.glob(".epoch-*.tmp"):  # A killed writer leaves these behind.
            shutil.rmtree(draft, ignore_errors=True)
        _write_config(self.folder.path, config)
        replace_file(self.folder.path / "metrics.jsonl", b"".join(map(_encode_line, history)))
        self.folder.info["format_version"] = FORMAT_VERSION
        self.set_status("running")

    def log(self, metrics: Metrics) -> None:
        """Append an epoch's metrics to `metrics.jsonl`."""
        append_line(self.folder.path / "metrics.jsonl", _encode_line(metrics))
        self._latest = metrics

    def save(self, snapshot: Snapshot) -> Path:
        """Write a checkpoint, delete those that `retention` drops, and return its folder."""
        folder = self.folder.epoch_folder(snapshot.epoch)
        write_checkpoint(folder, snapshot)
        for epoch in (
            self._config.retention.select_dropped(self.folder.epochs()) if self._config else ()
        ):
            with suppress(OSError):  # It is tried again at the next checkpoint.
                remove_checkpoint(self.folder.epoch_folder(epoch))
        if snapshot.replay:
            kept = self.folder.epochs()[-KEPT_CHECKPOINTS:]
            with suppress(InputError):  # A damaged earlier manifest only delays the pruning.
                prune_replay(self.folder.path, [self.folder.checkpoint(e).replay for e in kept])
        self._write_readme()
        return folder

    def set_status(self, status: Status, reason: str | None = None) -> None:
        """Record the status in `run.json`. `reason` says why the run failed or finished early."""
        self.folder.info["status"] = status
        self.folder.info.pop("reason", None)
        self.folder.info |= {"reason": reason} if reason else {}
        replace_file(self.folder.path / "run.json", encode_json(self.folder.info))
        self.finished = status == "finished"
        self._write_readme()

    def discard(self) -> None:
        """Close the writer and delete the folders that `create` made, if the run cannot start."""
        self.close()
        _remove_created(self._created)
        self.discarded = True

    def close(self) -> None:
        """Release the folder's lock."""
        self._lock.release()

    def _write_readme(self) -> None:
        if self._config:
            with suppress(OSError):
                text = format_readme(self.folder, self._config, self._latest)
                replace_file(self.folder.path / "README.md", text.encode(), synced=False)


def _acquire_lock(path: Path) -> FileLock:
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


def _remove_created(created: Sequence[Path]) -> None:
    """Delete a run's folder, then each parent that was created for it and is now empty."""
    if created:
        shutil.rmtree(created[0], ignore_errors=True)
    with suppress(OSError):
        for folder in created[1:]:
            folder.rmdir()


def _write_config(path: Path, config: Config) -> None:
    replace_file(path / "config.yml", dump_yaml(config.model_dump()).encode())


def _encode_line(metrics: Metrics) -> bytes:
    return (json.dumps(metrics, ensure_ascii=False) + "\n").encode()
