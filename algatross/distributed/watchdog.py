"""Times out an environment that hangs.

A thread looks at the watched thread's stack now and then, so a call pays nothing to be timed.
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

from algatross.core.errors import EnvTimeout

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
_GRACE = 10.0  # seconds
_watchers: dict[int, "_Watcher"] = {}


class _Alarm(BaseException):
    """Not an Exception, which the environment might catch and carry on from."""


def time_limited(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Mark a call into an environment. Of nested ones, the innermost is timed."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **named: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **named)
        except _Alarm:
            raise EnvTimeout(_watchers[threading.get_ident()].complaint) from None

    return call


_TIMED = time_limited(print).__code__


def _timed_call(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_code is not _TIMED:
        frame = frame.f_back
    return frame


class _Watcher(threading.Thread):
    def __init__(self, seconds: float, fatal: bool) -> None:
        super().__init__(name="algatross-watchdog", daemon=True)
        self.seconds, self.complaint, self.done = seconds, "", threading.Event()
        self._fatal, self._watched = fatal, threading.get_ident()
        self._call: FrameType | None = None
        self.signals = threading.current_thread() is threading.main_thread() and os.name == "posix"

    def run(self) -> None:
        waited = 0.0  # Counted in ticks, so that a suspended job is not taken for a hung one.
        while not self.done.wait(tick := min(1.0, self.seconds / 4)):
            self.wind_up()
            top = sys._current_frames().get(self._watched)
            call = _timed_call(top)
            self._call, waited = call, waited + tick if call and call is self._call else 0
            if top and waited >= self.seconds:
                self._alarm(f"{top.f_code.co_filename}:{top.f_lineno}", waited)
            del top, call

    def wind_up(self) -> None:
        """For native code that keeps the interpreter, and so stops this thread."""
        if self._fatal:
            faulthandler.dump_traceback_later(self.seconds + _GRACE, exit=True, file=2)

    def ring(self, _signal: int, frame: FrameType | None) -> None:
        if self._call and _timed_call(frame) is self._call:  # It may just have returned.
            raise _Alarm

    def _alarm(self, place: str, waited: float) -> None:
        self.complaint = (
            f"The environment hung for {self.seconds:g} s, at {place}. If it is only slow, raise "
            "faults.env_timeout."
        )
        if self._fatal and waited >= self.seconds + _GRACE:
            print(self.complaint, file=sys.stderr, flush=True)
            os._exit(1)
        if self.signals:  # Only a signal ends a sleep or a read.
            signal.pthread_kill(self._watched, signal.SIGALRM)
        else:
            thread = ctypes.c_ulong(self._watched)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Alarm))


def _begin(seconds: float, fatal: bool) -> tuple[_Watcher, Any]:
    watcher = _watchers[threading.get_ident()] = _Watcher(seconds, fatal)
    before = signal.signal(signal.SIGALRM, watcher.ring) if watcher.signals else None
    watcher.wind_up()
    watcher.start()
    return watcher, before


@contextmanager
def watch_environment(seconds: float) -> Iterator[None]:
    """A timed call of this thread raises EnvTimeout after `seconds`."""
    if threading.get_ident() in _watchers:
        yield
        return
    watcher, before = _begin(seconds, fatal=False)
    try:
        yield
    finally:
        watcher.done.set()
        watcher.join()
        del _watchers[threading.get_ident()]
        if watcher.signals:
            signal.signal(signal.SIGALRM, signal.SIG_DFL if before is None else before)


def watch_worker(seconds: float) -> None:
    """For the rest of a worker's life. If a call cannot be interrupted, the process ends."""
    if watcher := _watchers.get(threading.get_ident()):
        watcher.seconds = seconds
    else:
        _begin(seconds, fatal=True)
