"""The driver: it turns a config into a run folder, and is the only process that writes there."""

import secrets
import shlex
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from algatross.algorithms.trainer import Trainer
from algatross.config.loader import ConfigSource, located
from algatross.errors import ConfigError, InputError, RunError
from algatross.experiments.cluster import placement_for
from algatross.experiments.jobs import prepare
from algatross.experiments.progress import Progress, progress_for
from algatross.experiments.recorder import Recorder
from algatross.runs.guests import write_guests
from algatross.runs.trust import code_in
from algatross.runs.writer import RunWriter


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
        self.job = prepare(config, overrides, resume)
        self.config = self.job.config
        self._progress = progress_for(self.config) if progress else Progress()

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
            if job.source and job.finished:
                assert job.snapshot is not None
                say(
                    f"{job.source.path} is already finished, at epoch {job.snapshot.epoch}. "
                    "To train on, raise epochs or max_env_steps with --set."
                )
                return job.source.path
            writer = stack.enter_context(closing(self._reopen())) if job.in_place else None
            with located(job.tree):
                path = writer.folder.path if writer else self._new_path()
                for note in job.notes:
                    say(note)
                verb = "Resuming" if job.snapshot else "Starting"
                say(f"{verb} {self.config.algorithm} in {path}")
                placement = stack.enter_context(placement_for(self.config))
                trainer = job.plan.start(placement)
            stack.callback(placement.stop, trainer)
            trainer.restore(job.snapshot)
            writer = writer or stack.enter_context(closing(self._create(path)))
            self._train(trainer, writer, overlap=placement.remote)
        return path

    def _new_path(self) -> Path:
        config = self.config
        path = Path(config.log_dir).expanduser() / (config.experiment_name or secrets.token_hex(4))
        taken = any((path / name).exists() for name in ("config.yml", "metrics.jsonl"))
        if path.exists() and (taken or not self.job.requeued):
            cure = "" if self.job.requeued else ", or pass --resume to go on with it"
            raise ConfigError(f"{path} exists. Choose another name{cure}.", ("experiment_name",))
        if not (
            nearest := next(each for each in path.absolute().parents if each.exists())
        ).is_dir():
            raise ConfigError(f"{nearest} is a file. Name a folder.", ("log_dir",))
        return path

    def _reopen(self) -> RunWriter:
        run, last = self.job.source, self.job.snapshot
        assert run is not None
        writer = RunWriter(run.path)
        if run.epochs()[-1:] != ([last.epoch] if last else []):
            writer.close()
            raise InputError(f"Another process has just written to {run.path}. Try again.")
        return writer

    def _create(self, path: Path) -> RunWriter:
        run, last = self.job.source, self.job.snapshot
        self.config = self.config.model_copy(update={"experiment_name": path.name})
        parent = (
            {"run": run.path.name, "path": str(run.path), "epoch": last and last.epoch}
            if run
            else None
        )
        writer = RunWriter.create(path, self.config, parent, self.job.requeued)
        write_guests(path, self.job.plan.guests)
        return writer

    def _train(self, trainer: Trainer, writer: RunWriter, overlap: bool) -> None:
        job, config, last = self.job, self.config, self.job.snapshot
        history = (
            [m for m in job.source.metrics() if m["epoch"] <= last.epoch]
            if job.source and last
            else []
        )
        writer.begin(config, history)
        recorder = Recorder(
            writer, self._progress, self._plot, config.ckpt_interval_epochs, overlap
        )
        try:
            with closing(recorder), self._saved_if_stopped(writer, recorder):
                if last:
                    recorder.go_on_from(last, history[-1] if history else {})
                while last is None or not config.finished(last.epoch, last.env_steps):
                    recorder.record(report := trainer.evolve())
                    last = report.snapshot
                recorder.flush()
                writer.set_status("finished")
        except OSError as error:
            raise RunError(
                f"{error}. The last checkpoint in {writer.folder.path} is whole."
            ) from error

    @contextmanager
    def _saved_if_stopped(self, writer: RunWriter, recorder: Recorder) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise  # The disk has just refused a write.
        except BaseException as error:
            recorder.flush()
            writer.set_status("failed" if isinstance(error, Exception) else "interrupted")
            trust = " --trust-code" if code_in(self.config) else ""
            command = f"algatross resume {shlex.quote(str(writer.folder.path))}{trust}"
            self._progress.say(f"Stopped. To go on: {command}")
            raise

    def _plot(self, epoch_folder: Path) -> None:
        try:
            from algatross.analysis.plots import plot_epoch

            plot_epoch(epoch_folder)
        except Exception as error:
            self._progress.say(f"Warning: the plots of {epoch_folder} failed: {error!r}")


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
