"""Shares runs among workers. A run that fails costs only itself."""

import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from algatross.core.errors import AlgatrossError, Fault
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources, even_share
from algatross.studies.design import Run
from algatross.studies.training import Worker, train


class WorkerPool:
    """On Ray each worker is an actor, with a thread of the driver to write for it."""

    def __init__(
        self,
        runs: Sequence[Run],
        executor: Executor,
        limit: int | None,
        say: Callable[[str], None],
    ) -> None:
        self._waiting, self._total = deque(runs), len(runs)
        self._executor, self._say = executor, say
        cores = max(executor.cpus(), 1)
        self._cpus = min(max(run.config.threads for run in runs), cores)
        self._size = min(len(runs), limit or len(runs), cores // self._cpus)
        gpus = executor.gpus() if any(run.config.device != "cpu" for run in runs) else 0
        self._gpus = even_share(gpus, self._size)
        self._workers: list[Worker] = []
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._done = 0
        self._faults: Counter[Path] = Counter()
        self._failures: dict[Path, str] = {}

    def work(self) -> dict[Path, str]:
        """Train every run, and return why any failed, by its folder."""
        with ThreadPoolExecutor(self._size) as threads:
            try:
                if self._executor.remote:
                    for shift in [threads.submit(self._shift) for _ in range(self._size)]:
                        shift.result()
                else:
                    self._shift()
            finally:
                with self._lock:
                    self._stopping.set()
                    for worker in list(self._workers):  # Its thread then saves, and ends.
                        self._dismiss(worker)
        return self._failures

    def _shift(self) -> None:
        worker = None
        while True:
            with self._lock:
                if self._stopping.is_set() or not self._waiting:
                    break
                run, worker = self._waiting.popleft(), worker or self._hire()
                self._say(f"Training {run}")
            try:
                train(run, worker, self._stopping)
            except (Exception, SystemExit) as error:
                self._dismiss(worker)  # It may be dead, or left in any state.
                worker = None
                if not self._again(run, error):
                    self._ended(run, error)
            else:
                self._ended(run, None)
        if worker:
            self._dismiss(worker)

    def _again(self, run: Run, error: BaseException) -> bool:
        """Queue a run that a fault has cut short, unless its retries are used up."""
        with self._lock:
            self._faults[run.path] += 1
            if not isinstance(error, Fault) or self._faults[run.path] > run.config.faults.retries:
                return False
            if not self._stopping.is_set():
                self._say(f"Warning: {run}: {error} It goes on from its last epoch.")
                self._waiting.appendleft(run)
            return True

    def _ended(self, run: Run, error: BaseException | None) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            self._done += 1
            outcome = "finished"
            if error:
                if not (ours := isinstance(error, AlgatrossError)):
                    self._say("".join(traceback.format_exception(error)).rstrip())
                cause = getattr(error, "cause", error)  # Ray wraps what an actor raises.
                self._failures[run.path] = str(error) if ours else repr(cause)
                outcome = f"failed. {self._failures[run.path]}"
            self._say(f"[{self._done}/{self._total}] {run}: {outcome}")

    def _hire(self) -> Worker:
        self._workers.append(
            self._executor.start(Worker, resources=Resources(self._cpus, self._gpus))
        )
        return self._workers[-1]

    def _dismiss(self, worker: Worker) -> None:
        with self._lock, suppress(Exception):  # A broken environment may not even close.
            self._workers.remove(worker)
            self._executor.stop(worker)
