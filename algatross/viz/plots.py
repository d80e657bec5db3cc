"""Draws archives, fronts and learning curves with Matplotlib.

Making a figure and its ticks takes longer than drawing it, so the figures for archives and fronts
are made once and reused.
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

_MAX_LABELLED = 20  # With more points than this, their ids would hide them.
_TICKS = 5
_COLUMNS = 3


def draw_plot(plot_data: PlotData) -> bytes:
    """Draw a plot, and return it as the bytes of a PNG file."""
    if plot_data.kind == "curves":
        return encode_png(_draw_curves(plot_data))
    kind = "pair" if len(plot_data.labels) == 2 else plot_data.kind
    axes = _reuse_axes(kind, plot_data.title)
    (_draw_archive if kind == "archive" else draw_front)(axes, plot_data)
    axes.autoscale_view()
    assert isinstance(axes.figure, Figure)
    return encode_png(axes.figure)


def encode_png(figure: Figure) -> bytes:
    """Render a figure, and return it as the bytes of a PNG file."""
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    canvas, picture = figure.canvas, io.BytesIO()
    canvas = canvas if isinstance(canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels.save(picture, "png", compress_level=2)
    return picture.getvalue()


def choose_steps(sign: float) -> str:
    """Return the style that joins a front's points, in order of an x of this sign, by steps.

    Steps bound what the teams attain, where a slope would claim points that no team has.
    """
    return "steps-pre" if sign > 0 else "steps-post"


def draw_front(axes: Axes, plot_data: PlotData, marked: int | None = None) -> None:
    """Draw a front: two objectives as a scatter plot, any other number in parallel coordinates.

    If a row is `marked`, it is highlighted and the others are grey.
    """
    scores, signs, labels = plot_data.arrays["scores"], plot_data.arrays["signs"], plot_data.labels
    colour = None if marked is None else "0.7"
    if len(labels) == 2:
        by_x = scores[np.argsort(scores[:, 0])]
        axes.plot(*by_x.T, "o:", color=colour, drawstyle=choose_steps(signs[0]))
        axes.plot(*scores[[] if marked is None else [marked]].T, "o", color="C3", markersize=9)
        axes.set_xlabel(labels[0], parse_math=False)
        axes.set_ylabel(labels[1], parse_math=False)
        positions = scores
    else:
        maximised = scores * signs
        span = np.ptp(maximised, axis=0)
        heights = np.where(
            span > 0, (maximised - maximised.min(0)) / np.where(span > 0, span, 1), 1
        )
        axes.plot(heights.T, "o-", alpha=0.7, color=colour)
        if marked is not None:
            axes.plot(heights[marked], "o-", color="C3")
        ends = zip(maximised.min(0) * signs, maximised.max(0) * signs, strict=True)
        spans = [f"{a:.4g} to {b:.4g}" if a != b else f"{a:.4g}" for a, b in ends]
        ticks = [f"{label}\n{span}" for label, span in zip(labels, spans, strict=True)]
        axes.set_xticks(range(len(labels)), ticks, fontsize=8, parse_math=False)
        axes.set_yticks([0, 1], ["worst", "best"])
        positions = np.stack([np.full(len(heights), len(labels) - 1), heights[:, -1]], 1)
    if marked is None:
        _label_teams(axes, plot_data.arrays["ids"], positions)


def _draw_archive(axes: Axes, plot_data: PlotData) -> None:
    """Plot the members by their first two descriptors, and colour them by fitness."""
    descriptors, fitness = plot_data.arrays["descriptors"], plot_data.arrays["fitness"]
    flat = descriptors.shape[1] == 1
    positions = np.stack([descriptors[:, 0], fitness if flat else descriptors[:, 1]], 1)
    (points,) = axes.collections
    points.set_offsets(positions)
    points.set_array(fitness)
    slack = 0 if np.ptp(fitness) else 0.5
    points.set_clim(fitness.min() - slack, fitness.max() + slack)
    axes.set(xlabel="descriptor 0", ylabel="fitness" if flat else "descriptor 1")
    axes.update_datalim(positions)


def _draw_curves(plot_data: PlotData) -> Figure:
    columns = min(len(plot_data.arrays), _COLUMNS)
    rows = math.ceil(len(plot_data.arrays) / columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows), dpi=100, layout="constrained")
    for number, (title, points) in enumerate(plot_data.arrays.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.plot(*points.T, ".-" if len(points) < 50 else "-")
        axes.set_title(title, parse_math=False, fontsize=10)
        axes.set_xlabel("world steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=_TICKS)
        axes.grid(alpha=0.3)
    return figure


def _label_teams(axes: Axes, ids: NDArray[np.int64], positions: NDArray[np.float64]) -> None:
    if len(positions) <= _MAX_LABELLED:
        for team, (x, y) in zip(ids.tolist(), positions, strict=True):
            axes.annotate(str(team), (x, y), (4, 4), textcoords="offset points", fontsize=7)


def _reuse_axes(kind: str, title: str) -> Axes:
    """Return the cached axes for this kind of plot, cleared of their last picture."""
    axes = _make_axes(kind)
    for artist in [*axes.lines, *axes.texts]:
        artist.remove()
    axes.set_prop_cycle(None)
    axes.relim()
    axes.ignore_existing_data_limits = True
    # With an explicit `y`, Matplotlib need not measure the ticks in order to place the title.
    axes.set_title(title, y=1, parse_math=False)
    return axes


@cache
def _make_axes(kind: str) -> Axes:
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
