"""Trains a study's runs side by side. A run that fails does not stop the others."""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from algatross.core.errors import AlgatrossError
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources, even_share
from algatross.runs.folder import RunFolder
from algatross.studies.design import StudyRun
from algatross.studies.training import StudyExperiment
from algatross.studies.worker import Worker


class WorkerPool:
    """Gives each run to the next idle worker.

    On Ray, each worker is an actor, and a thread of this process drives its runs and writes their
    folders. Under `inline` there is one worker, and no thread.

    Args:
        runs: The runs, in the order in which to start them.
        executor: Where the workers run.
        limit: The most runs to train at once, or None for as many as the cores allow.
        say: Receives a line as each run starts and ends, and the runs' warnings.
    """

    def __init__(
        self,
        runs: Sequence[StudyRun],
        executor: Executor,
        limit: int | None,
        say: Callable[[str], None],
    ) -> None:
        self._waiting, self._total = deque(runs), len(runs)
        self._executor, self._say = executor, say
        cores = max(executor.cpus(), 1)
        cpus = min(max(run.config.threads for run in runs), cores)
        size = min(len(runs), limit or len(runs), cores // cpus)
        gpus = executor.gpus() if any(run.config.device != "cpu" for run in runs) else 0
        resources = Resources(cpus, even_share(gpus, size))
        self._workers = [Worker(executor, resources) for _ in range(size)]
        self._lock, self._done = threading.Lock(), 0
        self._failures: dict[Path, str] = {}

    def train_all(self) -> dict[Path, str]:
        """Train every run, and return the cause of each failure by the run's folder.

        On Ctrl-C, every run that is training saves its last finished epoch before this raises.
        """
        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                if self._executor.remote:
                    for future in [threads.submit(self._train_on, x) for x in self._workers]:
                        future.result()
                else:
                    self._train_on(self._workers[0])
            finally:
                for worker in self._workers:
                    worker.stop()
        return self._failures

    def _train_on(self, worker: Worker) -> None:
        """Train waiting runs on one worker until none is left, and then free its resources."""
        while not worker.stopped and (run := self._take_run()):
            self._train(run, worker)
        worker.stop()

    def _take_run(self) -> StudyRun | None:
        with self._lock:
            if not self._waiting:
                return None
            self._say(f"Training {self._waiting[0]}")
            return self._waiting.popleft()

    def _train(self, run: StudyRun, worker: Worker) -> None:
        def warn(message: str) -> None:
            with self._lock:
                self._say(f"{run}: {message}")

        try:
            path = StudyExperiment(run, worker, warn).run_experiment()
            reason = RunFolder(path).info.get("reason")
            outcome = f"stopped early: {reason}" if reason else "finished"
        except (Exception, SystemExit) as error:
            if not (ours := isinstance(error, AlgatrossError)):
                self._say("".join(traceback.format_exception(error)).rstrip())
            cause = getattr(error, "cause", error)  # Ray wraps what an actor raises.
            self._failures[run.path] = str(error) if ours else repr(cause)
            outcome = f"failed. {self._failures[run.path]}"
        with self._lock:
            self._done += 1
            self._say(f"[{self._done}/{self._total}] {run}: {outcome}")
