"""The driver, which trains a config and writes its run folder. Workers write no files."""

import secrets
import shlex
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from algatross.algorithms.base import Plan, Trainer
from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.memory import check_fits
from algatross.config.base import fold_case
from algatross.config.loader import ConfigSource, locate_errors
from algatross.core.errors import ConfigError, InputError, RunError, describe_exit
from algatross.distributed.cluster import open_executor_for
from algatross.distributed.executor import Executor
from algatross.distributed.ray_executor import RayExecutor
from algatross.distributed.watchdog import watch_environment
from algatross.distributed.worker_context import interrupt_on_sigterm
from algatross.experiments.jobs import prepare_job
from algatross.experiments.loop import run_epochs
from algatross.experiments.planning import Job
from algatross.experiments.progress import Progress, make_progress
from algatross.experiments.supervisor import Supervisor
from algatross.runs.folder import LOCK
from algatross.runs.trust import list_code
from algatross.runs.writer import RunWriter, Status


class RayExperiment:
    """One training run. The constructor checks the config, and `run_experiment` trains.

    Args:
        config: The path of a YAML file, a dict, or a job that has already been planned.
        overrides: Settings of the form `a.b=value`, as for `--set`.
        resume: Whether to go on with the run of this `experiment_name`, if there is one.
        progress: Whether to show progress on stderr, or the display to show it on.

    Raises:
        InputError: The config cannot be used.
    """

    def __init__(
        self,
        config: ConfigSource | Job,
        overrides: Iterable[str] = (),
        *,
        resume: bool = False,
        progress: bool | Progress = True,
    ) -> None:
        self.job = config if isinstance(config, Job) else prepare_job(config, overrides, resume)
        self.config = self.job.config
        if not isinstance(progress, Progress):
            progress = make_progress(self.config) if progress else Progress()
        self._progress = progress

    def register_environments(self) -> None:
        """Put the native tasks and this run's environment in RLlib's registry.

        Training does not need this. It steps the environments directly, and so avoids the cost of
        importing RLlib.
        """
        from algatross.environments.adapters.rllib import register_environments

        register_environments(self.config.env)

    def run_experiment(self) -> Path:
        """Train up to the stopping point, and return the run folder."""
        job, say = self.job, self._progress.say
        with ExitStack() as stack:
            stack.callback(self._progress.close)
            stack.enter_context(interrupt_on_sigterm())
            if job.source and job.finished:
                return self._report_finished()
            writer = stack.enter_context(
                closing(self._reopen_folder() if job.in_place else self._create_folder())
            )
            path = writer.folder.path
            with self._record_outcome(writer):
                for note in job.notes:
                    say(note)
                verb = "Resuming" if job.snapshot else "Starting"
                say(f"{verb} {self.config.algorithm} in {path}")
                executor, supervisor = self._start_servers(stack, writer)
                writer.begin(self.config, job.history)
                with locate_errors(job.tree):
                    run_epochs(job, self.config, writer, supervisor, executor, self._progress)
        return path

    def open_executor(self) -> AbstractContextManager[Executor]:
        """Start or join the Ray that the config names. A subclass may supply another executor."""
        return open_executor_for(self.config)

    def start_trainer(self, plan: Plan, executor: Executor) -> Trainer:
        """Start the algorithm's servers. A subclass may place them elsewhere, or wrap them."""
        return start_trainer(plan, executor)

    def _report_finished(self) -> Path:
        """Tell the user that nothing is left to train, and return the run folder."""
        run, last = self.job.source, self.job.snapshot
        assert run is not None
        assert last is not None
        cure = "raise epochs or max_env_steps with --set"
        if reason := self.job.make_stopper().reason:
            cure = f"change early_stopping with --set: {reason}"
        self._progress.say(
            f"{run.path} is already finished, at epoch {last.epoch}. To train on, {cure}."
        )
        # The run may have been stopped between its last checkpoint and recording its status.
        if run.status in ("interrupted", "failed") and self.job.in_place:
            with suppress(InputError, OSError), closing(RunWriter(run.path)) as writer:
                writer.begin(self.config, self.job.history)
                writer.set_status("finished", reason)
        return run.path

    def _start_servers(self, stack: ExitStack, writer: RunWriter) -> tuple[Executor, Supervisor]:
        """Start the run's servers. If there is no Ray or no room, delete the new run folder."""
        job, config = self.job, self.config
        try:
            with locate_errors(job.tree):
                executor = stack.enter_context(self.open_executor())
                if isinstance(executor, RayExecutor) and job.plan.worker_context.shipped:
                    on_workers = [need for need in job.needs if not (need.kept or config.memory_gb)]
                    check_fits(on_workers, executor.memory(), "the largest node")
                if not executor.remote:
                    stack.enter_context(watch_environment(config.faults.env_timeout))
                supervisor = Supervisor(
                    job.plan, executor, self.start_trainer, job.snapshot, self._progress.warn
                )
        except InputError:
            writer.discard()
            raise
        return executor, stack.enter_context(closing(supervisor))

    def _choose_path(self) -> Path:
        """Return the folder for a new run, or raise ConfigError if it cannot be used."""
        config = self.config
        path = Path(config.log_dir).expanduser() / (config.experiment_name or secrets.token_hex(4))
        held = {each.name for each in path.iterdir()} if path.is_dir() else set()
        # A folder with our lock and no epoch is left by a run that was killed as it was created.
        abandoned = LOCK in held and not any(name.startswith("epoch-") for name in held)
        taken = held & {"config.yml", "metrics.jsonl"} and not abandoned
        if path.exists() and (taken or not self.job.requeued):
            cure = "" if self.job.requeued else ", or pass --resume to go on with it"
            raise ConfigError(f"{path} exists. Choose another name{cure}.", ("experiment_name",))
        nearest = next(each for each in path.absolute().parents if each.exists())
        if not nearest.is_dir():
            raise ConfigError(f"{nearest} is a file. Name a folder.", ("log_dir",))
        for other in path.parent.glob("*"):
            if other.name != path.name and fold_case(other.name) == fold_case(path.name):
                message = f"on macOS or Windows this would be {other}. Choose another name."
                raise ConfigError(message, ("experiment_name",))
        return path

    def _reopen_folder(self) -> RunWriter:
        """Lock the resumed run's folder, and check that it is as it was when it was read."""
        run, last = self.job.source, self.job.snapshot
        assert run is not None
        writer = RunWriter(run.path)
        if run.epochs()[-1:] != ([last.epoch] if last else []):
            writer.close()
            raise InputError(f"Another process has just written to {run.path}. Try again.")
        return writer

    def _create_folder(self) -> RunWriter:
        job, run, last = self.job, self.job.source, self.job.snapshot
        with locate_errors(job.tree):
            path = self._choose_path()
        self.config = self.config.model_copy(update={"experiment_name": path.name})
        parent = (
            {"run": run.path.name, "path": str(run.path), "epoch": last and last.epoch}
            if run
            else None
        )
        return RunWriter.create(
            path, self.config, parent, job.plan.external_teams, job.requeued, last, job.history
        )

    @contextmanager
    def _record_outcome(self, writer: RunWriter) -> Iterator[None]:
        """Record a failure or an interruption, say how to resume, and close the loggers."""
        path = writer.folder.path
        status: Status = "finished"
        try:
            with _refuse_exit():
                yield
        except BaseException as error:
            if writer.discarded or writer.finished:
                raise
            status = "failed" if isinstance(error, Exception) else "interrupted"
            with suppress(OSError):
                writer.set_status(status, str(error) if status == "failed" else None)
            trust = " --trust-code" if list_code(self.config) else ""
            self._progress.say(
                f"Stopped. To go on: algatross resume {shlex.quote(str(path))}{trust}"
            )
            if isinstance(error, OSError) and error.errno:
                raise RunError(
                    f"{error}. Make room, or mend the disk, and resume. The checkpoints in {path} "
                    "are whole."
                ) from error
            raise
        finally:
            self.job.callback_list.close(status)


def train(
    config: ConfigSource,
    overrides: Iterable[str] = (),
    *,
    resume: bool = False,
    progress: bool = True,
) -> Path:
    """Train from a YAML file or a dict, and return the run folder.

    Args:
        config: The path of a YAML file, or a dict. One with a `checkpoint_folder` resumes that run.
        overrides: Settings of the form `a.b=value`, as for `--set`.
        resume: Whether to go on with the run of this `experiment_name`, if there is one.
        progress: Whether to show progress on stderr.

    Raises:
        InputError: The config cannot be used.
        RunError: Training failed. The run can be resumed from its last checkpoint.
    """
    return RayExperiment(config, overrides, resume=resume, progress=progress).run_experiment()


@contextmanager
def _refuse_exit() -> Iterator[None]:
    """Make a failure of a `sys.exit(0)` in a user's code, which would pass for a finished run."""
    try:
        yield
    except SystemExit as error:
        if error.code or (cause := describe_exit(error)) is None:
            raise
        raise RunError(f"Some code {cause}") from error
