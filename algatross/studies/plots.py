"""Pictures that compare methods, as PNG and PDF.

`methods` lists every method of the study, so that each looks the same in all pictures.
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

Scores = NDArray[np.float64]
_MARKERS = "osD^vP*"
_LINES = ("-", "--", ":")
_COLOURS = 10
_COLUMNS = 3


@dataclass(frozen=True)
class Landmarks:
    random_play: Scores
    true_front: Scores | None


def plot_curves(
    stem: Path,
    title: str,
    labels: tuple[str, str],
    curves: Mapping[str, Sequence[tuple[float, Estimate]]],
    methods: Sequence[str],
) -> None:
    """A share against steps or seconds, with its interval."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot()
    for name, curve in curves.items():
        marks, style = [mark for mark, _ in curve], _style(name, methods)
        axes.plot(marks, [x.value for _, x in curve], markersize=3, label=name, **style)
        low, high = np.array([(x.low, x.high) for _, x in curve], float).T
        axes.fill_between(marks, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.set_xlim(left=0)
    if axes.get_xlim()[1] >= 1e4:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label(axes, *labels)
    _save(figure, stem, title)


def plot_fronts(
    stem: Path,
    title: str,
    labels: Sequence[str],
    fronts: Mapping[str, Sequence[Scores]],
    landmarks: Landmarks,
    methods: Sequence[str],
) -> None:
    """A panel per pair of objectives. Each method's fronts come worst first.

    The median one is drawn in full, and the others faintly.
    """
    pairs = list(itertools.combinations(range(len(labels)), 2)) or [(0, 0)]
    columns = min(len(pairs), _COLUMNS)
    rows = math.ceil(len(pairs) / columns)
    figure = Figure(figsize=(2.5 + 4.5 * columns, 4 * rows), layout="constrained")
    for place, pair in enumerate(pairs, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, own in fronts.items():
            style, median = _style(name, methods), own[(len(own) - 1) // 2]
            faint: dict[str, Any] = style | {"linestyle": "", "alpha": 0.25, "markeredgewidth": 0}
            axes.plot(*np.concatenate(own)[:, pair].T, markersize=4, **faint)
            # Neighbours in a projection need not be neighbours on the front.
            style["linestyle"] = style["linestyle"] if len(labels) == 2 else ""
            points = median[np.argsort(median[:, pair[0]])][:, pair]
            axes.plot(*points.T, markersize=4.5, linewidth=1, label=name, zorder=3, **style)
        if landmarks.true_front is not None:
            points = landmarks.true_front[:, pair]
            axes.plot(*points.T, "k+", markersize=4, label="true front", zorder=4)
        axes.plot(*landmarks.random_play[:, pair].T, "kx", label="random play", zorder=4)
        axes.locator_params(nbins=6)
        _label(axes, labels[pair[0]], labels[pair[1]])
    _save(figure, stem, f"{title}: the median seed, and the others faintly")


def _style(name: str, methods: Sequence[str]) -> dict[str, Any]:
    number = methods.index(name)
    return {
        "color": f"C{number % _COLOURS}",
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _LINES[number // _COLOURS % len(_LINES)],
    }


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across)
    axes.set_ylabel(up)
    axes.grid(alpha=0.3)


def _save(figure: Figure, stem: Path, title: str) -> None:
    # Found by matplotlib itself, a name that starts with an underscore would be left out.
    lines = [x for x in figure.axes[0].lines if not str(x.get_label()).startswith("_child")]
    names = [f" {line.get_label()}" for line in lines]
    figure.legend(lines, names, loc="outside right center", frameon=False, fontsize=9)
    figure.suptitle(title)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            picture = io.BytesIO()
            figure.savefig(picture, format=suffix, dpi=130, metadata=metadata)
            figure.set_layout_engine("none")  # Laid out once, for both.
            replace_file(stem.with_suffix(f".{suffix}"), picture.getvalue())
