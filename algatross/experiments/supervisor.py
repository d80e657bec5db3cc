"""Plays an epoch again when a fault has cut it short."""

import time
from collections.abc import Callable
from contextlib import suppress

from algatross.algorithms.base import Plan, Trainer
from algatross.algorithms.catalogue import start_trainer
from algatross.core.errors import Fault, RunError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.ray_executor import poll_callback

_PAUSE, _LONGEST_PAUSE = 2, 60  # seconds


class Supervisor:
    """An epoch is a function of the last snapshot, so new servers reach the same bytes.

    All are replaced: one that survived may be halfway through the epoch.
    """

    def __init__(
        self, plan: Plan, executor: Executor, last: Snapshot | None, say: Callable[[str], None]
    ) -> None:
        """Raises ConfigError if there is no room for the plan."""
        self._plan, self._executor, self._last, self._say = plan, executor, last, say
        self._trainer: Trainer | None = None
        self._start()

    def ready(self) -> None:
        """Wait until the first epoch can begin."""
        self._persist(lambda _: None)

    def evolve(self) -> EpochReport:
        report = self._persist(lambda trainer: trainer.evolve())
        assert report is not None
        self._last = report.snapshot
        return report

    def close(self) -> None:
        trainer, self._trainer = self._trainer, None
        if trainer is not None:
            trainer.close()

    def _start(self) -> Trainer:
        self._nodes, self._restored = self._executor.nodes().keys(), False
        self._trainer = start_trainer(self._plan, self._executor)
        return self._trainer

    def _persist(self, work: Callable[[Trainer], EpochReport | None]) -> EpochReport | None:
        retries, failures = self._plan.config.faults.retries, 0
        epoch = self._last.epoch + 1 if self._last else 0
        while True:
            try:
                trainer = self._start() if self._trainer is None else self._trainer
                if not self._restored:
                    self._restore(trainer)
                return work(trainer)
            except Fault as fault:
                failures += 1
                if failures > retries:
                    tries = "once" if failures == 1 else f"{failures} times"
                    raise RunError(
                        f"Epoch {epoch} has failed {tries}, and faults.retries is {retries}. "
                        f"{fault}"
                    ) from fault
                self._say(f"Warning: {fault} Playing epoch {epoch} again ({failures}/{retries}).")
            with suppress(Exception):  # What has hung may not even close.
                self.close()
            self._executor.recovering = True
            time.sleep(min(_PAUSE * (2 ** (failures - 1) - 1), _LONGEST_PAUSE))

    def _restore(self, trainer: Trainer) -> None:
        limit, started = self._plan.config.faults.start_timeout, time.monotonic()

        def check() -> None:
            # Ray notices a dead node late, and actors that counted on its cores would wait.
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
