"""Stores an off-policy learner's replay buffer in the run's `replay/` folder.

Each array is cut into pieces of consecutive rows, and each piece is a file named by its checksum. A
checkpoint lists its pieces, so those that two checkpoints have in common are written only once.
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
"""This maps each array's name to the checksums of its pieces, in order."""
FOLDER = "replay"
KEPT_CHECKPOINTS = 2
_PIECE_BYTES = 2**22


def write_replay(run: Path, arrays: Mapping[str, NDArray[Any]]) -> Pieces:
    """Write the pieces that are not yet on disk, and return the checksums of all of them.

    Each piece is written atomically, and all have been synced when this returns.
    """
    pieces: dict[str, list[str]] = {}
    for name, array in arrays.items():
        rows = max(1, _PIECE_BYTES // max(1, array[:1].nbytes))
        pieces[name] = []
        for start in range(0, max(1, len(array)), rows):
            piece = np.ascontiguousarray(array[start : start + rows])
            pieces[name].append(_checksum(piece))
            if not (path := _locate_piece(run, pieces[name][-1])).exists():
                path.parent.mkdir(exist_ok=True)
                replace_file(path, safetensors.numpy.save({"rows": piece}))
    if pieces:
        sync_folder(run)
    return pieces


def read_replay(run: Path, pieces: Pieces) -> dict[str, NDArray[Any]]:
    """Read the pieces, verify their checksums, and join them into their arrays."""
    return {
        name: np.concatenate([_read_piece(run, x) for x in checksums])
        for name, checksums in pieces.items()
    }


def prune_replay(run: Path, kept: Iterable[Pieces]) -> None:
    """Delete the pieces that are not in `kept`, and any temporary file that a crash has left."""
    wanted = {
        _locate_piece(run, x) for pieces in kept for checksums in pieces.values() for x in checksums
    }
    for pattern in ("*.safetensors", ".*.safetensors.tmp"):
        for path in set((run / FOLDER).glob(pattern)) - wanted:
            path.unlink()


def _read_piece(run: Path, checksum: str) -> NDArray[Any]:
    path = _locate_piece(run, checksum)
    advice = f"An off-policy run goes on only with its {FOLDER}/ folder: restore it from a copy."
    try:
        piece = safetensors.numpy.load(path.read_bytes())["rows"]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        fault = getattr(error, "strerror", None) or error
        raise InputError(f"{path} is missing or damaged ({fault}). {advice}") from None
    if _checksum(piece) != checksum:
        raise InputError(f"{path} is damaged: its checksum does not match. {advice}")
    return piece


def _checksum(piece: NDArray[Any]) -> str:
    digest = hashlib.sha256(f"{piece.dtype.str}{piece.shape}".encode())
    digest.update(piece.data)
    return digest.hexdigest()


def _locate_piece(run: Path, checksum: str) -> Path:
    return run / FOLDER / f"{checksum}.safetensors"
