"""Starts a private Ray that stays on loopback, or joins the user's own."""

import inspect
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from algatross.config.schema import Config
from algatross.core.errors import ConfigError, InputError
from algatross.distributed.executor import Executor, LocalExecutor
from algatross.distributed.loopback import check_sockets, on_loopback
from algatross.distributed.machine import usable_cores
from algatross.distributed.ray_executor import RayExecutor
from algatross.distributed.worker_context import use_threads

# Snapshots and genomes pass through the store; what does not fit is spilled to disk.
_OBJECT_STORE_BYTES = 512 * 2**20
# Ray puts sockets some 70 bytes deep in its folder, and a socket's path has at most 107. On
# Windows its sockets have no path.
_LONGEST_TEMP_ROOT = 20
_CONNECT_SECONDS = 10


@contextmanager
def open_executor_for(config: Config) -> Iterator[Executor]:
    """Open the executor that a config asks for, as `open_executor` does."""
    with open_executor(config.ray.address, config.device, config.threads) as executor:
        yield executor


@contextmanager
def open_executor(address: str, device: str = "cpu", threads: int = 1) -> Iterator[Executor]:
    """Yield an executor, and afterwards stop or leave any Ray that this has started or joined.

    Args:
        address: `inline` for no Ray, `local` for a private Ray, or a cluster's address. If this
            program is already connected to a Ray, that one is used and stays up.
        device: The config's `device`. A private Ray gets this machine's GPUs unless it is `cpu`.
        threads: Under `inline`, the threads that torch and BLAS may use meanwhile.

    Raises:
        ConfigError: The cluster cannot be joined.
    """
    if address == "inline":
        with use_threads(threads):
            yield LocalExecutor()
    elif "ray" in sys.modules and sys.modules["ray"].is_initialized():
        _check_connected_address(address)
        yield RayExecutor()
    elif address == "local":
        with embedded_ray(gpus=0 if device == "cpu" else LocalExecutor().gpus()):
            yield RayExecutor(is_private=True)
    else:
        with _join_cluster(address):
            yield RayExecutor()


@contextmanager
def open_executor_from_flag(address: str) -> Iterator[Executor]:
    """Open the executor for a command's `--address`, which its errors then name."""
    with ExitStack() as stack:
        try:
            executor = stack.enter_context(open_executor(address))
        except ConfigError as error:
            raise InputError(f"--address: {error}") from error
        yield executor


def _check_connected_address(address: str) -> None:
    """Refuse the address of another Ray, since a process can be connected to only one."""
    import ray

    connected = ray.get_runtime_context().gcs_address
    if address not in ("local", "auto", connected):
        raise ConfigError(
            f"this program is already connected to the Ray at {connected}. To train there, give "
            f"that address or local. To join '{address}', call ray.shutdown() first.",
            ("ray", "address"),
        )


@contextmanager
def embedded_ray(gpus: int = 0, cpus: int | None = None) -> Iterator[None]:
    """Run a private Ray on loopback for this block, and then remove its processes and files.

    By default it has every core that this process may use.
    """
    with on_loopback(), ExitStack() as stack:
        import ray

        root = tempfile.gettempdir()
        fits = len(root) <= _LONGEST_TEMP_ROOT or os.name != "posix"
        folder = tempfile.mkdtemp(prefix="ray", dir=root if fits else "/tmp")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        waits = "wait_for_processes" in inspect.signature(ray.shutdown).parameters
        stack.callback(ray.shutdown, **({"wait_for_processes": True} if waits else {}))
        if hasattr(ray.exceptions, "AuthenticationError"):
            _create_token()
        _init_ray(
            address="local",
            num_cpus=cpus or usable_cores(),
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=folder,
        )
        check_sockets()
        yield


def _create_token() -> None:
    """Write the token that Ray would otherwise write, with a raw line of its log, on first use."""
    if not any(name.startswith("RAY_AUTH_") for name in os.environ):
        with suppress(OSError):
            (path := Path.home() / ".ray" / "auth_token").parent.mkdir(0o700, exist_ok=True)
            with open(path, "x", opener=partial(os.open, mode=0o600)) as file:
                file.write(secrets.token_hex(32))


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    """Connect to the user's cluster for this block, or raise ConfigError."""
    import ray

    try:
        _check_reachable(address)
        _init_ray(address=address)
    except getattr(ray.exceptions, "AuthenticationError", ()) as error:  # Older ones have no token.
        raise ConfigError(
            f"the cluster at '{address}' wants its token. Put the head's ~/.ray/auth_token at "
            "that path here, or in RAY_AUTH_TOKEN.",
            ("ray", "address"),
        ) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(
            f"cannot join a Ray cluster at '{address}' ({error}). Check the address, or use "
            "local or inline.",
            ("ray", "address"),
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at `address`, where `ray.init` would retry for minutes."""
    if address == "auto":
        return
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.scheme:
        raise ValueError("give the head's host:port, usually with port 6379, or submit a Ray job")
    if not (parts.hostname and parts.port):
        raise ValueError("an address is auto or host:port")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


def _init_ray(**options: Any) -> None:
    """Call `ray.init`, and then restore the SIGTERM handler, which Ray replaces."""
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    # Ray's workers import from the working directory, and a run folder is not trusted.
    in_run = any((each / "run.json").exists() for each in (Path.cwd(), *Path.cwd().parents))
    with chdir(Path.cwd().anchor) if in_run else nullcontext():
        ray.init(logging_level=logging.WARNING, **options)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
