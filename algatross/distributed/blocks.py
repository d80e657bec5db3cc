"""Gives blocks of work to idle helpers, when the measured times say that it pays.

A block is a function of its arguments alone. So if its helper is lost, fails or is late, this
process computes it instead, and any error is then raised here.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from algatross.distributed.demand import Demand
from algatross.distributed.helpers import Call, Helper, Preparation, get_pool, use_pool

# A helper must get this much work to make up for its messages.
MIN_SECONDS = 0.002
# Helpers are asked for once a kind of work has taken this long, so that a short job starts none.
WARM_UP_SECONDS = 0.5
# A block is late after twice its usual time, and this.
GRACE_SECONDS = 0.02
_MEMORY = 5


class Work:
    """One kind of work, with what this process has measured of it.

    Args:
        limit: Says what bounds the number of blocks, for the user.
        preparation: What a helper must do before its first block.
    """

    def __init__(self, limit: str, preparation: Preparation) -> None:
        self._limit, self._preparation = limit, preparation
        self._rates: deque[float] = deque(maxlen=_MEMORY)
        """The latest seconds of computing for a unit of size."""
        self._transfer_rate = 0.0
        """The seconds that this process spends on sending a unit of size, at best."""
        self._seconds = 0.0

    def find_helpers(self, size: float, blocks: int, noted: float | None = None) -> list[Helper]:
        """Return the idle helpers that are worth using, for work that has so many equal blocks.

        `noted` is how much of its `size` is new, if some was counted by an earlier call.
        """
        pool = get_pool()
        if not (pool and pool.takes_blocks) or blocks < 2 or self._seconds <= WARM_UP_SECONDS:
            return []
        rate, key = min(self._rates), self._preparation.key
        useful = min(blocks, int(rate * size / MIN_SECONDS))
        if self._transfer_rate * useful > rate:  # This process has to send every block.
            useful = int(rate / self._transfer_rate)
            self._transfer_rate *= 0.98  # So that one bad measurement does not hold for ever.
        if useful < 2:
            return []
        demand = Demand(useful + sum(x.is_working(key) for x in pool.helpers))
        demand = replace(demand, limit=self._limit) if useful == blocks else demand
        pool.want(demand, rate * size if noted is None else rate * noted)
        # Those with least to import come first, and then those that no rollout would wait for.
        free = [helper for helper in pool.helpers if not helper.is_working(key)]
        free.sort(key=lambda x: (key not in x.preparations, not x.has_torch, x.steps_worlds))
        return [x for x in free[: useful - 1] if pool.is_prepared(x, self._preparation)]

    def start(
        self, helper: Helper | None, size: float, function: Callable[..., Any], *arguments: Any
    ) -> "Block":
        """Start a block on a helper. With none, it is computed when its result is asked for."""
        call = helper.submit(function, *arguments) if helper else None
        if call:
            call.patience = 2 * max(self._rates) * size + GRACE_SECONDS
        return Block(self, call, size, lambda: function(*arguments))

    def map(
        self, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], size: float
    ) -> Iterator[Any]:
        """Yield `function(*job)` for each job of about this `size`, in order.

        Each idle helper takes the next job, and this process takes one whenever it would wait.
        """
        waiting, started, new = deque(jobs), deque[Block](), size * len(jobs)
        while waiting or started:
            pool, turn = get_pool(), len(started)
            # Results that wait for an earlier one take memory, so there is a limit to them.
            if waiting and turn <= 2 * len(pool.helpers if pool else ()):
                for helper in [None, *self.find_helpers(size * len(waiting), len(waiting), new)]:
                    started.append(self.start(helper, size, function, *waiting.popleft()))
                new = 0
            started[turn % len(started)].result()
            while started and started[0].is_done:
                yield started.popleft().result()

    def record(self, size: float, seconds: float, transfer_seconds: float = 0) -> None:
        """Note how long a block took."""
        self._seconds += seconds * bool(self._rates)  # The first may have had to load a kernel.
        self._rates.append(seconds / size)
        if transfer_seconds:
            before = self._transfer_rate or transfer_seconds / size
            self._transfer_rate = min(transfer_seconds / size, 1.1 * before)


class Block:
    """A block that `Work.start` has begun."""

    def __init__(
        self, work: Work, call: Call | None, size: float, compute: Callable[[], Any]
    ) -> None:
        self._work, self._call, self._size, self._compute = work, call, size, compute
        self._result: tuple[Any] | None = None

    @property
    def is_local(self) -> bool:
        """Whether no helper has been given it."""
        return self._call is None

    @property
    def is_done(self) -> bool:
        """Whether `result` need not wait for a helper."""
        return bool(self._result or (self._call and self._call.wait(0)))

    def result(self) -> Any:
        """Return the helper's result, or else compute it here."""
        if self._result:
            return self._result[0]
        if (call := self._call) and (answer := call.wait_until_late()) and not answer.error:
            self._work.record(self._size, answer.seconds, call.transfer_seconds)
            self._result = (answer.value,)
        else:
            started = time.perf_counter()
            if call:  # So a slow or failing helper wastes at most a twentieth of the time.
                call.helper.avoided_until = started + 20 * (started - call.started)
            with use_pool(None):  # The helpers have blocks of their own.
                self._result = (self._compute(),)
            self._work.record(self._size, time.perf_counter() - started)
        return self._result[0]
