"""The loop over epochs, and all that hears of each."""

from contextlib import closing

from algatross.algorithms.placement import Inline
from algatross.config.schema import Config
from algatross.experiments.planning import Job
from algatross.experiments.progress import Progress
from algatross.experiments.recorder import Recorder
from algatross.experiments.studio import Studio
from algatross.experiments.supervisor import Supervisor
from algatross.runs.metrics import Metrics
from algatross.runs.snapshot import Snapshot
from algatross.runs.writer import RunWriter


def play_epochs(
    job: Job,
    config: Config,
    writer: RunWriter,
    supervisor: Supervisor,
    placement: Inline,
    progress: Progress,
) -> None:
    """Up to the stopping point. Whatever stops it sooner, the last finished epoch is saved."""
    audience, stopper, last = job.audience, job.stopper(), job.snapshot
    before: Metrics = job.history[-1] if job.history else {}
    studio = Studio(job.plan, writer.folder, placement, job.history, progress.say)

    def written(snapshot: Snapshot, metrics: Metrics) -> None:
        nonlocal before
        progress.show(metrics, before)
        before = metrics
        audience.log(metrics)
        studio.notice(snapshot, metrics)

    audience.start(writer.folder.path, config, job.history, progress.say)
    supervisor.ready()
    recorder = Recorder(writer, config.ckpt_interval_epochs, placement.remote, written)
    recorder.go_on_from(last, before.get("seconds", 0))
    reason = None
    with closing(studio), closing(recorder):
        try:
            if last:
                studio.catch_up(last)
            while last is None or not (reason or config.finished(last.epoch, last.env_steps)):
                report = supervisor.evolve()
                last, metrics = report.snapshot, recorder.record(report)
                stopper.see(metrics)
                reason = stopper.reason
                if audience.callbacks:
                    recorder.wait()
                    if name := audience.wants_to_stop(metrics):
                        reason = f"the callback {name} has asked for that"
        finally:
            recorder.flush()
        writer.set_status("finished", reason)
        if reason:
            progress.say(f"Stopping at epoch {last.epoch}: {reason}.")
        supervisor.close()  # Its cores are of more use to the pictures.
        studio.finish(last)
