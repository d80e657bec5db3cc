"""Has other processes draw a run's plots and videos while training goes on, and saves them."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from algatross.algorithms.base import Plan
from algatross.core.errors import AlgatrossError, Fault
from algatross.core.snapshot import Snapshot
from algatross.distributed.child_processes import ChildProcess
from algatross.distributed.executor import Executor
from algatross.distributed.ray_calls import poll_callback
from algatross.distributed.ray_executor import RayExecutor
from algatross.experiments.context import build_worker_context
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.files import replace_file
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics
from algatross.viz.plot_data import Curves, PlotData, add_to_curves, collect_plot_data

Pictures = Mapping[str, bytes]
"""The content of image and video files, by their paths within an epoch's folder."""
PROGRESS = "progress.png"
_PROGRESS_INTERVAL = 30  # seconds


class MediaWriter:
    """Decides when plots and videos are due, and writes them to the run folder.

    They are drawn by Ray tasks, or under `inline` by a child process. Those receive data and return
    bytes, so they need no access to the folder. A picture that fails costs only a warning.

    Args:
        plan: The run's plan.
        run: The run's folder.
        executor: The run's executor.
        history: The metrics of the epochs so far, for the learning curves.
        warn: Receives the warnings.
    """

    def __init__(
        self,
        plan: Plan,
        run: RunFolder,
        executor: Executor,
        history: Sequence[Metrics],
        warn: Callable[[str], None],
    ) -> None:
        self._plan, self._run, config = plan, run, plan.config
        self._plots = _RenderQueue("plots", config.plot_interval_epochs, run, executor, warn)
        self._videos = _RenderQueue("videos", config.video_interval_epochs, run, executor, warn)
        self._curves: Curves = {}
        self._curves_drawn = time.monotonic()
        self._deferred: list[Callable[[], None]] = []
        for metrics in history:
            add_to_curves(self._curves, metrics)

    def add_epoch(self, snapshot: Snapshot, metrics: Metrics) -> None:
        """Extend the learning curves, and request the pictures that are due for a checkpoint."""
        add_to_curves(self._curves, metrics)
        if self._run.epoch_folder(snapshot.epoch).exists():
            self._request(snapshot, last=False)

    def catch_up(self, snapshot: Snapshot) -> None:
        """Request the pictures of a resumed checkpoint, if the run stopped before they came."""
        if not any(self._run.epoch_folder(snapshot.epoch).glob("*/*/*.png")):
            self._request(snapshot, last=False)

    def finish(self, snapshot: Snapshot) -> None:
        """Request the pictures of the last checkpoint, and wait until all are written."""
        self._request(snapshot, last=True)
        self._plots.wait()
        self._videos.wait()

    def close(self) -> None:
        """Cancel the pictures that have not been written yet."""
        self._plots.close()
        self._videos.close()

    def _request(self, snapshot: Snapshot, last: bool) -> None:
        """Queue the pictures that are due. `last` says that this is the run's final epoch."""
        epoch = snapshot.epoch
        due = self._plots.claim_if_due(epoch, last)
        plots = collect_plot_data(snapshot) if due else []
        stale = due and time.monotonic() - self._curves_drawn > _PROGRESS_INTERVAL
        if self._plots.interval and (stale or last):
            plots.append(PlotData.from_curves(PROGRESS, self._curves))
            self._curves_drawn = time.monotonic()
        if plots:
            self._deferred.append(partial(self._plots.submit, epoch, _draw_plots, lambda: plots))
        if self._videos.claim_if_due(epoch, last):
            load = partial(self._load_video_inputs, epoch)
            self._deferred.append(partial(self._videos.submit, epoch, _record_videos, load))
        # Drawing waits for the first trained epoch, which importing matplotlib would slow down.
        while self._deferred and (snapshot.env_steps or last):
            self._deferred.pop(0)()

    def _load_video_inputs(self, epoch: int) -> tuple[Any, ...]:
        plan, checkpoint = self._plan, Checkpoint(self._run.epoch_folder(epoch)).load_into_memory()
        inline = plan.config.ray.address == "inline"
        worker_context = build_worker_context(plan.config) if inline else plan.worker_context
        return worker_context, plan.config, checkpoint, plan.external_teams


