"""Trains one run of a study. It is an ordinary run, whose epochs a worker plays and scores."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from algatross.algorithms.base import Plan, Trainer
from algatross.config.loader import to_config
from algatross.core.errors import Fault, InputError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.experiments.progress import Progress
from algatross.experiments.ray_experiment import RayExperiment
from algatross.experiments.resumes import plan_requeued_job
from algatross.runs.folder import RunFolder
from algatross.studies.design import StudyRun
from algatross.studies.history import add_to_history, read_history, write_history
from algatross.studies.worker import Worker

# Planning imports the user's modules and opens their environment, which may not be thread-safe.
_PLANNING = threading.Lock()


class StudyExperiment(RayExperiment):
    """A run of a study. It goes on from its last checkpoint, if its folder has one.

    Args:
        run: The run.
        worker: The worker that plays its epochs.
        warn: Receives the run's warnings. Its other progress is not shown.
    """

    def __init__(self, run: StudyRun, worker: Worker, warn: Callable[[str], None]) -> None:
        with _PLANNING:
            job = plan_requeued_job(run.config, run.tree)
        if len(read_history(run.path)) < len(job.history):
            raise InputError(
                f"{run.path} has epochs that the study has not scored. Delete it, to train it "
                "again."
            )
        super().__init__(replace(job, step_budget=run.task.budget), progress=_Warnings(warn))
        self._run, self._worker = run, worker

    def open_executor(self) -> AbstractContextManager[Executor]:
        return nullcontext(self._worker.executor)

    def start_trainer(self, plan: Plan, executor: Executor) -> Trainer:
        # An empty call waits until the server has a place. After the loss of a node, that may take
        # until other runs have ended, which should not count against `faults.start_timeout`.
        with suppress(Fault):
            self._worker.call("close")
        return _ScoringTrainer(self._run, plan, self._worker)


class _ScoringTrainer:
    """A trainer that has a worker play each epoch, and keeps `scores.jsonl` in step with it."""

    def __init__(self, run: StudyRun, plan: Plan, worker: Worker) -> None:
        self._run, self._plan, self._worker = run, plan, worker
        self._seconds = 0.0

    def restore(self, snapshot: Snapshot | None) -> None:
        path, task = self._run.path, self._run.task
        history = read_history(path)[: snapshot.epoch + 1] if snapshot else []
        write_history(path, history)
        self._seconds = history[-1].seconds if history else 0
        self._worker.call("restore", self._plan, snapshot, task.protocol, task.mainland)

    def evolve(self) -> EpochReport:
        report, scores = self._worker.call("evolve", self._seconds)
        # This comes before the epoch is recorded, so every checkpoint has its scores.
        add_to_history(self._run.path, scores)
        self._seconds = scores.seconds
        return report

    def close(self) -> None:
        with suppress(Exception):  # The worker then replaces its server, and no result is lost.
            self._worker.call("close")


class _Warnings(Progress):
    """Shows only warnings, since the progress of runs that train side by side would be mixed up."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn

    def warn(self, message: str) -> None:
        self._warn(message)


def is_finished(run: StudyRun) -> bool:
    """Return whether a run has spent its budget, or has stopped early.

    A run that stopped early stays stopped for as long as its `callbacks` stay the same.
    """
    try:
        history = read_history(run.path)
        if not history or (folder := RunFolder(run.path)).status != "finished":
            return False
        if history[-1].env_steps >= run.task.budget:
            return True
        callbacks = to_config(folder.config_tree()).callbacks
        return "reason" in folder.info and callbacks == run.config.callbacks
    except InputError:
        return False  # Training it will report what is wrong.
