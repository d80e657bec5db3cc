"""Has a run's plots and videos made elsewhere, while training goes on, and files them."""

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
from algatross.distributed.ray_executor import RayExecutor, poll_callback
from algatross.experiments.context import build_worker_context
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.files import replace_file
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics
from algatross.viz.plot_data import Curves, PlotData, add_to_curves, collect_plot_data

Pictures = Mapping[str, bytes]
"""By path within an epoch's folder."""
PROGRESS = "progress.png"
_PROGRESS_INTERVAL = 30  # seconds


class MediaWriter:
    """Pictures are Ray tasks, or with `inline` the work of another process. Neither sees a file."""

    def __init__(
        self,
        plan: Plan,
        run: RunFolder,
        executor: Executor,
        history: Sequence[Metrics],
        say: Callable[[str], None],
    ) -> None:
        self._plan, self._run, self._say, config = plan, run, say, plan.config
        self._plots = _RenderQueue("plots", config.plot_interval_epochs, run, executor, say)
        self._videos = _RenderQueue("videos", config.video_interval_epochs, run, executor, say)
        self._curves: Curves = {}
        self._curves_drawn = time.monotonic()
        self._held: list[Callable[[], None]] = []
        for metrics in history:
            add_to_curves(self._curves, metrics)

    def notice(self, snapshot: Snapshot, metrics: Metrics) -> None:
        add_to_curves(self._curves, metrics)
        if self._run.epoch_folder(snapshot.epoch).exists():
            self._order(snapshot, last=False)

    def catch_up(self, snapshot: Snapshot) -> None:
        """For the checkpoint that a run goes on from, if it was stopped before its plots came."""
        if not any(self._run.epoch_folder(snapshot.epoch).glob("*/*/*.png")):
            self._order(snapshot, last=False)

    def finish(self, snapshot: Snapshot) -> None:
        """Returns when the last checkpoint has its pictures too."""
        self._order(snapshot, last=True)
        self._plots.wait()
        self._videos.wait()

    def close(self) -> None:
        """Gives up what is left."""
        self._plots.close()
        self._videos.close()

    def _order(self, snapshot: Snapshot, last: bool) -> None:
        epoch = snapshot.epoch
        due = self._plots.is_due(epoch, last)
        sketches = collect_plot_data(snapshot) if due else []
        stale = due and time.monotonic() - self._curves_drawn > _PROGRESS_INTERVAL
        if self._plots.interval and (stale or last):
            sketches.append(PlotData.from_curves(PROGRESS, self._curves))
            self._curves_drawn = time.monotonic()
        if sketches:
            self._held.append(partial(self._plots.order, epoch, _draw, lambda: sketches))
        if self._videos.is_due(epoch, last):
            self._held.append(partial(self._videos.order, epoch, _film, lambda: self._set(epoch)))
        # The first update need not share its cores with a process that imports matplotlib.
        while self._held and (snapshot.env_steps or last):
            self._held.pop(0)()

    def _set(self, epoch: int) -> tuple[Any, ...]:
        plan, checkpoint = self._plan, Checkpoint(self._run.epoch_folder(epoch)).load_into_memory()
        inline = plan.config.ray.address == "inline"
        worker_context = build_worker_context(plan.config) if inline else plan.worker_context
        return worker_context, plan.config, checkpoint, plan.external_teams


class _RenderQueue:
    """One kind of picture, in the order of the epochs."""

    def __init__(
        self,
        kind: str,
        interval: int,
        run: RunFolder,
        executor: Executor,
        say: Callable[[str], None],
    ) -> None:
        self.interval, self._kind, self._run, self._say = interval, kind, run, say
        self._executor, self._helper, self._queue = executor, ChildProcess(), ThreadPoolExecutor(1)
        self._ordered: int | None = None
        self._closed, self._complaint = False, ""

    def is_due(self, epoch: int, last: bool) -> bool:
        """It counts as ordered from then on."""
        if not self.interval or epoch == self._ordered:
            return False
        if self._ordered is None:
            earlier = [each for each in self._run.epochs() if each < epoch]
            self._ordered = earlier[-1] if earlier else -1
        if due := last or epoch // self.interval > self._ordered // self.interval:
            self._ordered = epoch
        return due

    def order(self, epoch: int, work: Callable[..., Pictures], material: Callable[[], Any]) -> None:
        self._queue.submit(self._deliver, self._run.epoch_folder(epoch), work, material)

    def wait(self) -> None:
        self._queue.submit(int).result()

    def close(self) -> None:
        self._closed = True
        self._helper.close()
        self._queue.shutdown(cancel_futures=True)

    def _deliver(
        self, folder: Path, work: Callable[..., Pictures], material: Callable[[], Any]
    ) -> None:
        try:
            if folder.exists():  # Retention may have taken it by now.
                self._file(folder, self._made(work, material()))
        except Exception as error:
            cause = getattr(error, "cause", error)  # Ray wraps what a task raises.
            cause = str(cause) if isinstance(cause, AlgatrossError) else repr(cause)
            if not self._closed and folder.exists() and cause != self._complaint:
                self._say(f"Warning: the {self._kind} of {folder} failed: {cause}")
                self._complaint = cause

    def _made(self, work: Callable[..., Pictures], material: Any) -> Pictures:
        if not isinstance(self._executor, RayExecutor):
            return self._helper.call(work, material, None)

        def check() -> None:
            if self._closed:
                raise Fault("The run has stopped.")

        # The units hold every CPU, so a task that asked for one would never start.
        with poll_callback(check):
            return self._executor.map(work, material, [None], cpus=0)[0]

    def _file(self, folder: Path, pictures: Pictures) -> None:
        """In the unit's folder, and as the latest at the top: `front-prey.png`."""
        for name, content in pictures.items():
            path = Path(name)
            if unit := path.parent.name:
                with suppress(FileNotFoundError):
                    replace_file(folder / path, content, synced=False)
                name = f"{path.stem}-{unit}{path.suffix}"
            replace_file(self._run.path / name, content, synced=False)


def _draw(sketches: Sequence[PlotData], _: None) -> Pictures:
    from algatross.viz.plots import draw_plot

    return {sketch.path: draw_plot(sketch) for sketch in sketches}


def _film(material: tuple[Any, ...], _: None) -> Pictures:
    from algatross.inference.loaded_run import LoadedRun
    from algatross.viz.episodes import record_unit_videos

    worker_context, config, checkpoint, external_teams = material
    worker_context.apply()
    with closing(LoadedRun(config, checkpoint, external_teams, render=True)) as loaded_run:
        return record_unit_videos(loaded_run, 1, config.video_format)
