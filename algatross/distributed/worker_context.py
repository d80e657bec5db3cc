"""Settings of a whole process: its threads, its signals, and the user's modules."""

import importlib
import os
import platform
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import cloudpickle
from threadpoolctl import threadpool_limits

from algatross.config import registry
from algatross.core.errors import RunError
from algatross.distributed import shipping
from algatross.distributed.watchdog import watch_worker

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
def use_threads(count: int) -> Iterator[None]:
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
def interrupt_on_sigterm() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does, unless the program has a handler of its own."""
    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@dataclass(frozen=True)
class WorkerContext:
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

    def apply(self) -> None:
        if self.origin != _THIS_PROCESS:
            self._settle()
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        registry.load_plugins(self.plugins)
        for module, entries in (
            cloudpickle.loads(self.registered).items() if self.registered else ()
        ):
            importlib.import_module(module).merge_registered(entries)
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
