"""Plays an epoch again when a fault, such as a lost worker, has cut it short."""

import time
from collections.abc import Callable
from contextlib import suppress

from algatross.algorithms.base import Plan, Trainer
from algatross.core.errors import Fault, RunError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.ray_calls import poll_callback
from algatross.distributed.retries import Retries


class Supervisor:
    """Drives a trainer, and replaces it after a fault.

    An epoch depends only on the snapshot before it, so a new trainer that is restored from that
    snapshot gives the same result. All of the old trainer's servers are replaced, because one that
    survived may be halfway through the epoch.

    Args:
        plan: The run's plan.
        executor: Where the trainer's servers run.
        start_trainer: Starts a trainer for the plan. It is called at once, and again after each
            fault. It raises ConfigError if the executor has no room for the plan.
        last: The snapshot to go on from, or None for a new run.
        warn: Receives a warning for each fault.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        start_trainer: Callable[[Plan, Executor], Trainer],
        last: Snapshot | None,
        warn: Callable[[str], None],
    ) -> None:
        self._plan, self._executor, self._start_trainer = plan, executor, start_trainer
        self._last, self._warn = last, warn
        self._trainer: Trainer | None = None
        self._start()

    def wait_until_ready(self) -> None:
        """Wait until the servers have started, and have loaded the snapshot."""
        self._retry(lambda _: None)

    def evolve(self) -> EpochReport:
        """Play the next epoch. Raise RunError if it fails more than `faults.retries` times."""
        report = self._retry(lambda trainer: trainer.evolve())
        assert report is not None
        self._last = report.snapshot
        return report

    def close(self) -> None:
        """Stop the trainer's servers. Calling this again does nothing."""
        trainer, self._trainer = self._trainer, None
        if trainer is not None:
            trainer.close()

    def _start(self) -> Trainer:
        self._nodes, self._restored = self._executor.nodes().keys(), False
        self._trainer = self._start_trainer(self._plan, self._executor)
        return self._trainer

    def _retry(self, work: Callable[[Trainer], EpochReport | None]) -> EpochReport | None:
        """Call `work` with a restored trainer, and with a new one after each fault."""
        retries = Retries(self._plan.config.faults.retries)
        epoch = self._last.epoch + 1 if self._last else 0
        while True:
            try:
                trainer = self._start() if self._trainer is None else self._trainer
                if not self._restored:
                    self._restore(trainer)
                return work(trainer)
            except Fault as fault:
                may_retry, failures, limit = retries.allow(fault), retries.failures, retries.limit
                if not may_retry:
                    tries = "once" if failures == 1 else f"{failures} times"
                    raise RunError(
                        f"Epoch {epoch} has failed {tries}, and faults.retries is {limit}. {fault}"
                    ) from fault
                self._warn(f"Warning: {fault} Playing epoch {epoch} again ({failures}/{limit}).")
            with suppress(Exception):  # An environment that has hung may also fail to close.
                self.close()
            self._executor.recovering = True
            retries.pause()

    def _restore(self, trainer: Trainer) -> None:
        """Load the last snapshot into a new trainer, which has to wait for its actors to start."""
        limit, started = self._plan.config.faults.start_timeout, time.monotonic()

        def check() -> None:
            # Ray notices a dead node late. Actors that were sized for its cores would never start.
            if self._nodes - self._executor.nodes().keys():
                raise Fault("A node was lost while the actors were starting.")
            if time.monotonic() - started > limit:
                raise RunError(
                    f"Ray has not started the actors in {limit:g} s. Other jobs may hold its CPUs "
                    "or GPUs: see `ray status`. Free them, or raise faults.start_timeout."
                )

        with poll_callback(check):
            trainer.restore(self._last)
        self._restored = True
