"""Sets up a whole process: its threads, its signals, and the user's modules."""

import ctypes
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
from functools import lru_cache
from importlib import metadata
from pathlib import Path

import cloudpickle
from threadpoolctl import threadpool_limits

from algatross.config import registry
from algatross.core.errors import RunError
from algatross.distributed import shipping
from algatross.distributed.watchdog import watch_worker

_THIS_PROCESS = secrets.token_hex(8)
_MMAP, _TRIM = -3, -1  # The numbers of two thresholds of glibc's allocator.
_is_worker, _threads = False, 1


def is_worker() -> bool:
    """Return whether this process works for a driver, and is not that driver itself."""
    return _is_worker


def limit_threads(count: int) -> None:
    """Limit the threads of torch and the BLAS libraries, as far as they have been loaded."""
    global _threads
    _threads = count
    threadpool_limits(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def limit_threads_again() -> None:
    """Apply this process's last limit to the libraries that have been loaded since."""
    limit_threads(_threads)


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of one update's tensors for the next, which avoids page faults.

    glibc keeps freed blocks up to the size of the largest that it has freed so far, if that is
    under 32 MiB. So this allocates one such block, and frees it. From 2.35 on it takes a higher
    limit too.
    """
    bytes(30 * 2**20)
    if platform.libc_ver()[0] == "glibc" and (libc := ctypes.CDLL(None)).mallopt(_MMAP, 2**28):
        libc.mallopt(_TRIM, 2**29)


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Limit the threads of torch and BLAS for this block, and then restore the caller's limits."""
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
    """Make SIGTERM act as Ctrl-C in this block, unless the program has a handler of its own."""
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
    """The driver's `sys.path`."""
    plugins: tuple[str, ...]
    threads: int
    registered: bytes = b""
    """The components that the driver's program registered or defined in `__main__`, pickled."""
    env_timeout: float | None = None
    shipped: bytes = b""
    """The zip archive of the user's modules and files, if workers may be on other machines."""
    directory: str = ""
    """The driver's working directory."""
    version: str = ""
    """The driver's version of Algatross, if workers on other machines must check theirs."""
    origin: str = _THIS_PROCESS
    """A token by which the process that made this context recognises itself."""

    def apply(self) -> None:
        """Load the user's modules and components into this process, and limit its threads."""
        if self.origin != _THIS_PROCESS:
            self._set_up_worker()
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        registry.load_plugins(self.plugins)
        for module, entries in (
            cloudpickle.loads(self.registered).items() if self.registered else ()
        ):
            importlib.import_module(module).merge_registered(entries)
        limit_threads(self.threads)
        keep_freed_memory()

    def _set_up_worker(self) -> None:
        """Do what only another process needs: check the version, watch for hangs, and unpack."""
        global _is_worker
        _is_worker = True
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


@lru_cache(maxsize=1)
def apply_once(context: WorkerContext) -> None:
    """Apply a context, unless this process's last task has."""
    context.apply()
