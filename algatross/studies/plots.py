"""Draws the plots that compare a study's methods.

Each plot is saved as a PNG and a PDF at `stem`, a path without a suffix. `methods` lists every
method of the study, so that a method has the same colour and marker in all plots.
"""

import io
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from numpy.typing import NDArray

from algatross.runs.files import replace_file
from algatross.studies.statistics import Estimate
from algatross.viz.plots import choose_steps

Scores = NDArray[np.float64]
_MARKERS = "osD^vP*"
_LINES = ("-", "--", ":")
_COLOURS = 10
_COLUMNS = 3


@dataclass(frozen=True)
class ReferenceMarkers:
    """The points that are drawn beside the methods' fronts, for comparison."""

    random_play: Scores
    true_front: Scores | None


def plot_curves(
    stem: Path,
    title: str,
    labels: tuple[str, str],
    curves: Mapping[str, Sequence[tuple[float, Estimate]]],
    methods: Sequence[str],
) -> None:
    """Plot each method's share of hypervolume against steps or seconds, with its interval.

    `labels` holds the labels of the x and y axes.
    """
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    for name, curve in curves.items():
        positions, style = [position for position, _ in curve], _choose_style(name, methods)
        axes.plot(positions, [x.value for _, x in curve], markersize=3, label=name, **style)
        low, high = np.array([(x.low, x.high) for _, x in curve], float).T
        axes.fill_between(positions, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.set_xlim(left=0)
    if axes.get_xlim()[1] >= 1e4:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label_axes(axes, *labels)
    _save(figure, stem, title)


def plot_fronts(
    stem: Path,
    title: str,
    labels: Sequence[str],
    signs: Scores,
    fronts: Mapping[str, Sequence[Scores]],
    markers: ReferenceMarkers,
    methods: Sequence[str],
) -> None:
    """Plot each method's fronts, with one panel for each pair of objectives.

    `labels` names the objectives. `fronts` holds a front for each seed of each method, sorted from
    worst to best. The median seed's front is drawn in full, and the others faintly.
    """
    pairs = list(itertools.combinations(range(len(labels)), 2)) or [(0, 0)]
    columns = min(len(pairs), _COLUMNS)
    rows = math.ceil(len(pairs) / columns)
    figure = Figure(figsize=(2.5 + 4.5 * columns, 4 * rows), layout="constrained")
    for panel, pair in enumerate(pairs, 1):
        axes = figure.add_subplot(rows, columns, panel)
        for name, seed_fronts in fronts.items():
            style, median = _choose_style(name, methods), seed_fronts[(len(seed_fronts) - 1) // 2]
            faint: dict[str, Any] = style | {"linestyle": "", "alpha": 0.25, "markeredgewidth": 0}
            axes.plot(*np.concatenate(seed_fronts)[:, pair].T, markersize=4, **faint)
            # Neighbours in a projection need not be neighbours on the front.
            style["linestyle"] = style["linestyle"] if len(labels) == 2 else ""
            style["drawstyle"] = choose_steps(signs[0])
            points = median[np.argsort(median[:, pair[0]])][:, pair]
            axes.plot(*points.T, markersize=4.5, linewidth=1, label=name, zorder=3, **style)
        if markers.true_front is not None:
            points = markers.true_front[:, pair]
            axes.plot(*points.T, "k+", markersize=4, label="true front", zorder=4)
        axes.plot(*markers.random_play[:, pair].T, "kx", label="random play", zorder=4)
        axes.locator_params(nbins=6)
        _label_axes(axes, labels[pair[0]], labels[pair[1]])
    _save(figure, stem, f"{title}: the median seed, and the others faintly")


def plot_attainment(
    stem: Path,
    title: str,
    labels: Sequence[str],
    signs: Scores,
    surfaces: Mapping[str, Mapping[str, Scores]],
    methods: Sequence[str],
) -> None:
    """Plot each method's median attainment surface, in a band from its worst to its best."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    corners = np.concatenate([x for own in surfaces.values() for x in own.values()]) * signs
    edge = corners.min(0) - 0.05 * np.where(np.ptp(corners, 0) > 0, np.ptp(corners, 0), 1)
    for name, own in surfaces.items():
        style: dict[str, Any] = _choose_style(name, methods) | {"marker": ""}
        best, median, worst = (_trace_steps(x * signs, edge) * signs for x in own.values())
        axes.plot(*median.T, label=name, **style)
        axes.fill(*np.concatenate([best, worst[::-1]]).T, color=style["color"], alpha=0.15, lw=0)
    _label_axes(axes, *labels)
    _save(figure, stem, f"{title}: what half of the seeds attain, from all of them to any one")


def _trace_steps(corners: Scores, edge: Scores) -> Scores:
    """Return the outline of what maximised points dominate, between two edges of a plot."""
    x, y = corners[np.argsort(corners[:, 0])].T
    return np.c_[np.r_[edge[0], x.repeat(2)], np.r_[y.repeat(2), edge[1]]]


def _choose_style(name: str, methods: Sequence[str]) -> dict[str, Any]:
    number = methods.index(name)
    return {
        "color": f"C{number % _COLOURS}",
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _LINES[number // _COLOURS % len(_LINES)],
    }


def _label_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label)
    axes.grid(alpha=0.3)


def _save(figure: Figure, stem: Path, title: str) -> None:
    # Collect the legend's entries here, since matplotlib omits names that start with an underscore.
    lines = [x for x in figure.axes[0].lines if not str(x.get_label()).startswith("_child")]
    names = [f" {line.get_label()}" for line in lines]
    figure.legend(lines, names, loc="outside right center", frameon=False, fontsize=9)
    figure.suptitle(title)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            picture = io.BytesIO()
            figure.savefig(picture, format=suffix, dpi=130, metadata=metadata)
            figure.set_layout_engine("none")  # Reuse the PNG's layout for the PDF.
            replace_file(stem.with_suffix(f".{suffix}"), picture.getvalue())
