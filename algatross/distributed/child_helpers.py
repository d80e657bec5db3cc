"""Helpers that are child processes: as many as were asked for or reserved, or one an idle core."""

import time
from collections.abc import Callable

from filelock import BaseFileLock

from algatross.distributed import cores
from algatross.distributed.child_processes import start_child, stop_child
from algatross.distributed.helpers import Helper, Supply

# The machine's load is watched for this long before each look for idle cores.
IDLE_INTERVAL_SECONDS = 3.0
_SHUTDOWN_SECONDS = 3


class Children(Supply):
    """Starts up to `limit` children at a time. Each first calls `set_up`, if that is given."""

    def __init__(self, limit: int, set_up: Callable[[], None] | None = None) -> None:
        self._limit, self._set_up = limit, set_up
        self.running = 0

    def take(self, missing: int) -> list[Helper]:
        return [self._start() for _ in range(min(missing, self._limit - self.running))]

    def _start(self, core: BaseFileLock | None = None) -> Helper:
        process, channel = start_child()
        self.running += 1

        def stop(is_working: bool) -> str:
            self.running -= 1
            status = stop_child(process, channel, 0 if is_working else _SHUTDOWN_SECONDS)
            if core:
                core.release()
            return "it did not answer" if is_working else f"exit status {status}"

        helper = Helper(channel, stop)
        if self._set_up:
            helper.submit(self._set_up)
        return helper


class IdleChildren(Children):
    """Starts a child for each core that nothing else uses, which is how a run with no Ray grows."""

    def __init__(self) -> None:
        super().__init__(0)
        self._watch()

    def take(self, missing: int) -> list[Helper]:
        if self.running or time.monotonic() < self._due:
            return []
        idle = self._idle.count()
        self._watch()
        return [self._start(core) for core in cores.claim(max(missing, 0), idle)]

    def _watch(self) -> None:
        self._idle = cores.IdleCores()
        self._due = time.monotonic() + IDLE_INTERVAL_SECONDS
