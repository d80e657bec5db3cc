"""Writes and reads checkpoints. A checkpoint is one `epoch-NNNN` folder of a run."""

import copy
import csv
import hashlib
import io
import json
import re
import shutil
import unicodedata
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy

from algatross.core.errors import InputError
from algatross.core.snapshot import Record, Snapshot, Table
from algatross.runs.files import encode_json, read_json, sync_folder, write_synced
from algatross.runs.replay import Pieces, write_replay

Kind = Literal["islands", "mainlands"]
MANIFEST = "checkpoint.json"
_FILES: dict[Kind, tuple[str, str]] = {
    "islands": ("archive.csv", "policies.safetensors"),
    "mainlands": ("front.csv", "teams.safetensors"),
}
_MORE_TABLES = ("hall_of_fame.csv", "payoffs.csv")


def epoch_name(epoch: int) -> str:
    """Return the name of an epoch's folder, such as `epoch-0010`."""
    return f"epoch-{epoch:04d}"


def remove_checkpoint(folder: Path) -> None:
    """Delete a checkpoint. It is renamed first, so that a crash cannot leave half of `folder`."""
    shutil.rmtree(folder.rename(_clear_draft(folder)), ignore_errors=True)


def _clear_draft(folder: Path) -> Path:
    """Return the temporary name of a checkpoint's folder, after deleting anything left under it."""
    draft = folder.with_name(f".{folder.name}.tmp")
    shutil.rmtree(draft, ignore_errors=True)
    return draft


def write_checkpoint(folder: Path, snapshot: Snapshot) -> None:
    """Write a snapshot to `folder`, so that after a crash the folder is complete or absent.

    The files are written under a temporary name, synced, and then renamed. Any replay is written
    first, to the run's `replay/` folder.
    """
    replay = write_replay(folder.parent, snapshot.replay)
    files = {"topology.csv": snapshot.topology.to_csv().encode()}
    for kind, (table, weights) in _FILES.items():
        for name, record in getattr(snapshot, kind).items():
            arrays = {key: np.array(array, order="C") for key, array in record.arrays.items()}
            files[f"{kind}/{name}/{table}"] = record.table.to_csv().encode()
            files[f"{kind}/{name}/{weights}"] = safetensors.numpy.save(arrays)
            files[f"{kind}/{name}/state.json"] = encode_json(record.state)
            for file, more in record.more_tables.items():
                files[f"{kind}/{name}/{file}"] = more.to_csv().encode()
    files[MANIFEST] = encode_json(
        {
            "epoch": snapshot.epoch,
            "env_steps": snapshot.env_steps,
            "islands": list(snapshot.islands),
            "mainlands": list(snapshot.mainlands),
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
            **({"replay": replay} if replay else {}),
        }
    )
    draft = _clear_draft(folder)
    try:
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write_synced(draft / name, data)
        for inner in [draft, *(path for path in draft.rglob("*") if path.is_dir())]:
            sync_folder(inner)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(folder.parent)


class Checkpoint:
    """Reads an epoch folder. Each file is checked against its checksum when it is read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = read_json(folder / MANIFEST)
        try:
            self.epoch: int = manifest["epoch"]
            self.env_steps: int = manifest["env_steps"]
            self.units: dict[Kind, list[str]] = {kind: manifest[kind] for kind in _FILES}
            self._checksums: dict[str, str] = manifest["sha256"]
            self.replay: Pieces = manifest.get("replay", {})
        except (KeyError, TypeError):
            raise InputError(f"{folder / MANIFEST} is damaged.") from None
        self._loaded: dict[str, bytes] = {}
        if not self._is_valid():
            raise InputError(f"{folder / MANIFEST} is damaged, or its folder was renamed.")

    def _is_valid(self) -> bool:
        """Check the manifest. Its names become paths, so none may lead out of the folder."""
        try:
            names = [name for group in self.units.values() for name in group]
            names += [piece for group in self.replay.values() for piece in group]
            listed = {"topology.csv"} | {
                f"{kind}/{name}/{file}"
                for kind, files in _FILES.items()
                for name in self.units[kind]
                for file in (*files, "state.json")
            }
            more = {f"mainlands/{name}/{x}" for name in names for x in _MORE_TABLES}
            return (
                all(re.fullmatch(r"[^./\\\0][^/\\\0]*", name) for name in names)
                and listed == self._checksums.keys() - more
                and self.folder.name == epoch_name(self.epoch)
                and type(self.env_steps) is int
            )
        except (TypeError, AttributeError, ValueError):
            return False

    def load_into_memory(self) -> "Checkpoint":
        """Return a copy with its files in memory, for a process that cannot see the folder."""
        in_memory = copy.copy(self)
        in_memory._loaded = {name: self._read(name) for name in self._checksums}
        return in_memory

    def topology(self) -> Table:
        """Read `topology.csv`, the table of links between mainlands and islands."""
        return self._read_table("topology.csv")

    def record(self, kind: Kind, name: str, with_table: bool = False) -> Record:
        """Read the saved state and arrays of one island or mainland.

        Its CSV table only repeats those, so it is read only `with_table`. A table that a
        spreadsheet has saved again, and so fails its checksum, then does not keep a team from
        loading.
        """
        table, weights = _FILES[kind]
        more = [x for x in _MORE_TABLES if with_table and f"{kind}/{name}/{x}" in self._checksums]
        return Record(
            json.loads(self._read(f"{kind}/{name}/state.json")),
            safetensors.numpy.load(self._read(f"{kind}/{name}/{weights}")),
            self._read_table(f"{kind}/{name}/{table}") if with_table else Table((), ()),
            {file: self._read_table(f"{kind}/{name}/{file}") for file in more},
        )

    def snapshot(self) -> Snapshot:
        """Read the whole checkpoint except its replay, which `RunFolder.replay` reads."""
        islands, mainlands = (
            {name: self.record(kind, name, with_table=True) for name in names}
            for kind, names in self.units.items()
        )
        return Snapshot(self.epoch, self.env_steps, islands, mainlands, self.topology())

    def _read_table(self, name: str) -> Table:
        columns, *rows = csv.reader(io.StringIO(self._read(name).decode()))
        return Table(columns, rows)

    def _read(self, name: str) -> bytes:
        if name in self._loaded:
            return self._loaded[name]
        path = self.folder / name
        if not path.exists():  # In a zip made on macOS, names with accents are decomposed (NFD).
            decomposed = self.folder / unicodedata.normalize("NFD", name)
            path = decomposed if decomposed.exists() else path
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}).") from None
        if hashlib.sha256(data).hexdigest() != self._checksums.get(name):
            raise InputError(f"{path} is damaged or was edited: its checksum does not match.")
        return data
