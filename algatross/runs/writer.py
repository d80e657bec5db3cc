"""Writing a run folder. Only the driver does, and only one at a time."""

import json
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from algatross.config.schema import Config
from algatross.config.yaml_io import dump_yaml
from algatross.errors import InputError
from algatross.runs.checkpoints import write_checkpoint
from algatross.runs.files import json_bytes, replace_file, write_synced
from algatross.runs.folder import FORMAT_VERSION, RunFolder
from algatross.runs.replay import KEPT_CHECKPOINTS, prune_replay
from algatross.runs.snapshot import Snapshot

Status = Literal["running", "finished", "interrupted", "failed"]
_PACKAGES = ("algatross", "torch", "numpy", "ray", "ribs", "scikit-learn", "gymnasium")


class RunWriter:
    """Holds the folder's lock until `close`. The system drops it if the process dies."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path / ".lock")
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another process is writing {path}. Stop it, or wait for it."
            ) from None
        except OSError as error:
            raise InputError(
                f"{path} cannot be written ({error.strerror}). Copy it elsewhere."
            ) from None
        self.folder = RunFolder(path)

    @classmethod
    def create(
        cls, path: Path, config: Config, parent: Mapping[str, Any] | None, reuse: bool = False
    ) -> Self:
        try:
            path.mkdir(parents=True, exist_ok=reuse)
        except OSError as error:
            raise InputError(
                f"Cannot make {path} ({error.strerror}). Change log_dir or experiment_name."
            ) from None
        write_synced(path / "metrics.jsonl", b"")
        _write_config(path, config)
        versions = {name: metadata.version(name) for name in _PACKAGES}
        info = {
            "format_version": FORMAT_VERSION,
            "status": "running",
            "parent": parent,
            "versions": {"python": platform.python_version(), **versions},
        }
        replace_file(path / "run.json", json_bytes(info))
        return cls(path)

    def begin(self, config: Config, history: Sequence[Mapping[str, Any]]) -> None:
        """Start or go on, with the metrics of the epochs that will not be played again."""
        _write_config(self.folder.path, config)
        replace_file(self.folder.path / "metrics.jsonl", b"".join(map(_line, history)))
        self.set_status("running")

    def log(self, metrics: Mapping[str, Any]) -> None:
        write_synced(self.folder.path / "metrics.jsonl", _line(metrics), "ab")

    def save(self, snapshot: Snapshot) -> Path:
        folder = self.folder.epoch_folder(snapshot.epoch)
        write_checkpoint(folder, snapshot)
        if snapshot.replay:
            kept = self.folder.epochs()[-KEPT_CHECKPOINTS:]
            with suppress(InputError):  # A damaged earlier manifest only puts this off.
                prune_replay(self.folder.path, [self.folder.checkpoint(e).replay for e in kept])
        return folder

    def set_status(self, status: Status) -> None:
        self.folder.info["status"] = status
        replace_file(self.folder.path / "run.json", json_bytes(self.folder.info))

    def close(self) -> None:
        self._lock.release()


def _write_config(path: Path, config: Config) -> None:
    replace_file(path / "config.yml", dump_yaml(config.model_dump()).encode())


def _line(metrics: Mapping[str, Any]) -> bytes:
    return (json.dumps(metrics, ensure_ascii=False) + "\n").encode()
