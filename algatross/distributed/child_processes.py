"""Runs functions in a child process, which answers its parent over its standard streams.

A request is a pickled `(function, arguments)`, and its answer a pickled `(error message, result)`.
A child is started afresh. It is not forked, which is unsafe in a Ray actor, and it is not made by
`multiprocessing`, which would run the user's script again. A child ends when its parent does.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from algatross.core.errors import AlgatrossError, Fault, RunError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

exit_callbacks: list[Callable[[], None]] = []
"""A child calls these once its parent has closed the pipes. Unlike those of `atexit`, they run
before the interpreter waits for other threads, so they can stop such threads."""


class ChildProcess:
    """Calls functions in a child process, one at a time.

    Use `call` for work that keeps no state in the child: it starts a child when there is none, or
    when the last one was lost. Use `start`, `send` and `receive` to do other work while the child
    is busy. Those never replace a lost child, so its state cannot vanish unnoticed.
    """

    error_type: type[RunError] = RunError
    """The parent raises this, with the child's message, when a function raised in the child."""
    _process: "subprocess.Popen[bytes]"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started = self._closed = self._unanswered = False
        # Also set while a message is in transit, since an interruption would leave half of it.
        self._broken = False

    @property
    def usable(self) -> bool:
        """Whether the child is running and can take a request."""
        return self._started and not self._broken and self._process.poll() is None

    def start(self, preload: str = __name__) -> None:
        """Start a child unless there is one. It imports the module `preload` at once."""
        with self._lock:
            if self._closed:
                raise Fault("The helper process was stopped.")
            if self._broken or not self._started:
                self._process = _launch(preload)
                self._started, self._broken, self._unanswered = True, False, False

    def call(self, function: Any, *arguments: Any) -> Any:
        """Run `function(*arguments)` in the child, wait for it, and return its result."""
        self.start()
        try:
            self.send(function, *arguments)
            return self.receive()
        finally:
            if self._broken:
                self._kill()

    def send(self, function: Any, *arguments: Any) -> None:
        """Ask the started child to run `function(*arguments)`, without waiting for the result."""
        assert self._process.stdin is not None
        if self._broken:
            raise self._lost()
        if self._unanswered:  # The last caller was interrupted before it took its answer.
            self._read()
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        self._broken = True
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
        except (OSError, ValueError):
            raise self._lost() from None
        self._broken, self._unanswered = False, True

    def receive(self) -> Any:
        """Wait for the function of the last `send`, and return its result."""
        problem, result = self._read()
        if problem:
            raise self.error_type(problem)
        return result

    def close(self) -> None:
        """Kill the child at once, even if another thread is in the middle of a call."""
        self._closed = True
        self._kill()

    def shutdown(self, timeout: float) -> None:
        """Give the started child `timeout` seconds to clean up and exit, and then `close`."""
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe is not None
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._broken else timeout)
        self.close()

    def lost_error(self, exit_status: int | None) -> Fault:
        """Build the error that reports a lost child. A subclass may word its own."""
        return Fault(f"A helper process was lost (exit status {exit_status}).")

    def _read(self) -> tuple[str | None, Any]:
        assert self._process.stdout is not None
        self._broken = True
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise self._lost() from None
        self._broken = self._unanswered = False
        return answer

    def _lost(self) -> Fault:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)  # Its pipes close a little before its exit status is known.
        return self.lost_error(self._process.returncode)

    def _kill(self) -> None:
        with self._lock:
            if self._started:
                self._broken = True
                with suppress(OSError), self._process:
                    self._process.kill()
                self._process.wait()


def _launch(preload: str) -> "subprocess.Popen[bytes]":
    boot = f"import sys; sys.path[:] = sys.argv[1:]; import {preload}; "
    return subprocess.Popen(
        [sys.executable, "-c", f"{boot}from {__name__} import serve; serve()", *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **_ONE_THREAD, "PYGAME_HIDE_SUPPORT_PROMPT": "1"},
    )


def serve() -> None:
    """Answer requests in the child until the pipes close. Only its parent can send any."""
    requests, answers = _take_standard_streams()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    answer: tuple[str | None, Any]
    with suppress(EOFError, OSError, pickle.UnpicklingError), answers:
        while True:
            function, arguments = pickle.load(requests)
            try:
                answer = None, function(*arguments)
            except Exception as error:
                answer = str(error) if isinstance(error, AlgatrossError) else repr(error), None
            answers.write(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
            answers.flush()
    for callback in exit_callbacks:
        callback()


def _take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return the pipes of requests and answers, and point the standard streams elsewhere."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a function prints must not get into the answers.
    return requests, answers


def _exit_with_parent(parent: int) -> None:
    """End this process once its parent is gone, since a hung function never sees a pipe close."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
