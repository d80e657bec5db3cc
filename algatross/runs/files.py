"""Writes files so that a crash leaves each write either complete or absent."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from algatross.core.errors import InputError


def encode_json(data: Any) -> bytes:
    """Encode `data` as indented JSON in UTF-8, with a final newline."""
    return (json.dumps(data, indent=1, ensure_ascii=False) + "\n").encode()


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise InputError if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from None


def write_synced(path: Path, content: bytes) -> None:
    """Write a file in place, and wait until its content is on disk."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def append_line(path: Path, line: bytes) -> None:
    """Append a line in one write, and sync it. If only part of it is written, remove that part."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(size)
            raise


def sync_folder(path: Path) -> None:
    """Wait until a folder's entries are on disk, so that a rename survives a crash (POSIX only)."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, content: bytes, synced: bool = True) -> None:
    """Replace a file atomically, by writing a temporary file and renaming it.

    A file that can be made again, such as a plot, need not be `synced` to disk.
    """
    draft = path.with_name(f".{path.name}.tmp")
    try:
        (write_synced if synced else Path.write_bytes)(draft, content)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    if synced:
        sync_folder(path.parent)


def check_output_format(out: str | None, *kinds: str) -> str:
    """Return the extension of `out`, or raise InputError if it is not one of `kinds`.

    If `out` is a folder or is not given, return the first of `kinds`.
    """
    if not out or _is_folder(out):
        return kinds[0]
    if (kind := Path(out).suffix.lower()[1:]) not in kinds:
        raise InputError(f"--out {out}: the name must end in .{' or .'.join(kinds)}.")
    return kind


def _is_folder(out: str) -> bool:
    return Path(out).expanduser().is_dir() or out.endswith(("/", os.sep))


def write_output(out: str | None, default: Path, content: bytes) -> Path:
    """Write a command's result, and return the path that it went to.

    It goes to `out`, which may be a folder. Without `out` it goes to `default`, or to the working
    directory if `default` cannot be written.
    """
    given = Path(out or "").expanduser()
    if out and _is_folder(out):
        given /= default.name
    for path in [given] if out else [default, Path(default.name)]:
        try:
            if out:
                path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content, synced=False)
        except OSError as error:
            cause = error.strerror
        else:
            return path
    raise InputError(f"{path} cannot be written ({cause}). Name another place with --out.")
