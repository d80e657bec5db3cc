"""Helpers are other processes that do part of a unit's work, for the process that plays the unit.

They step blocks of worlds, score blocks of teams and train blocks of learners. A block's result is
the same wherever it is computed, so helpers may come and go at any time.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from algatross.core.errors import Fault
from algatross.distributed.channel import Answer, Channel, ChannelClosed
from algatross.distributed.demand import Demand, Workload

REFRESH_SECONDS = 0.02
# A helper that is so late with a block is replaced.
_STUCK_SECONDS = 60
_current: ContextVar["HelperPool | None"] = ContextVar("helpers", default=None)


class HelperLost(Fault):
    """A helper has ended, or has been given up because it did not answer."""


@dataclass(frozen=True)
class Preparation:
    """A call that a helper makes once before it can do a kind of work, such as an import."""

    key: Hashable
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    def run(self) -> None:
        """Make the call in the helper, and limit the threads of the libraries that it loads."""
        from algatross.distributed.worker_context import limit_threads_again

        self.function(*self.arguments)
        limit_threads_again()


class Call:
    """A function that a helper is running."""

    def __init__(self, helper: "Helper") -> None:
        self.helper, self.started = helper, time.perf_counter()
        self.answer: Answer | None = None
        self.patience: float | None = None
        """The seconds from its start after which it is late, if that can be told."""
        self.transfer_seconds = 0.0
        """The time that this process has spent on sending the call and reading its answer."""

    def wait(self, seconds: float | None = None) -> Answer | None:
        """Return the answer if it comes in so many seconds. A lost helper's has `HelperLost`."""
        if self.answer is None and self.helper.channel.poll(seconds):
            began = time.perf_counter()
            try:
                self.answer = Answer(*self.helper.channel.receive())
            except ChannelClosed:
                self.helper.close()
            self.transfer_seconds += time.perf_counter() - began
        return self.answer

    def wait_until_late(self, grace: float = 0) -> Answer | None:
        """Return the answer, unless it is late by more than `grace` seconds."""
        if self.patience is None:
            return self.wait()
        return self.wait(self.started + self.patience + grace - time.perf_counter())


class Helper:
    """Another process, which runs one call at a time.

    Args:
        channel: The channel to it.
        stop: Ends or frees the process, given whether it is in the middle of a call. It returns
            words that tell which process it was, or how it ended.
    """

    def __init__(self, channel: Channel, stop: Callable[[bool], str]) -> None:
        self.channel, self._stop = channel, stop
        self.call: Call | None = None
        """The latest call."""
        self.preparations: dict[Hashable, Call] = {}
        self.steps_worlds = self.has_torch = False
        self.avoided_until = 0.0
        """It gets no block before this time, because it was late with one."""
        self._function: Callable[..., Any] | None = None
        self.lost: HelperLost | None = None

    @property
    def is_idle(self) -> bool:
        """Whether it can start on a call at once."""
        return (self.call is None or self.call.wait(0) is not None) and not self.lost

    def is_working(self, key: Hashable) -> bool:
        """Return whether it is avoided, or busy with anything but the preparation `key`."""
        is_busy = not self.is_idle and self.call is not self.preparations.get(key)
        return is_busy or time.perf_counter() < self.avoided_until

    def submit(self, function: Callable[..., Any], *arguments: Any, is_plain: bool = False) -> Call:
        """Start `function(*arguments)`, once the last call has been answered.

        `is_plain` says that neither the arguments nor the result hold a tensor.
        """
        if self.call and not self.call.answer:
            self.call.wait()
        call, is_repeat = Call(self), is_plain and function is self._function
        try:
            self.channel.send((None if is_repeat else function, arguments), is_repeat)
            self._function = function
            self.call, call.transfer_seconds = call, time.perf_counter() - call.started
        except ChannelClosed:
            self.close()
            call.answer = Answer(None, self.lost)
        return call

    def prepare(self, preparation: Preparation, seconds: float | None = 0) -> Answer | None:
        """Start a preparation if it is idle, and return the answer if that comes in time."""
        if preparation.key not in self.preparations:
            if seconds == 0 and not self.is_idle:
                return None
            call = self.submit(preparation.run)
            self.preparations[preparation.key] = call
        return self.preparations[preparation.key].wait(seconds)

    def close(self) -> None:
        """Let the process go. A call that has not been answered fails."""
        if self.lost:
            return
        call = self.call if self.call and self.call.answer is None else None
        is_working = call is not None and not self.channel.poll(0)
        self.channel.close()
        self.lost = HelperLost(f"A helper process was lost ({self._stop(is_working)}).")
        if call:
            call.answer = Answer(None, self.lost)


