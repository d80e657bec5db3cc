"""One run of a study. A worker plays and scores its epochs, and the driver writes them down."""

import threading
import time
from contextlib import ExitStack, closing

from algatross.algorithms.base import Plan
from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.core.errors import InputError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import LocalExecutor
from algatross.distributed.watchdog import watch_environment
from algatross.experiments.planning import Job
from algatross.experiments.resumes import plan_requeued_job
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.writer import RunWriter
from algatross.studies.design import Run
from algatross.studies.history import Scored, add_to_history, read_history, write_history
from algatross.studies.protocol import EvalProtocol, Scorer

# Planning imports the user's modules and opens their environment, which may not expect threads.
_PLANNING = threading.Lock()


class Worker:
    """Trains one run after another, each inline. As an actor or an object, it needs no files."""

    def __init__(self) -> None:
        self._open = ExitStack()

    def begin(
        self, plan: Plan, snapshot: Snapshot | None, protocol: EvalProtocol, mainland: str
    ) -> None:
        self.close()
        plan.worker_context.apply()
        self._open.enter_context(watch_environment(plan.config.faults.env_timeout))
        self._mainland = TEAM if isinstance(plan, SingleTeamPlan) else mainland
        self._scorer = self._open.enter_context(closing(Scorer(protocol)))
        self._trainer = self._open.enter_context(closing(start_trainer(plan, LocalExecutor())))
        self._trainer.restore(snapshot)

    def evolve(self, seconds: float) -> tuple[EpochReport, Scored]:
        """The next epoch of a run that has trained for `seconds`. Scoring adds nothing to them."""
        started = time.perf_counter()
        report = self._trainer.evolve()
        seconds, now = round(seconds + time.perf_counter() - started, 3), report.snapshot
        front = Front.from_record(now.mainlands[self._mainland])
        scores = self._scorer.score(front).tolist()
        return report, Scored(now.epoch, now.env_steps, seconds, front.teams.ids.tolist(), scores)

    def close(self) -> None:
        self._open.close()


def is_finished(run: Run) -> bool:
    try:
        history = read_history(run.path)
        spent = bool(history) and history[-1].env_steps >= run.task.budget
        return spent and RunFolder(run.path).info.get("status") == "finished"
    except InputError:
        return False  # Training it will say what is wrong.


def train(run: Run, worker: Worker, stopping: threading.Event) -> None:
    """From the run's last checkpoint, if any, to its budget."""
    with _PLANNING:
        job = plan_requeued_job(run.config, run.tree)
    writer = (
        RunWriter(run.path)
        if job.source
        else RunWriter.create(run.path, job.config, None, job.plan.external_teams, True)
    )
    with closing(writer):
        try:
            _train(run, job, worker, writer)
        except BaseException as error:
            failed = isinstance(error, Exception) and not stopping.is_set()
            writer.set_status("failed" if failed else "interrupted", str(error) if failed else None)
            raise
        writer.set_status("finished")


def _train(run: Run, job: Job, worker: Worker, writer: RunWriter) -> None:
    config, last, path = job.config, job.snapshot, run.path
    epochs = last.epoch + 1 if last else 0
    history = read_history(path)[:epochs]
    if len(history) < epochs:
        raise InputError(
            f"{path} has epochs that the study has not scored. Delete it, to train it again."
        )
    write_history(path, history)
    writer.begin(config, job.history)

    def save() -> None:
        if last and not writer.folder.epoch_folder(last.epoch).exists():
            writer.save(last)

    seconds = history[-1].seconds if history else 0
    try:
        worker.begin(job.plan, last, run.task.protocol, run.task.mainland)
        while last is None or last.env_steps < run.task.budget:
            report, scored = worker.evolve(seconds)
            if scored.env_steps > run.task.budget:
                save()  # The last epoch within the budget is the one that is compared.
            seconds = scored.seconds
            tally = {"epoch": scored.epoch, "env_steps": scored.env_steps, "seconds": seconds}
            writer.log(tally | dict(report.metrics))
            add_to_history(path, scored)
            last = report.snapshot
            if last.epoch % config.ckpt_interval_epochs == 0:
                save()
    finally:
        save()
