"""Child processes that step copies of Python environments for `env.workers`.

All the batches of a process share the same workers, because only one batch steps at a time. Each
batch has an id, under which a worker keeps its copies.
"""

import pickle
import sys
import threading
from collections.abc import Sequence
from typing import Any

import cloudpickle
from filelock import BaseFileLock

from algatross.core.errors import EnvError, EnvLost
from algatross.distributed.child_processes import ChildProcess, exit_callbacks
from algatross.environments.adapters import cores
from algatross.environments.adapters.copies import EnvDefinition, SyncVectorEnv, describe_error

_SHUTDOWN_SECONDS = 3


class EnvWorker(ChildProcess):
    """A child process that holds environment copies for any number of batches.

    `core` is the lock on the idle core that it was started for, if `workers: auto` started it.
    """

    error_type = EnvError

    def __init__(self, core: BaseFileLock | None = None) -> None:
        super().__init__()
        self._core = core
        self.users = 0
        """The number of batches that have acquired this worker and not yet released it."""
        self.closed_batches: list[int] = []
        """The next request also tells the worker to close the copies of these batches."""
        self.start(preload=__name__)

    def request(self, batch_id: int, method: str, *arguments: Any) -> None:
        """Ask for "open", or for a method of the batch's `SyncVectorEnv`. Then call `receive`."""
        closed, self.closed_batches = self.closed_batches, []
        self.send(_handle_request, closed, batch_id, method, arguments)

    def stop(self) -> None:
        """Let the worker close its environments and exit, and free its core."""
        self.shutdown(_SHUTDOWN_SECONDS)
        if self._core is not None:
            self._core.release()

    def lost_error(self, exit_status: int | None) -> EnvLost:
        return EnvLost(
            f"A process that stepped the environment was lost (exit status {exit_status}). Set "
            "env.workers to 1 to see why in this process."
        )


_pool: list[EnvWorker] = []
pool_lock = threading.RLock()
"""Hold this from a request to its answer."""


def acquire(count: int, idle: int | None = None) -> list[EnvWorker]:
    """Return `count` workers, reusing those that run and starting the rest.

    If `idle` is given, a new worker starts only if it can claim one of that many idle cores, so
    the result may be shorter than `count`.
    """
    with pool_lock:
        workers = [worker for worker in _pool if worker.usable][:count]
        missing = count - len(workers)
        for core in [None] * missing if idle is None else cores.claim(missing, idle):
            workers.append(EnvWorker(core))
            _pool.append(workers[-1])
        for worker in workers:
            worker.users += 1
        return workers


def release(batch_id: int, workers: list[EnvWorker]) -> None:
    """Close a batch's copies, empty `workers`, and stop those that no other batch uses."""
    with pool_lock:
        while workers:
            worker = workers.pop()
            worker.users -= 1
            if not worker.users:
                _pool.remove(worker)
                worker.stop()
            else:
                # Nothing is sent now: the garbage collector may call this in mid-request.
                worker.closed_batches.append(batch_id)


def serialise_batch(
    definition: EnvDefinition, num_worlds: int, render: bool, plugins: Sequence[str]
) -> tuple[Any, ...]:
    """Build the arguments of the request "open". A script's or notebook's classes go by value."""
    try:
        return (
            list(map(str, sys.path)),
            list(plugins),
            cloudpickle.dumps((definition, num_worlds, render)),
        )
    except Exception as error:
        raise EnvError(
            f"{definition.name} cannot be sent to another process: {error!r}. Define it in a "
            "module, or set env.workers to 1."
        ) from error


# The rest of this module runs in the worker.
_batches: dict[int, SyncVectorEnv] = {}


def _handle_request(
    closed: list[int], batch_id: int, method: str, arguments: tuple[Any, ...]
) -> Any:
    """Carry out one request. For `reset`, `step` and `info`, return the rows written, as bytes."""
    try:
        for closed_id in _batches.keys() & closed:
            _batches.pop(closed_id).close()
        if method == "open":
            _batches[batch_id] = _open_batch(*arguments)
            return None
        batch = _batches[batch_id]
        result = getattr(batch, method)(*arguments)
        if method == "render":
            return result
        return batch.output(method)[arguments[0]].tobytes()  # Bytes pickle faster than an array.
    except EnvError:
        raise
    except Exception as error:
        message = f"A worker process raised {describe_error(error)}. Set env.workers to 1."
        raise EnvError(message) from error


def _open_batch(path: list[str], plugins: list[str], pickled: bytes) -> SyncVectorEnv:
    sys.path += [folder for folder in path if folder not in sys.path]
    for plugin in plugins:
        __import__(plugin)
    return SyncVectorEnv(*pickle.loads(pickled))


def _close_batches() -> None:
    for batch in _batches.values():
        batch.close()


exit_callbacks.append(_close_batches)
