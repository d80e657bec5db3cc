"""Off-policy replay on disk: pieces that are named by their checksums, beside the epoch folders.

A checkpoint lists its pieces. Those that two checkpoints have in common are written once.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from algatross.core.errors import InputError
from algatross.runs.files import replace_file, sync_folder

Pieces = Mapping[str, Sequence[str]]
"""For each array, the checksums of its runs of rows, in order."""
FOLDER = "replay"
KEPT_CHECKPOINTS = 2
_PIECE_BYTES = 2**22


def write_replay(run: Path, arrays: Mapping[str, NDArray[Any]]) -> Pieces:
    """Each piece is whole or absent, and all are synced on return."""
    pieces: dict[str, list[str]] = {}
    for name, array in arrays.items():
        rows = max(1, _PIECE_BYTES // max(1, array[:1].nbytes))
        pieces[name] = []
        for start in range(0, max(1, len(array)), rows):
            piece = np.ascontiguousarray(array[start : start + rows])
            pieces[name].append(_checksum(piece))
            if not (path := _path(run, pieces[name][-1])).exists():
                path.parent.mkdir(exist_ok=True)
                replace_file(path, safetensors.numpy.save({"rows": piece}))
    if pieces:
        sync_folder(run)
    return pieces


def read_replay(run: Path, pieces: Pieces) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([_read(run, x) for x in own]) for name, own in pieces.items()}


def prune_replay(run: Path, kept: Iterable[Pieces]) -> None:
    """Delete every other piece, and any draft that a crash has left."""
    wanted = {_path(run, x) for pieces in kept for own in pieces.values() for x in own}
    for pattern in ("*.safetensors", ".*.safetensors.tmp"):
        for path in set((run / FOLDER).glob(pattern)) - wanted:
            path.unlink()


def _read(run: Path, checksum: str) -> NDArray[Any]:
    path = _path(run, checksum)
    cure = f"An off-policy run goes on only with its {FOLDER}/ folder: restore it from a copy."
    try:
        piece = safetensors.numpy.load(path.read_bytes())["rows"]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        fault = getattr(error, "strerror", None) or error
        raise InputError(f"{path} is missing or damaged ({fault}). {cure}") from None
    if _checksum(piece) != checksum:
        raise InputError(f"{path} is damaged: its checksum does not match. {cure}")
    return piece


def _checksum(piece: NDArray[Any]) -> str:
    digest = hashlib.sha256(f"{piece.dtype.str}{piece.shape}".encode())
    digest.update(piece.data)
    return digest.hexdigest()


def _path(run: Path, checksum: str) -> Path:
    return run / FOLDER / f"{checksum}.safetensors"
