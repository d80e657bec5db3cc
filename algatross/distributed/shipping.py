"""Sends the user's own modules and data files to nodes that do not share the driver's disk."""

import ast
import hashlib
import io
import os
import site
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

import psutil
from filelock import FileLock

from algatross.core.errors import ConfigError, RunError

MAX_BYTES = 100 * 2**20
MODULES, FILES = "modules", "files"


def pack(modules: Iterable[str], files: Iterable[str]) -> bytes:
    """Return a zip archive of `files`, and of those `modules` that are not installed.

    The modules that those import are included in the same way. A module of a package brings the
    whole package, with its data.

    Raises:
        ConfigError: A file is not under the working directory, or the total is over `MAX_BYTES`.
    """
    entries = {f"{MODULES}/{name}": path for name, path in _find_sources(modules)}
    for position, name in enumerate(files):
        path = Path(os.path.relpath(name))
        if not path.exists() or path.parts[:1] == ("..",):
            message = f"there is no {name} under the working directory. Move it there."
            raise ConfigError(message, ("ray", "files", position))
        entries |= {f"{FILES}/{each.as_posix()}": each for each in _list_files(path)}
    sizes = {path: path.stat().st_size for path in entries.values()}
    if sum(sizes.values()) > MAX_BYTES:
        raise ConfigError(
            f"your modules and ray.files come to over {MAX_BYTES // 2**20} MiB, the most that is "
            f"sent to a cluster. The largest is {max(sizes, key=sizes.__getitem__)}. Move large "
            "files to storage that every node can read, or install the package on every node.",
            ("ray", "files"),
        )
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in sorted(entries.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = path.stat().st_mode << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unpack(packed: bytes) -> Path:
    """Extract what `pack` returned into a temporary folder, and return that folder.

    A user's workers on one node share the folder if their archives are the same.
    """
    root = Path(tempfile.gettempdir()) / f"algatross-shipped-{psutil.Process().username()}".replace(
        "\\", "-"
    )
    root.mkdir(mode=0o700, exist_ok=True)
    if os.name == "posix" and root.lstat().st_uid != os.getuid():
        raise RunError(f"{root} belongs to another user. Remove it, or set TMPDIR on that node.")
    folder = root / hashlib.sha256(packed).hexdigest()[:32]
    with FileLock(root / ".lock"), zipfile.ZipFile(io.BytesIO(packed)) as archive:
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        for entry in archive.infolist():
            path = folder / entry.filename
            if not path.exists() or path.stat().st_size != entry.file_size:
                archive.extract(entry, folder)
                path.chmod(entry.external_attr >> 16 & 0o777 | 0o600)
    return folder


def _find_sources(modules: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Yield each file to send for `modules`, after its name relative to the search path."""
    waiting, seen, sent = list(modules), {"algatross"}, set()
    locate = cache(_locate_user_module)
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        top, *inner = module.split(".")
        for root in locate(top):
            if root not in sent:
                sent.add(root)
                yield from ((p.relative_to(root.parent).as_posix(), p) for p in _list_files(root))
            for depth in range(len(inner) + 1):
                stem, name = root.joinpath(*inner[:depth]), ".".join([top, *inner[:depth]])
                waiting += _scan_imports(stem / "__init__.py", name)
                waiting += _scan_imports(stem.with_suffix(".py"), name.rpartition(".")[0])


def _locate_user_module(name: str) -> list[Path]:
    """Return the paths of a top-level module or package, unless it is installed or built in."""
    loaded = sys.modules.get(name)
    spec = getattr(loaded, "__spec__", None) or PathFinder.find_spec(name)
    if name in ("algatross", "__main__") or spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return [
        path
        for path in (Path(each).absolute() for each in places if each)
        if not any(path.is_relative_to(library) for library in libraries)
    ]


def _scan_imports(file: Path, package: str) -> Iterator[str]:
    """Yield the modules that a file imports. It is parsed, so imports in functions count too."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{each.name}" for each in node.names)


def _list_files(path: Path) -> Iterator[Path]:
    """Yield the files at `path`, except hidden ones, caches, runs and virtual environments."""
    if path.is_file():
        yield path
    elif not path.is_dir() or any((path / mark).exists() for mark in ("run.json", "pyvenv.cfg")):
        return
    else:
        for inner in sorted(path.iterdir()):
            loops = inner.is_symlink() and path.resolve().is_relative_to(inner.resolve())
            if not (inner.name.startswith(".") or inner.name == "__pycache__" or loops):
                yield from _list_files(inner)
