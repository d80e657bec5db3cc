"""The loop over a run's epochs. Every run goes through it, a study's too."""

from contextlib import closing

from algatross.config.schema import Config
from algatross.core.snapshot import Snapshot
from algatross.distributed.executor import Executor
from algatross.experiments.constants import ConstantObjectives
from algatross.experiments.disk import DiskForecast
from algatross.experiments.media import MediaWriter
from algatross.experiments.planning import Job
from algatross.experiments.progress import Progress
from algatross.experiments.recorder import Recorder
from algatross.experiments.supervisor import Supervisor
from algatross.policies.front import Front
from algatross.runs.metrics import Metrics
from algatross.runs.writer import RunWriter


def run_epochs(
    job: Job,
    config: Config,
    writer: RunWriter,
    supervisor: Supervisor,
    executor: Executor,
    progress: Progress,
) -> None:
    """Train until the config, early stopping or a callback ends the run.

    Each epoch is recorded, and passed to the progress display, the loggers, the plots and the
    callbacks. If an error or an interruption ends the loop, the last finished epoch is still saved.
    """
    callback_list, stopper, last = job.callback_list, job.make_stopper(), job.snapshot
    before: Metrics = job.history[-1] if job.history else {}
    media_writer = MediaWriter(job.plan, writer.folder, executor, job.history, progress.warn)

    def on_written(snapshot: Snapshot, metrics: Metrics) -> None:
        nonlocal before
        progress.show(metrics, before)
        before = metrics
        callback_list.log(metrics)
        media_writer.add_epoch(snapshot, metrics)

    callback_list.start(writer.folder.path, config, job.history, progress.warn)
    supervisor.wait_until_ready()
    interval = config.ckpt_interval_epochs
    recorder = Recorder(writer, interval, executor.remote, on_written, job.step_budget)
    recorder.start(last, before.get("seconds", 0))
    reason, said, constants = None, set(), ConstantObjectives(job.plan)
    forecast = DiskForecast(config, writer.folder.path)
    with closing(media_writer), closing(recorder):
        try:
            if last:
                media_writer.catch_up(last)
            while last is None or not (reason or config.is_finished(last.epoch, last.env_steps)):
                report = supervisor.evolve()
                last, metrics = report.snapshot, recorder.record(report)
                if last.epoch and (use := report.cpu_use) and use.cpus not in said:
                    said.add(use.cpus)
                    progress.say(use.message)
                stopper.update(metrics)
                reason = stopper.reason
                for warning in filter(None, [*constants.update(last), forecast.update(last)]):
                    progress.warn(warning)
                if callback_list.callbacks:
                    recorder.wait()
                    if name := callback_list.wants_to_stop(metrics):
                        reason = f"the callback {name} has asked for that"
        finally:
            recorder.flush()
        writer.set_status("finished", reason)
        if reason:
            progress.say(f"Stopping at epoch {last.epoch}: {reason}.")
        for name, record in last.mainlands.items():
            if missed := Front.from_record(record).describe_infeasibility():
                progress.warn(f"No team of '{name}' is feasible. {missed}")
        supervisor.close()  # This frees its cores for the last plots and videos.
        media_writer.finish(last)