class Supply(ABC):
    """Where a pool's helpers come from."""

    @abstractmethod
    def take(self, missing: int) -> list[Helper]:
        """Return the helpers that have become ready, and ask for the rest of the `missing`."""

    def is_coming(self, seconds: float) -> bool:
        """Return whether one that was asked for in the last `seconds` has yet to come."""
        return False


class HelperPool:
    """The helpers of one process."""

    def __init__(self, supply: Supply) -> None:
        self.supply, self._workload = supply, Workload()
        self.helpers: list[Helper] = []
        self.takes_blocks = True
        """Whether helpers may compute for this process, as well as step its worlds."""
        self._noted, self._refreshed, self._warned = 0.0, 0.0, False

    def want(self, demand: Demand, seconds: float) -> None:
        """Note work that would take so many seconds in one process, and `refresh` if it is due."""
        now, shared = time.perf_counter(), min(demand.processes, len(self.helpers) + 1)
        self._workload.add(demand, seconds)
        # The time that this work does not explain is taken to be serial.
        self._workload.add(Demand(), now - (self._noted or now) - seconds / shared)
        self._noted = now
        if now >= self._refreshed + REFRESH_SECONDS:
            self.refresh(self._workload.choose().processes - 1)

    def refresh(self, count: int) -> None:
        """Take in the helpers that have come, drop the lost ones, and ask for `count` in all."""
        for helper in self.helpers:
            call, limit = helper.call, time.perf_counter() - _STUCK_SECONDS
            if call and call.patience and call.started + call.patience < limit and not call.wait(0):
                helper.close()
        self.helpers = [helper for helper in self.helpers if not helper.lost]
        self.helpers += self.supply.take(count - len(self.helpers))
        self._refreshed = time.perf_counter()

    def wait_for_newcomers(self, preparation: Preparation, seconds: float) -> None:
        """Give the helpers that have only just been asked for so long to come and to prepare."""
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self.refresh(self._workload.choose().processes - 1)
            unready = [x.call for x in self.helpers if not x.prepare(preparation)]
            is_new = any(call and call.started > deadline - 2 * seconds for call in unready)
            if not (is_new or self.supply.is_coming(2 * seconds)):
                return
            time.sleep(0.002)

    def end_job(self) -> Demand:
        """Return the demand that is worth meeting, which the next job may change."""
        demand, self._noted, self._refreshed = self._workload.choose(), 0.0, 0.0
        self._workload.fade()
        return demand

    def is_prepared(self, helper: Helper, preparation: Preparation) -> bool:
        """Return whether a helper has made a preparation. If not, have it start on that."""
        answer = helper.prepare(preparation)
        if answer and answer.error and not (self._warned or helper.lost):
            self._warned = True
            warn(f"A helper process cannot be used, so the run is slower. {answer.error}")
        return bool(answer and not answer.error and not helper.lost)

    def close(self) -> None:
        """Let every helper go."""
        for helper in self.helpers:  # All of them then clean up at the same time.
            if helper.is_idle:
                helper.channel.close()
        while self.helpers:
            self.helpers.pop().close()


def get_pool() -> HelperPool | None:
    """Return the helpers of the unit that this thread is playing, if it may have any."""
    return _current.get()


@contextmanager
def use_pool(pool: HelperPool | None) -> Iterator[None]:
    """Offer this thread's work to a pool, or to none, for the length of a `with` block."""
    token = _current.set(pool)
    try:
        yield
    finally:
        _current.reset(token)


def warn(message: str) -> None:
    """Tell the user of a fault that a unit has got over. Ray passes this on to the driver."""
    logging.getLogger(__name__).warning("Warning: %s", message)
