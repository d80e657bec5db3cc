"""Runs functions in a child process, which answers its parent over its standard streams.

A child is started afresh. It is not forked, which is unsafe in a Ray actor, and it is not made by
`multiprocessing`, which would run the user's script again. A child ends when its parent does.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from algatross.core.errors import Fault
from algatross.distributed.channel import Channel, ChannelClosed, serve

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

exit_callbacks: list[Callable[[], None]] = []
"""A child calls these once its parent has closed the pipes. Unlike those of `atexit`, they run
before the interpreter waits for other threads, so they can stop such threads."""


class ChildProcess:
    """Calls functions in a child process, which it starts if there is none or it is lost."""

    _channel: Channel

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Any, *arguments: Any) -> Any:
        """Run `function(*arguments)` in the child, wait for it, and return its result."""
        with self._lock:
            if self._closed:
                raise Fault("The child process was stopped.")
            if self._process is None or self._channel.broken:
                self._process, self._channel = start_child()
        try:
            self._channel.send((function, arguments))
            value, error, _ = self._channel.receive()
        except ChannelClosed:
            status = stop_child(self._process, self._channel, 1)
            raise Fault(f"A child process was lost (exit status {status}).") from None
        if error:
            raise error
        return value

    def close(self) -> None:
        """Kill the child at once, even if another thread is in the middle of a call."""
        with self._lock:
            self._closed = True
            if self._process:
                self._process.kill()
                stop_child(self._process, self._channel, 0)


def start_child() -> tuple["subprocess.Popen[bytes]", Channel]:
    """Start a child that answers requests, and return it with the channel to it."""
    boot = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import run_child; run_child()"
    (requests, writing), (reading, answers) = os.pipe(), os.pipe()
    with os.fdopen(requests, "rb") as stdin, os.fdopen(answers, "wb") as stdout:
        channel = Channel(reading, writing)
        environment = os.environ | _ONE_THREAD | {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
        line = [sys.executable, "-c", boot, *map(str, sys.path)]
        return subprocess.Popen(line, stdin=stdin, stdout=stdout, env=environment), channel


def stop_child(process: "subprocess.Popen[bytes]", channel: Channel, seconds: float) -> int:
    """Give a child so long to clean up and exit, and then kill it. Return its exit status."""
    channel.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    process.kill()
    return process.wait()


def run_child() -> None:
    """Answer requests in the child until the pipes close. Only its parent can send any."""
    channel = Channel(os.dup(0), os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a function prints must not get into the answers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    serve(channel)
    for callback in exit_callbacks:
        callback()


def _exit_with_parent(parent: int) -> None:
    """End this process once its parent is gone, since a hung function never sees a pipe close."""
    while os.getppid() == parent and psutil.pid_exists(parent):  # On Windows the id never changes.
        time.sleep(0.5)
    os._exit(1)