class _RenderQueue:
    """Draws and saves one kind of picture, plots or videos, in the order of the epochs."""

    def __init__(
        self,
        kind: str,
        interval: int,
        run: RunFolder,
        executor: Executor,
        warn: Callable[[str], None],
    ) -> None:
        self.interval, self._kind, self._run, self._warn = interval, kind, run, warn
        self._executor, self._child, self._queue = executor, ChildProcess(), ThreadPoolExecutor(1)
        self._last_claimed: int | None = None
        self._closed, self._last_cause = False, ""

    def claim_if_due(self, epoch: int, last: bool) -> bool:
        """Return whether the epoch is due for pictures. It is due only once."""
        if not self.interval or epoch == self._last_claimed:
            return False
        if self._last_claimed is None:
            earlier = [each for each in self._run.epochs() if each < epoch]
            self._last_claimed = earlier[-1] if earlier else -1
        if due := last or epoch // self.interval > self._last_claimed // self.interval:
            self._last_claimed = epoch
        return due

    def submit(self, epoch: int, work: Callable[..., Pictures], load: Callable[[], Any]) -> None:
        """Queue `work` for another process. `load` returns its inputs, when its turn comes."""
        self._queue.submit(self._render, self._run.epoch_folder(epoch), work, load)

    def wait(self) -> None:
        """Wait until everything that is queued has been written."""
        self._queue.submit(int).result()

    def close(self) -> None:
        """Cancel whatever is queued or being drawn."""
        self._closed = True
        self._child.close()
        self._queue.shutdown(cancel_futures=True)

    def _render(self, folder: Path, work: Callable[..., Pictures], load: Callable[[], Any]) -> None:
        try:
            if folder.exists():  # `retention` may have deleted the checkpoint by now.
                self._save(folder, self._call_elsewhere(work, load()))
        except Exception as error:
            cause = getattr(error, "cause", error)  # Ray wraps what a task raises.
            cause = str(cause) if isinstance(cause, AlgatrossError) else repr(cause)
            if not self._closed and folder.exists() and cause != self._last_cause:
                self._warn(f"Warning: the {self._kind} of {folder} failed: {cause}")
                self._last_cause = cause

    def _call_elsewhere(self, work: Callable[..., Pictures], inputs: Any) -> Pictures:
        if not isinstance(self._executor, RayExecutor):
            return self._child.call(work, inputs, None)

        def check() -> None:
            if self._closed:
                raise Fault("The run has stopped.")

        # The run's actors hold every CPU, so a task that asked for one would never start.
        with poll_callback(check):
            return self._executor.map(work, inputs, [None], cpus=0)[0]

    def _save(self, folder: Path, pictures: Pictures) -> None:
        """Write each picture in its unit's folder, and a copy such as `front-prey.png` on top."""
        for name, content in pictures.items():
            path = Path(name)
            if unit := path.parent.name:
                with suppress(FileNotFoundError):
                    replace_file(folder / path, content, synced=False)
                name = f"{path.stem}-{unit}{path.suffix}"
            replace_file(self._run.path / name, content, synced=False)


def _draw_plots(plots: Sequence[PlotData], _: None) -> Pictures:
    from algatross.viz.plots import draw_plot

    return {plot.path: draw_plot(plot) for plot in plots}


def _record_videos(inputs: tuple[Any, ...], _: None) -> Pictures:
    from algatross.inference.loaded_run import LoadedRun
    from algatross.viz.episodes import record_unit_videos

    worker_context, config, checkpoint, external_teams = inputs
    worker_context.apply()
    with closing(LoadedRun(config, checkpoint, external_teams, render=True)) as loaded_run:
        return record_unit_videos(loaded_run, 1, config.video_format)
