"""Has a run's plots and videos made elsewhere, while training goes on, and files them."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from algatross.algorithms.placement import Inline, OnRay, meanwhile
from algatross.algorithms.trainer import Plan
from algatross.analysis.sketches import Curves, Sketch, add_to_curves, sketches_of
from algatross.children import SideProcess
from algatross.errors import AlgatrossError, Fault
from algatross.experiments.surroundings import surroundings_of
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.files import replace_file
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics
from algatross.runs.snapshot import Snapshot

Pictures = Mapping[str, bytes]
"""By path within an epoch's folder."""
PROGRESS = "progress.png"
_PROGRESS_INTERVAL = 30  # seconds


class Studio:
    """Pictures are Ray tasks, or with `inline` the work of another process. Neither sees a file."""

    def __init__(
        self,
        plan: Plan,
        run: RunFolder,
        placement: Inline,
        history: Sequence[Metrics],
        say: Callable[[str], None],
    ) -> None:
        self._plan, self._run, self._say, config = plan, run, say, plan.config
        self._plots = _Desk("plots", config.plot_interval_epochs, run, placement, say)
        self._videos = _Desk("videos", config.video_interval_epochs, run, placement, say)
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
        sketches = sketches_of(snapshot) if due else []
        stale = due and time.monotonic() - self._curves_drawn > _PROGRESS_INTERVAL
        if self._plots.interval and (stale or last):
            sketches.append(Sketch.of_curves(PROGRESS, self._curves))
            self._curves_drawn = time.monotonic()
        if sketches:
            self._held.append(partial(self._plots.order, epoch, _draw, lambda: sketches))
        if self._videos.is_due(epoch, last):
            self._held.append(partial(self._videos.order, epoch, _film, lambda: self._set(epoch)))
        # The first update need not share its cores with a process that imports matplotlib.
        while self._held and (snapshot.env_steps or last):
            self._held.pop(0)()

    def _set(self, epoch: int) -> tuple[Any, ...]:
        plan, checkpoint = self._plan, Checkpoint(self._run.epoch_folder(epoch)).loaded()
        inline = plan.config.ray.address == "inline"
        surroundings = surroundings_of(plan.config) if inline else plan.surroundings
        return surroundings, plan.config, checkpoint, plan.guests


class _Desk:
    """One kind of picture, in the order of the epochs."""

    def __init__(
        self,
        kind: str,
        interval: int,
        run: RunFolder,
        placement: Inline,
        say: Callable[[str], None],
    ) -> None:
        self.interval, self._kind, self._run, self._say = interval, kind, run, say
        self._placement, self._helper, self._queue = placement, SideProcess(), ThreadPoolExecutor(1)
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
        if not isinstance(self._placement, OnRay):
            return self._helper.call(work, material, None)

        def check() -> None:
            if self._closed:
                raise Fault("The run has stopped.")

        # The units hold every CPU, so a task that asked for one would never start.
        with meanwhile(check):
            return self._placement.tasks(work, material, [None], cpus=0)[0]

    def _file(self, folder: Path, pictures: Pictures) -> None:
        """In the unit's folder, and as the latest at the top: `front-prey.png`."""
        for name, content in pictures.items():
            path = Path(name)
            if unit := path.parent.name:
                with suppress(FileNotFoundError):
                    replace_file(folder / path, content, synced=False)
                name = f"{path.stem}-{unit}{path.suffix}"
            replace_file(self._run.path / name, content, synced=False)


def _draw(sketches: Sequence[Sketch], _: None) -> Pictures:
    from algatross.analysis.plots import drawn

    return {sketch.path: drawn(sketch) for sketch in sketches}


def _film(material: tuple[Any, ...], _: None) -> Pictures:
    from algatross.analysis.episodes import unit_videos
    from algatross.inference.stage import Stage

    surroundings, config, checkpoint, guests = material
    surroundings.adopt()
    with closing(Stage(config, checkpoint, guests, render=True)) as stage:
        return unit_videos(stage, 1, config.video_format)
