"""Decides which processes step the copies of a Python environment, from how long its steps take."""

import hashlib
import heapq
import math
import statistics
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from weakref import WeakKeyDictionary

import cloudpickle

from algatross.core.errors import EnvError
from algatross.distributed import worker_context
from algatross.distributed.child_helpers import Children, IdleChildren
from algatross.distributed.demand import Demand
from algatross.distributed.helpers import Helper, HelperPool, Preparation, get_pool
from algatross.environments.adapters import workers
from algatross.environments.adapters.copies import EnvDefinition

Processes = int | Literal["auto"]
# A process must get this much work in each step to make up for the time that its messages take.
MIN_SECONDS_PER_PROCESS = 0.0005
# Helpers are asked for once stepping has taken this long, so that a short job starts none.
WARM_UP_SECONDS = 0.5
# The process that trains spends about this long on each helper's messages in a step.
MESSAGE_SECONDS = 40e-6
# A process gets fewer worlds than the others if it takes this many times as long as most do.
SLOW = 1.5
# Helpers that are about to come are waited for as long as this many steps would take without any.
_WAITED_STEPS = 3

_children: dict[Processes, HelperPool] = {}
"""The child processes that all batches share, by the value of `env.workers`."""
_open_batches: dict[int, Processes] = {}


class WorldPlacement:
    """What all the batches of one environment know about where their worlds can be stepped.

    Args:
        definition: The environment.
        processes: The value of `env.workers`.
        plugins: The modules that each helper must import.
    """

    def __init__(
        self, definition: EnvDefinition, processes: Processes, plugins: Sequence[str]
    ) -> None:
        self.definition, self._processes, self._plugins = definition, processes, plugins
        self._own_pace = self._spent = self._noted = 0.0
        self._paces: WeakKeyDictionary[Helper, float] = WeakKeyDictionary()
        """The seconds that a step of one world takes in each helper."""
        self.longest = {"replay": 0.0, "step": 0.0, "read": 0.0}
        """For each method of a copy, the most seconds that a call has taken for each world."""

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been measured here says nothing of another process."""
        return WorldPlacement, (self.definition, self._processes, self._plugins)

    def open_batch(self, batch_id: int) -> None:
        """Note a new batch. `close_batch` must follow."""
        _open_batches[batch_id] = self._processes

    def record(self, helper: Helper | None, method: str, worlds: int, seconds: float) -> None:
        """Note how long a helper, or with None this process, took for some worlds."""
        each = seconds / worlds
        self.longest[method] = max(self.longest[method], each)
        if method != "step":
            return
        self._spent += seconds
        if helper is None:
            self._own_pace = _smooth(self._own_pace, each)
        else:
            self._paces[helper] = _smooth(self._paces.get(helper, self._own_pace), each)

    def assign(self, num_worlds: int, may_wait: bool = False) -> list[Helper | None]:
        """Return the helper that should hold each world of a batch, or None for this process.

        Before all its episodes begin, it `may_wait` a moment for helpers that are on their way.
        """
        if not (helpers := self._find_helpers(num_worlds, may_wait)):
            return [None] * num_worlds
        owners: list[Helper | None] = [*helpers, None]  # This process has other work too.
        paces = [*(self._paces.get(x, self._own_pace) for x in helpers), self._own_pace]
        usual = statistics.median_low(paces) or 1
        # Each world goes to the process that would then finish first.
        costs = [pace / usual if pace > SLOW * usual else 1 for pace in paces]
        finishes, counts = sorted((cost, n) for n, cost in enumerate(costs)), [0] * len(owners)
        for _ in range(num_worlds):
            finish, n = finishes[0]
            counts[n] += 1
            heapq.heapreplace(finishes, (finish + costs[n], n))
        for helper, count in zip(helpers, counts[:-1], strict=True):
            helper.steps_worlds = True
            if not count and helper in self._paces:  # It is tried again after a while.
                self._paces[helper] *= 0.98
        return [owners[n] for n in range(-1, len(helpers)) for _ in range(counts[n])]

    @cached_property
    def preparation(self) -> Preparation:
        """The call that loads the environment in a helper. A script's classes go by value."""
        pickled = cloudpickle.dumps(self.definition)
        key = hashlib.blake2b(pickled, digest_size=16).digest()
        path, plugins = list(map(str, sys.path)), list(self._plugins)
        return Preparation(key, workers.load, (key, path, plugins, pickled))

    def _find_helpers(self, num_worlds: int, may_wait: bool) -> list[Helper]:
        demand, is_fixed = self._measure_demand(num_worlds), self._processes != "auto"
        seconds, self._noted = self._spent - self._noted, self._spent
        if demand.processes < 2 or not (pool := self._find_pool()):
            return []
        try:
            preparation = self.preparation
        except Exception as error:
            if is_fixed:
                raise EnvError(
                    f"{self.definition.name} cannot be sent to another process: {error!r}. Define "
                    "it in a module, or set env.workers to 1."
                ) from error
            self._processes = 1
            return []
        if is_fixed:
            pool.refresh(demand.processes - 1)
        else:
            pool.want(demand, seconds)
            if may_wait:
                pool.wait_for_newcomers(
                    preparation, min(_WAITED_STEPS * self._own_pace * num_worlds, 0.3)
                )
        helpers = [helper for helper in pool.helpers if pool.is_prepared(helper, preparation)]
        if is_fixed:  # The user has asked for them, so they are waited for.
            for helper in (helpers := pool.helpers):
                if (answer := helper.prepare(preparation, None)) and answer.error:
                    raise EnvError(f"A worker process failed: {answer.error} Set env.workers to 1.")
        # A helper that is busy with another kind of work is taken last.
        return sorted(helpers, key=lambda x: not x.steps_worlds)[: demand.processes - 1]

    def _measure_demand(self, num_worlds: int) -> Demand:
        if self._processes != "auto":
            return Demand(min(self._processes, num_worlds))
        step = self._own_pace * num_worlds * (self._spent > WARM_UP_SECONDS)
        useful = int(min(step / MIN_SECONDS_PER_PROCESS, math.sqrt(step / MESSAGE_SECONDS)))
        cure = "A higher learner.num_envs would use more"
        if useful >= num_worlds:
            return Demand(num_worlds, f"a batch has {num_worlds} worlds. {cure}")
        return Demand(
            useful, f"a step of {num_worlds} worlds takes only {step * 1000:.0f} ms. {cure}"
        )

    def _find_pool(self) -> HelperPool | None:
        """Under `auto`, a process of Ray's takes only the cores that Ray gives it."""
        if self._processes == "auto" and worker_context.is_worker():
            return get_pool()
        if self._processes not in _children:
            supply = IdleChildren() if self._processes == "auto" else Children(self._processes - 1)
            _children[self._processes] = HelperPool(supply)
        return (self._processes == "auto" and get_pool()) or _children[self._processes]


def list_open_batches() -> list[int]:
    """Return the ids of this process's batches. A helper closes those that are not among them."""
    return list(_open_batches)


def close_batch(batch_id: int) -> None:
    """Forget a batch, and stop the child processes that no other batch may use."""
    _open_batches.pop(batch_id, None)
    for processes in _children.keys() - _open_batches.values():
        _children.pop(processes).close()


def _smooth(before: float, now: float) -> float:
    """Follow a time, in such a way that one long pause hardly moves it."""
    return 0.9 * before + 0.1 * min(now, 4 * before) if before else now
