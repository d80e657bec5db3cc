"""Pictures of an epoch's archives and fronts."""

import io
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from algatross.runs.checkpoints import Checkpoint
from algatross.runs.files import replace_file
from algatross.runs.fronts import Front, read_front

_LABELLED = 20  # With more points than this, their ids would hide them.


def plot_epoch(folder: Path) -> None:
    """Write each island's archive.png and each mainland's front.png."""
    checkpoint = Checkpoint(folder)
    for name in checkpoint.units["islands"]:
        arrays = checkpoint.record("islands", name).arrays
        if "members.descriptors" in arrays:
            axes = _axes(f"{name}: archive at epoch {checkpoint.epoch}")
            draw_archive(axes, arrays["members.descriptors"], arrays["members.fitness"])
            _save(axes, folder / "islands" / name / "archive.png")
    for name in checkpoint.units["mainlands"]:
        axes = _axes(f"{name}: front at epoch {checkpoint.epoch}")
        draw_front(axes, read_front(checkpoint, name))
        _save(axes, folder / "mainlands" / name / "front.png")


def draw_archive(
    axes: Axes, descriptors: NDArray[np.float64], fitness: NDArray[np.float64]
) -> None:
    """Members in the first two dimensions of descriptor space, coloured by fitness."""
    flat = descriptors.shape[1] == 1
    points = axes.scatter(
        descriptors[:, 0], fitness if flat else descriptors[:, 1], s=60, c=fitness
    )
    axes.set(xlabel="descriptor 0", ylabel="fitness" if flat else "descriptor 1")
    axes.figure.colorbar(points, label="fitness")


def draw_front(axes: Axes, front: Front) -> None:
    """Two objectives against each other; any other number of them side by side."""
    labels = [f"{name} ({each.goal})" for name, each in front.objectives.items()]
    ids = front.teams.ids.tolist()
    if len(labels) == 2:
        axes.plot(*front.scores.T, "o:")
        axes.set_xlabel(labels[0], parse_math=False)
        axes.set_ylabel(labels[1], parse_math=False)
        ends = front.scores
    else:
        gains = front.scores * front.signs
        span = np.ptp(gains, axis=0)
        heights = np.where(span > 0, (gains - gains.min(0)) / np.where(span > 0, span, 1), 1)
        axes.plot(heights.T, "o-", alpha=0.7)
        worst, best = gains.min(0) * front.signs, gains.max(0) * front.signs
        spans = [
            f"{a:.4g} to {b:.4g}" if a != b else f"{a:.4g}"
            for a, b in zip(worst, best, strict=True)
        ]
        ticks = [f"{label}\n{span}" for label, span in zip(labels, spans, strict=True)]
        axes.set_xticks(range(len(labels)), ticks, fontsize=8, parse_math=False)
        axes.set_yticks([0, 1], ["worst", "best"])
        ends = np.stack([np.full(len(ids), len(labels) - 1), heights[:, -1]], 1)
    for team, (x, y) in zip(ids, ends, strict=True) if len(ids) <= _LABELLED else ():
        axes.annotate(str(team), (x, y), (4, 4), textcoords="offset points", fontsize=7)
    axes.margins(0.1)
    axes.grid(alpha=0.3)


def _axes(title: str) -> Axes:
    axes = Figure(figsize=(5.5, 4), dpi=100).add_axes((0.15, 0.14, 0.79, 0.77))
    axes.set_title(title, parse_math=False)
    return axes


def _save(axes: Axes, path: Path) -> None:
    picture = io.BytesIO()
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    assert isinstance(axes.figure, Figure)
    FigureCanvasAgg(axes.figure).print_png(picture)
    replace_file(path, picture.getvalue())
