"""Times out an environment that hangs.

A watcher thread samples the watched thread's stack about once a second. If it finds the same
`time_limited` call there for too long, it interrupts that call. So timing adds almost no cost to a
call.
"""

import ctypes
import faulthandler
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from algatross.core.errors import EnvError, EnvTimeout, describe_exit

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
# The seconds beyond the time limit after which a worker that cannot be interrupted is ended.
_GRACE = 10.0
_watchers: dict[int, "_Watcher"] = {}


class _Alarm(BaseException):
    """Interrupts a hung call. It is not an `Exception`, which the environment might catch."""


def time_limited(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate a function that calls an environment. Of nested calls, the innermost is timed.

    If the environment tries to end the program, that becomes an EnvError.
    """

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **named: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **named)
        except _Alarm:
            raise EnvTimeout(_watchers[threading.get_ident()].message) from None
        except SystemExit as error:
            if (cause := describe_exit(error)) is None:
                raise
            raise EnvError(f"The environment {cause}") from error

    return call


_TIMED = time_limited(print).__code__


def _find_timed_call(frame: FrameType | None) -> FrameType | None:
    """Return the innermost `time_limited` call on the stack that ends in `frame`, if any."""
    while frame is not None and frame.f_code is not _TIMED:
        frame = frame.f_back
    return frame


class _Watcher(threading.Thread):
    """Watches the thread that made it. If `fatal`, it ends a process that it cannot interrupt."""

    def __init__(self, seconds: float, fatal: bool) -> None:
        super().__init__(name="algatross-watchdog", daemon=True)
        self.seconds, self.message, self.done = seconds, "", threading.Event()
        self._fatal, self._watched = fatal, threading.get_ident()
        self._call: FrameType | None = None
        self.signals = threading.current_thread() is threading.main_thread() and os.name == "posix"

    def run(self) -> None:
        waited = 0.0  # This counts ticks, so that a suspended job is not taken for a hung one.
        while not self.done.wait(tick := min(1.0, self.seconds / 4)):
            self.reset_exit_timer()
            top = sys._current_frames().get(self._watched)
            call = _find_timed_call(top)
            self._call, waited = call, waited + tick if call and call is self._call else 0
            if top and waited >= self.seconds:
                self._interrupt(f"{top.f_code.co_filename}:{top.f_lineno}", waited)
            del top, call

    def reset_exit_timer(self) -> None:
        """Have the process end if this thread stalls, as it does when native code holds the GIL."""
        if self._fatal:
            faulthandler.dump_traceback_later(self.seconds + _GRACE, exit=True, file=2)

    def on_signal(self, _signal: int, frame: FrameType | None) -> None:
        """Handle SIGALRM in the watched thread."""
        if self._call and _find_timed_call(frame) is self._call:  # It may just have returned.
            raise _Alarm

    def _interrupt(self, place: str, waited: float) -> None:
        self.message = (
            f"The environment hung for {self.seconds:g} s, at {place}. If it is only slow, raise "
            "faults.env_timeout."
        )
        if self._fatal and waited >= self.seconds + _GRACE:
            print(self.message, file=sys.stderr, flush=True)
            os._exit(1)
        if self.signals:  # Only a signal can interrupt a sleep or a read.
            signal.pthread_kill(self._watched, signal.SIGALRM)
        else:
            thread = ctypes.c_ulong(self._watched)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Alarm))


def _start_watcher(seconds: float, fatal: bool) -> tuple[_Watcher, Any]:
    watcher = _watchers[threading.get_ident()] = _Watcher(seconds, fatal)
    before = signal.signal(signal.SIGALRM, watcher.on_signal) if watcher.signals else None
    watcher.reset_exit_timer()
    watcher.start()
    return watcher, before


@contextmanager
def watch_environment(seconds: float) -> Iterator[None]:
    """In this block, a `time_limited` call by this thread raises EnvTimeout after `seconds`."""
    if threading.get_ident() in _watchers:
        yield
        return
    watcher, before = _start_watcher(seconds, fatal=False)
    try:
        yield
    finally:
        watcher.done.set()
        watcher.join()
        del _watchers[threading.get_ident()]
        if watcher.signals:
            signal.signal(signal.SIGALRM, signal.SIG_DFL if before is None else before)


def watch_worker(seconds: float) -> None:
    """Watch this thread for the rest of a worker's life, and end the process if it stays hung."""
    if watcher := _watchers.get(threading.get_ident()):
        watcher.seconds = seconds
    else:
        _start_watcher(seconds, fatal=True)
