"""A study's worker, which plays and scores the epochs of one run after another."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from algatross.algorithms.base import Plan
from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor, LocalExecutor
from algatross.distributed.resources import Resources
from algatross.policies.front import Front
from algatross.studies.history import EpochScores
from algatross.studies.protocol import EvalProtocol, Scorer


class StudyServer:
    """Holds a whole run's trainer in one process: a Ray actor, or under `inline` the driver.

    It reads and writes no files. It is kept from run to run, so that a study pays only once for
    each process's imports and compilation.
    """

    def __init__(self) -> None:
        self._opened = ExitStack()

    def restore(
        self, plan: Plan, snapshot: Snapshot | None, protocol: EvalProtocol, mainland: str
    ) -> None:
        """Take up a run at `snapshot`. The front of its `mainland` is scored by `protocol`."""
        self.close()
        plan.worker_context.apply()
        self._mainland = TEAM if isinstance(plan, SingleTeamPlan) else mainland
        self._scorer = self._opened.enter_context(closing(Scorer(protocol)))
        self._trainer = self._opened.enter_context(closing(start_trainer(plan, LocalExecutor())))
        self._trainer.restore(snapshot)

    def evolve(self, seconds: float) -> tuple[EpochReport, EpochScores]:
        """Play and score the next epoch of a run that has trained for `seconds` so far.

        The epoch is timed here, so that scoring, transfers and writing files do not count.
        """
        started = time.perf_counter()
        report = self._trainer.evolve()
        seconds, now = round(seconds + time.perf_counter() - started, 3), report.snapshot
        front = Front.from_record(now.mainlands[self._mainland])
        teams, scores = front.teams.ids.tolist(), self._scorer.score(front).tolist()
        return report, EpochScores(now.epoch, now.env_steps, seconds, teams, scores)

    def close(self) -> None:
        """Close the present run's trainer and environments, if there is one."""
        self._opened.close()


class Worker:
    """The driver's connection to one `StudyServer`, which it starts when a call needs one.

    One thread makes the calls, and any other thread may `stop` it.

    Args:
        executor: Where the server runs.
        resources: What the server reserves.
    """

    def __init__(self, executor: Executor, resources: Resources) -> None:
        self.executor, self._resources = executor, resources
        self._server: StudyServer | None = None
        self._lock, self.stopped = threading.RLock(), False

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the server, and return its result.

        If the call raises, the server may be dead or in any state, so the next call gets a new one.
        Once the worker is stopped, this raises KeyboardInterrupt, and the calling run then saves
        and ends just as it does on Ctrl-C.
        """
        try:
            return getattr(self._get_server(), method)(*arguments)
        except BaseException:
            self._stop_server()
            if self.stopped:
                raise KeyboardInterrupt from None
            raise

    def stop(self) -> None:
        """Stop the server for good, even in the middle of a call."""
        self.stopped = True
        self._stop_server()

    def _get_server(self) -> StudyServer:
        with self._lock:
            if self.stopped:
                raise KeyboardInterrupt
            if self._server is None:
                self._server = self.executor.start(StudyServer, resources=self._resources)
            return self._server

    def _stop_server(self) -> None:
        with self._lock, suppress(Exception):  # A broken environment may also fail to close.
            server, self._server = self._server, None
            if server is not None:
                self.executor.stop(server)
