"""The driver: it turns a config into a run folder, and is the only process that writes there."""

import secrets
import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from algatross.algorithms.memory import check_fits
from algatross.config.base import fold_case
from algatross.config.loader import ConfigSource, locate_errors
from algatross.core.errors import ConfigError, InputError, RunError
from algatross.distributed.cluster import open_executor_for
from algatross.distributed.executor import Executor
from algatross.distributed.ray_executor import RayExecutor
from algatross.distributed.watchdog import watch_environment
from algatross.distributed.worker_context import interrupt_on_sigterm
from algatross.experiments.jobs import prepare_job
from algatross.experiments.loop import run_epochs
from algatross.experiments.progress import Progress, make_progress
from algatross.experiments.supervisor import Supervisor
from algatross.runs.folder import LOCK
from algatross.runs.trust import list_code
from algatross.runs.writer import RunWriter, Status


class RayExperiment:
    """Making one checks the config against its environment; `run_experiment` trains."""

    def __init__(
        self,
        config: ConfigSource,
        overrides: Iterable[str] = (),
        *,
        resume: bool = False,
        progress: bool = True,
    ) -> None:
        self.job = prepare_job(config, overrides, resume)
        self.config = self.job.config
        self._progress = make_progress(self.config) if progress else Progress()

    def register_environments(self) -> None:
        """Put the native tasks and this run's environment in RLlib's registry.

        Training steps their batched twins, so it does not pay for importing RLlib.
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
                return self._already_finished()
            writer = stack.enter_context(
                closing(self._reopen() if job.in_place else self._create())
            )
            path = writer.folder.path
            with self._accounted_for(writer):
                for note in job.notes:
                    say(note)
                verb = "Resuming" if job.snapshot else "Starting"
                say(f"{verb} {self.config.algorithm} in {path}")
                executor, supervisor = self._placed(stack, writer)
                writer.begin(self.config, job.history)
                with locate_errors(job.tree):
                    run_epochs(job, self.config, writer, supervisor, executor, self._progress)
        return path

    def _already_finished(self) -> Path:
        run, last = self.job.source, self.job.snapshot
        assert run is not None
        assert last is not None
        cure = "raise epochs or max_env_steps with --set"
        if reason := self.job.stopper().reason:
            cure = f"change early_stopping with --set: {reason}"
        self._progress.say(
            f"{run.path} is already finished, at epoch {last.epoch}. To train on, {cure}."
        )
        if run.status == "interrupted" and self.job.in_place:  # Stopped after its last checkpoint.
            with suppress(InputError, OSError), closing(RunWriter(run.path)) as writer:
                writer.begin(self.config, self.job.history)
                writer.set_status("finished", reason)
        return run.path

    def _placed(self, stack: ExitStack, writer: RunWriter) -> tuple[Executor, Supervisor]:
        """A run for which there is no Ray, or no room, leaves no folder."""
        job, config = self.job, self.config
        try:
            with locate_errors(job.tree):
                executor = stack.enter_context(open_executor_for(config))
                if isinstance(executor, RayExecutor) and job.plan.worker_context.shipped:
                    passing = [need for need in job.needs if not (need.kept or config.memory_gb)]
                    check_fits(passing, executor.memory(), "the largest node")
                if not executor.remote:
                    stack.enter_context(watch_environment(config.faults.env_timeout))
                supervisor = Supervisor(job.plan, executor, job.snapshot, self._progress.say)
        except InputError:
            writer.discard()
            raise
        return executor, stack.enter_context(closing(supervisor))

    def _new_path(self) -> Path:
        config = self.config
        path = Path(config.log_dir).expanduser() / (config.experiment_name or secrets.token_hex(4))
        held = {each.name for each in path.iterdir()} if path.is_dir() else set()
        # With our lock and no epoch, it was killed before its run.json was written.
        unborn = LOCK in held and not any(name.startswith("epoch-") for name in held)
        taken = held & {"config.yml", "metrics.jsonl"} and not unborn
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

    def _reopen(self) -> RunWriter:
        run, last = self.job.source, self.job.snapshot
        assert run is not None
        writer = RunWriter(run.path)
        if run.epochs()[-1:] != ([last.epoch] if last else []):
            writer.close()
            raise InputError(f"Another process has just written to {run.path}. Try again.")
        return writer

    def _create(self) -> RunWriter:
        job, run, last = self.job, self.job.source, self.job.snapshot
        with locate_errors(job.tree):
            path = self._new_path()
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
    def _accounted_for(self, writer: RunWriter) -> Iterator[None]:
        """However the run ends, its status says so, and the user is told how to go on."""
        path = writer.folder.path
        status: Status = "finished"
        try:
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

    `overrides` are `a.b=value` texts, as for `--set`. With `resume`, a run of this config that
    exists under its `experiment_name` goes on. A config with a `checkpoint_folder` resumes that.
    """
    return RayExperiment(config, overrides, resume=resume, progress=progress).run_experiment()
