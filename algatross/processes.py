"""Settings of a whole process: its threads, its libraries, and the user's modules."""

import importlib
import os
import platform
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from algatross import shipping
from algatross.config import registry
from algatross.errors import RunError
from algatross.watchdog import watch_worker

_THIS_PROCESS = secrets.token_hex(8)


def limit_threads(count: int) -> None:
    """For torch and the BLAS libraries, as far as they are loaded by now."""
    threadpool_limits(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def keep_freed_memory() -> None:
    """Have glibc reuse the tensors of one update for the next, rather than fault in new pages.

    It keeps blocks up to the size of the largest that it has freed, if that is under 32 MiB.
    """
    bytes(30 * 2**20)


@contextmanager
def threads_limited(count: int) -> Iterator[None]:
    """`limit_threads` in the caller's own process, which gets its settings back."""
    import torch

    before = torch.get_num_threads()
    try:
        with threadpool_limits(count):
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def patched(
    guards: Iterable[tuple[Any, str, Any]], complaint: Callable[[str], str]
) -> Iterator[None]:
    """Replace private names of a library for a while. Each guard is an owner, a name and a value.

    A name that is gone would guard nothing, so it raises RunError with its `complaint`.
    """
    from unittest import mock

    with ExitStack() as stack:
        for owner, name, value in guards:
            if not hasattr(owner, name):
                raise RunError(complaint(name))
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


@contextmanager
def hidden(package: str) -> Iterator[None]:
    """Unless it is loaded already, `package` seems not to be installed to whoever imports it."""

    class Absent:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == package:
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)

    finder: Any = Absent()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def memory_limit() -> int:
    """The bytes that this machine has, or that its container or batch job may use."""
    import psutil

    limits, root = [psutil.virtual_memory().total], Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                v1 = root / "memory" / group / "memory.limit_in_bytes"
                for file in (root / group / "memory.max", v1):
                    with suppress(OSError, ValueError):
                        limits.append(int(file.read_text()))
    return min(limits)


@dataclass(frozen=True)
class Surroundings:
    """What a worker process needs in order to see the same components as the driver."""

    search_path: tuple[str, ...]
    plugins: tuple[str, ...]
    threads: int
    registered: bytes = b""
    """What the driver's own program has registered or defined, packed by that same program."""
    env_timeout: float | None = None
    shipped: bytes = b""
    """The user's modules and files, if workers may be on other machines."""
    directory: str = ""
    version: str = ""
    origin: str = _THIS_PROCESS

    def adopt(self) -> None:
        if self.origin != _THIS_PROCESS:
            self._settle()
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        registry.load_plugins(self.plugins)
        for module, entries in (
            cloudpickle.loads(self.registered).items() if self.registered else ()
        ):
            importlib.import_module(module).adopt_registered(entries)
        limit_threads(self.threads)
        keep_freed_memory()

    def _settle(self) -> None:
        if self.version and self.version != (own := metadata.version("algatross")):
            raise RunError(
                f"The node {platform.node()} has Algatross {own}, and the driver has "
                f"{self.version}. Install one version on every node."
            )
        if self.env_timeout:
            watch_worker(self.env_timeout)
        if self.shipped:
            folder = shipping.unpack(self.shipped)
            if (modules := str(folder / shipping.MODULES)) not in sys.path:
                sys.path.insert(0, modules)
                importlib.invalidate_caches()
            listed = any((folder / shipping.FILES).iterdir())
            shared = not listed and Path(self.directory).is_dir()
            os.chdir(self.directory if shared else folder / shipping.FILES)
