"""Child processes that answer their parent over their standard streams.

They are started afresh and not forked, which is unsafe in a Ray actor, and not through
`multiprocessing`, which would run the user's script again. A child ends with its parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from algatross.core.errors import AlgatrossError, Fault, RunError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def launch(module: str) -> "subprocess.Popen[bytes]":
    """A process that runs `module.serve()`."""
    boot = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-c", boot, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **_ONE_THREAD, "PYGAME_HIDE_SUPPORT_PROMPT": "1"},
    )


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def pipes_to_parent() -> tuple[IO[bytes], IO[bytes]]:
    """In a child: its requests, which come from its parent alone, and its answers."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What an environment prints must not get into the answers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    return requests, answers


def _end_with(parent: int) -> None:
    """Covers an environment that hangs, and so never sees its pipe close."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


class ChildProcess:
    """Calls functions in a child, one at a time. It starts at the first call, or after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._closed = threading.Lock(), False

    def call(self, function: Any, *arguments: Any) -> Any:
        with self._lock:
            if self._closed:
                raise Fault("The helper process was stopped.")
            process = self._process = self._process or launch(__name__)
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            send(process.stdin, (function, arguments))
            problem, result = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._stop()
            raise Fault(f"A helper process was lost (exit status {process.returncode}).") from None
        if problem:
            raise RunError(problem)
        return result

    def close(self) -> None:
        """At once, even in mid-call."""
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        with self._lock:
            if self._process:
                with suppress(OSError), self._process:
                    self._process.kill()
                self._process.wait()
            self._process = None


def serve() -> None:
    """A `ChildProcess`'s own side."""
    requests, answers = pipes_to_parent()
    answer: tuple[str | None, Any]
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(requests)
            try:
                answer = None, function(*arguments)
            except Exception as error:
                answer = str(error) if isinstance(error, AlgatrossError) else repr(error), None
            send(answers, answer)
