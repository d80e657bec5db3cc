"""Decides whether to try again after a fault, and how long to wait first."""

import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from algatross.core.errors import EnvError, EnvRaised, Fault
from algatross.distributed.helpers import warn

Result = TypeVar("Result")
_PAUSE, _LONGEST_PAUSE = 2, 60  # seconds


class Retries:
    """Counts the faults of one piece of work, which may be tried again up to `limit` times."""

    def __init__(self, limit: int) -> None:
        self.limit, self.failures = limit, 0
        self._places: set[Hashable] = set()

    def allow(self, fault: Fault) -> bool:
        """Count a fault, and return whether to try again.

        Raises:
            EnvError: The environment has raised at the same place twice, or too often.
        """
        self.failures += 1
        if isinstance(fault, EnvRaised):
            if fault.place in self._places or self.failures > self.limit:
                raise EnvError(str(fault)) from fault.__cause__
            self._places.add(fault.place)
        return self.failures <= self.limit

    def pause(self) -> None:
        """Wait for 0, 2, 6, … seconds, so that what has failed has time to come back."""
        time.sleep(min(_PAUSE * (2 ** (self.failures - 1) - 1), _LONGEST_PAUSE))


def retry_raised(
    work: Callable[[], Result], limit: int, what: str, fault: EnvRaised | None = None
) -> Result:
    """Call `work`, and again if the environment raises. `fault` is what it has raised already."""
    retries = Retries(limit)
    while True:
        if fault:
            retries.allow(fault)
            warn(f"{fault} Playing {what} again ({retries.failures}/{limit}).")
            retries.pause()
        try:
            return work()
        except EnvRaised as error:
            fault = error
