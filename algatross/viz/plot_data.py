"""Extracts the few numbers that a plot needs, so that another process can draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from algatross.core.snapshot import Snapshot
from algatross.policies.front import Front
from algatross.runs.metrics import Metrics, extract_headlines

Curves = dict[str, list[tuple[int, float]]]
"""Learning curves by title. Each point is a number of world steps, and the value at that time."""
_MAX_CURVES, _MAX_POINTS = 12, 500


@dataclass(frozen=True)
class PlotData:
    """Everything that `draw_plot` needs for one picture."""

    path: str
    """The path of the picture within its epoch's folder."""
    kind: Literal["archive", "front", "curves"]
    title: str
    arrays: Mapping[str, NDArray[Any]]
    labels: Sequence[str] = field(default=())

    @classmethod
    def from_front(cls, path: str, title: str, front: Front) -> Self:
        """Describe a plot of the front's scores."""
        arrays = {"scores": front.scores, "signs": front.signs, "ids": front.teams.ids}
        labels = [f"{name} ({each.goal})" for name, each in front.objectives.items()]
        return cls(path, "front", title, _copy_arrays(arrays), labels)

    @classmethod
    def from_curves(cls, path: str, curves: Curves) -> Self:
        """Describe a plot of learning curves.

        If there are too many, the last are kept: mainlands come last in the metrics, and matter
        most.
        """
        kept = list(curves.items())[-_MAX_CURVES:]
        arrays = {name: np.array(subsample(points, _MAX_POINTS)) for name, points in kept}
        return cls(path, "curves", "", arrays)


def collect_plot_data(snapshot: Snapshot) -> list[PlotData]:
    """Describe a plot of each island's archive and of each mainland's front."""
    plots = []
    for name, record in snapshot.islands.items():
        if "members.descriptors" in record.arrays:
            arrays = {key: record.arrays[f"members.{key}"] for key in ("descriptors", "fitness")}
            title = f"{name}: archive at epoch {snapshot.epoch}"
            plots.append(
                PlotData(f"islands/{name}/archive.png", "archive", title, _copy_arrays(arrays))
            )
    for name, record in snapshot.mainlands.items():
        path, title = f"mainlands/{name}/front.png", f"{name}: front at epoch {snapshot.epoch}"
        plots.append(PlotData.from_front(path, title, Front.from_record(record)))
    return plots


def add_to_curves(curves: Curves, metrics: Metrics) -> None:
    """Append an epoch's headline metrics to `curves`, in place."""
    for unit, name, value in extract_headlines(metrics):
        curves.setdefault(f"{unit}: {name}", []).append((metrics["env_steps"], value))


def subsample(items: Sequence[Any], limit: int) -> list[Any]:
    """Return at most `limit` evenly spaced items, always including the last."""
    indices = np.linspace(len(items) - 1, 0, min(limit, len(items))).round().astype(int)
    return [items[index] for index in indices[::-1]]


def _copy_arrays(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Copy the arrays, since a view would keep its whole snapshot in memory until it is drawn."""
    return {name: np.array(array) for name, array in arrays.items()}
