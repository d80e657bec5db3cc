"""Pictures of archives, fronts and learning curves.

Making a figure and its ticks takes longer than drawing it, so each kind is made once and refilled.
"""

import io
import math
import warnings
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray
from PIL import Image

from algatross.viz.plot_data import PlotData

_LABELLED = 20  # With more points than this, their ids would hide them.
_TICKS = 5
_COLUMNS = 3


def draw_plot(sketch: PlotData) -> bytes:
    """As a PNG."""
    if sketch.kind == "curves":
        return png(_curves(sketch))
    kind = "pair" if len(sketch.labels) == 2 else sketch.kind
    axes = _axes(kind, sketch.title)
    (_draw_archive if kind == "archive" else draw_front)(axes, sketch)
    axes.autoscale_view()
    assert isinstance(axes.figure, Figure)
    return png(axes.figure)


def png(figure: Figure) -> bytes:
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    canvas, picture = figure.canvas, io.BytesIO()
    canvas = canvas if isinstance(canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels.save(picture, "png", compress_level=2)
    return picture.getvalue()


def draw_front(axes: Axes, sketch: PlotData, marked: int | None = None) -> None:
    """Two objectives against each other, or a line for each team across any other number.

    A `marked` row stands out, and the rest are grey.
    """
    scores, signs, labels = sketch.arrays["scores"], sketch.arrays["signs"], sketch.labels
    colour = None if marked is None else "0.7"
    if len(labels) == 2:
        axes.plot(*scores.T, "o:", color=colour)
        axes.plot(*scores[[] if marked is None else [marked]].T, "o", color="C3", markersize=9)
        axes.set_xlabel(labels[0], parse_math=False)
        axes.set_ylabel(labels[1], parse_math=False)
        places = scores
    else:
        gains = scores * signs
        span = np.ptp(gains, axis=0)
        heights = np.where(span > 0, (gains - gains.min(0)) / np.where(span > 0, span, 1), 1)
        axes.plot(heights.T, "o-", alpha=0.7, color=colour)
        if marked is not None:
            axes.plot(heights[marked], "o-", color="C3")
        ends = zip(gains.min(0) * signs, gains.max(0) * signs, strict=True)
        spans = [f"{a:.4g} to {b:.4g}" if a != b else f"{a:.4g}" for a, b in ends]
        ticks = [f"{label}\n{span}" for label, span in zip(labels, spans, strict=True)]
        axes.set_xticks(range(len(labels)), ticks, fontsize=8, parse_math=False)
        axes.set_yticks([0, 1], ["worst", "best"])
        places = np.stack([np.full(len(heights), len(labels) - 1), heights[:, -1]], 1)
    if marked is None:
        _name_teams(axes, sketch.arrays["ids"], places)


def _draw_archive(axes: Axes, sketch: PlotData) -> None:
    """Members in the first two dimensions of descriptor space, coloured by fitness."""
    descriptors, fitness = sketch.arrays["descriptors"], sketch.arrays["fitness"]
    flat = descriptors.shape[1] == 1
    places = np.stack([descriptors[:, 0], fitness if flat else descriptors[:, 1]], 1)
    (points,) = axes.collections
    points.set_offsets(places)
    points.set_array(fitness)
    slack = 0 if np.ptp(fitness) else 0.5
    points.set_clim(fitness.min() - slack, fitness.max() + slack)
    axes.set(xlabel="descriptor 0", ylabel="fitness" if flat else "descriptor 1")
    axes.update_datalim(places)


def _curves(sketch: PlotData) -> Figure:
    columns = min(len(sketch.arrays), _COLUMNS)
    rows = math.ceil(len(sketch.arrays) / columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows), dpi=100, layout="constrained")
    for number, (title, points) in enumerate(sketch.arrays.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.plot(*points.T, ".-" if len(points) < 50 else "-")
        axes.set_title(title, parse_math=False, fontsize=10)
        axes.set_xlabel("world steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=_TICKS)
        axes.grid(alpha=0.3)
    return figure


def _name_teams(axes: Axes, ids: NDArray[np.int64], places: NDArray[np.float64]) -> None:
    if len(places) <= _LABELLED:
        for team, (x, y) in zip(ids.tolist(), places, strict=True):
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
