"""Pictures of an epoch's archives and fronts.

Making a figure and its ticks takes longer than drawing it, so each kind is made once and refilled.
"""

import io
import threading
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from algatross.runs.checkpoints import Checkpoint
from algatross.runs.files import replace_file
from algatross.runs.fronts import Front, read_front

_LABELLED = 20  # With more points than this, their ids would hide them.
_TICKS = 5
_ONE_AT_A_TIME = threading.Lock()


def plot_epoch(folder: Path) -> None:
    """Write each island's archive.png and each mainland's front.png."""
    checkpoint = Checkpoint(folder)
    with _ONE_AT_A_TIME:
        for name in checkpoint.units["islands"]:
            arrays = checkpoint.record("islands", name).arrays
            if "members.descriptors" in arrays:
                axes = _axes("archive", f"{name}: archive at epoch {checkpoint.epoch}")
                _draw_archive(axes, arrays["members.descriptors"], arrays["members.fitness"])
                _save(axes, folder / "islands" / name / "archive.png")
        for name in checkpoint.units["mainlands"]:
            front = read_front(checkpoint, name)
            paired = len(front.objectives) == 2
            title = f"{name}: front at epoch {checkpoint.epoch}"
            axes = _axes("pair" if paired else "side by side", title)
            (_draw_pair if paired else _draw_side_by_side)(axes, front)
            _save(axes, folder / "mainlands" / name / "front.png")


def _draw_archive(
    axes: Axes, descriptors: NDArray[np.float64], fitness: NDArray[np.float64]
) -> None:
    """Members in the first two dimensions of descriptor space, coloured by fitness."""
    flat = descriptors.shape[1] == 1
    places = np.stack([descriptors[:, 0], fitness if flat else descriptors[:, 1]], 1)
    (points,) = axes.collections
    points.set_offsets(places)
    points.set_array(fitness)
    slack = 0 if np.ptp(fitness) else 0.5
    points.set_clim(fitness.min() - slack, fitness.max() + slack)
    axes.set(xlabel="descriptor 0", ylabel="fitness" if flat else "descriptor 1")
    axes.update_datalim(places)


def _draw_pair(axes: Axes, front: Front) -> None:
    """Two objectives against each other."""
    across, up = _labels(front)
    axes.plot(*front.scores.T, "o:")
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    _name_teams(axes, front, front.scores)


def _draw_side_by_side(axes: Axes, front: Front) -> None:
    """A line for each team, across any number of objectives."""
    labels, gains = _labels(front), front.scores * front.signs
    span = np.ptp(gains, axis=0)
    heights = np.where(span > 0, (gains - gains.min(0)) / np.where(span > 0, span, 1), 1)
    axes.plot(heights.T, "o-", alpha=0.7)
    worst, best = gains.min(0) * front.signs, gains.max(0) * front.signs
    spans = [
        f"{a:.4g} to {b:.4g}" if a != b else f"{a:.4g}" for a, b in zip(worst, best, strict=True)
    ]
    ticks = [f"{label}\n{span}" for label, span in zip(labels, spans, strict=True)]
    axes.set_xticks(range(len(labels)), ticks, fontsize=8, parse_math=False)
    axes.set_yticks([0, 1], ["worst", "best"])
    ends = np.stack([np.full(len(heights), len(labels) - 1), heights[:, -1]], 1)
    _name_teams(axes, front, ends)


def _labels(front: Front) -> list[str]:
    return [f"{name} ({each.goal})" for name, each in front.objectives.items()]


def _name_teams(axes: Axes, front: Front, places: NDArray[np.float64]) -> None:
    if len(places) <= _LABELLED:
        for team, (x, y) in zip(front.teams.ids.tolist(), places, strict=True):
            axes.annotate(str(team), (x, y), (4, 4), textcoords="offset points", fontsize=7)


def _axes(kind: str, title: str) -> Axes:
    """This kind's axes, with nothing left of their last picture."""
    axes = _made(kind)
    for artist in [*axes.lines, *axes.texts]:
        artist.remove()
    axes.set_prop_cycle(None)
    axes.relim()
    axes.ignore_existing_data_limits = True
    axes.set_title(title, y=1, parse_math=False)  # Given its place, it measures no ticks.
    return axes


@cache
def _made(kind: str) -> Axes:
    figure = Figure(figsize=(5.5, 4), dpi=100)
    FigureCanvasAgg(figure)
    axes = figure.add_axes((0.15, 0.14, 0.79, 0.77))
    axes.locator_params(nbins=_TICKS)
    if kind == "archive":
        bar = figure.colorbar(axes.scatter([], [], s=60, c=[]), label="fitness")
        bar.ax.set_title("", y=1)
    else:
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    return axes


def _save(axes: Axes, path: Path) -> None:
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    axes.autoscale_view()
    canvas, picture = axes.figure.canvas, io.BytesIO()
    assert isinstance(canvas, FigureCanvasAgg)
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels.save(picture, "png", compress_level=2)
    replace_file(path, picture.getvalue())
