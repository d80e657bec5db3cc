"""Processes that hold copies of environments, shared by all the batches of this process."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
from filelock import BaseFileLock

from algatross.core.errors import EnvError, EnvLost
from algatross.distributed.child_processes import launch, pipes_to_parent, send
from algatross.environments.adapters import cores
from algatross.environments.adapters.copies import Blueprint, Copies, describe


class Worker:
    """A process that answers one request at a time."""

    def __init__(self, core: BaseFileLock | None = None) -> None:
        self._core = core
        self.process = launch(__name__)
        self.users = 0
        self.closed_batches: list[int] = []
        """Those whose copies go with the next request."""
        self._unanswered = 0
        self._broken = False

    @property
    def usable(self) -> bool:
        return not self._broken and self.process.poll() is None

    def send(self, batch: int, method: str, *arguments: Any) -> None:
        assert self.process.stdin is not None
        if self._broken:
            raise self._lost()
        while self._unanswered:  # Left by a caller that was interrupted.
            self._read()
        self._broken = True  # Until the whole message is across.
        closed, self.closed_batches = self.closed_batches, []
        try:
            send(self.process.stdin, (closed, batch, method, arguments))
        except OSError:
            raise self._lost() from None
        self._broken, self._unanswered = False, 1

    def receive(self) -> Any:
        problem, result = self._read()
        if problem:
            raise EnvError(problem)
        return result

    def stop(self) -> None:
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                assert pipe is not None
                pipe.close()
        try:
            self.process.wait(0 if self._broken else 3)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._broken = True
        if self._core is not None:
            self._core.release()

    def _read(self) -> tuple[str | None, Any]:
        assert self.process.stdout is not None
        self._broken = True
        try:
            answer = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._lost() from None
        self._broken, self._unanswered = False, 0
        return answer

    def _lost(self) -> EnvLost:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        return EnvLost(
            f"A process that stepped the environment was lost (exit status "
            f"{self.process.returncode}). Set env.workers to 1 to see why in this process."
        )


# One batch steps at a time, so they can all use the same processes.
_shared: list[Worker] = []
exchange = threading.RLock()
"""Held from a request to its answer."""


def hire(count: int, idle: int | None = None) -> list[Worker]:
    """`count` workers; or, if `idle` is given, those running and one more for each idle core."""
    with exchange:
        workers = [worker for worker in _shared if worker.usable][:count]
        missing = count - len(workers)
        for core in [None] * missing if idle is None else cores.claim(missing, idle):
            workers.append(Worker(core))
            _shared.append(workers[-1])
        for worker in workers:
            worker.users += 1
        return workers


def dismiss(batch: int, workers: list[Worker]) -> None:
    """Close a batch's copies, and end the processes that no other batch uses."""
    with exchange:
        while workers:
            worker = workers.pop()
            worker.users -= 1
            if not worker.users:
                _shared.remove(worker)
                worker.stop()
            else:
                # Not sent now: the collector may call this in the middle of an exchange.
                worker.closed_batches.append(batch)


def parcel(
    blueprint: Blueprint, num_worlds: int, render: bool, plugins: Sequence[str]
) -> tuple[Any, ...]:
    """The arguments of the request "open". Classes of a script or notebook go by value."""
    try:
        return (
            list(map(str, sys.path)),
            list(plugins),
            cloudpickle.dumps((blueprint, num_worlds, render)),
        )
    except Exception as error:
        raise EnvError(
            f"{blueprint.name} cannot be sent to another process: {error!r}. Define it in a "
            "module, or set env.workers to 1."
        ) from error


def _open(path: list[str], plugins: list[str], pickled: bytes) -> Copies:
    sys.path += [folder for folder in path if folder not in sys.path]
    for plugin in plugins:
        __import__(plugin)
    return Copies(*pickle.loads(pickled))


def serve() -> None:
    """The worker's side. Requests come from its parent alone, over its standard streams."""
    requests, answers = pipes_to_parent()
    batches: dict[int, Copies] = {}
    with suppress(EOFError, OSError, pickle.UnpicklingError), answers:
        while True:
            closed, batch, method, arguments = pickle.load(requests)
            problem = result = None
            try:
                for each in batches.keys() & closed:
                    batches.pop(each).close()
                if method == "open":
                    batches[batch] = _open(*arguments)
                elif method == "picture":
                    result = batches[batch].picture(*arguments)
                else:
                    getattr(batches[batch], method)(*arguments)
                    result = batches[batch].output(method)[arguments[0]]
            except EnvError as error:
                problem = str(error)
            except Exception as error:
                problem = f"A worker process raised {describe(error)}. Set env.workers to 1."
            send(answers, (problem, result))
    for copies in batches.values():
        copies.close()
