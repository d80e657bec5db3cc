"""The few numbers that a plot needs, so that any process can draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from algatross.core.snapshot import Snapshot
from algatross.policies.front import Front
from algatross.runs.metrics import Metrics, headlines

Curves = dict[str, list[tuple[int, float]]]
"""By title: world steps, and the value there."""
_MOST_CURVES, _MOST_POINTS = 12, 500


@dataclass(frozen=True)
class PlotData:
    path: str
    """Of the picture, within its epoch's folder."""
    kind: Literal["archive", "front", "curves"]
    title: str
    arrays: Mapping[str, NDArray[Any]]
    labels: Sequence[str] = field(default=())

    @classmethod
    def of_front(cls, path: str, title: str, front: Front) -> Self:
        arrays = {"scores": front.scores, "signs": front.signs, "ids": front.teams.ids}
        labels = [f"{name} ({each.goal})" for name, each in front.objectives.items()]
        return cls(path, "front", title, _copied(arrays), labels)

    @classmethod
    def of_curves(cls, path: str, curves: Curves) -> Self:
        """Mainlands come last in the metrics, and matter most."""
        kept = list(curves.items())[-_MOST_CURVES:]
        arrays = {name: np.array(evenly(points, _MOST_POINTS)) for name, points in kept}
        return cls(path, "curves", "", arrays)


def collect_plot_data(snapshot: Snapshot) -> list[PlotData]:
    sketches = []
    for name, record in snapshot.islands.items():
        if "members.descriptors" in record.arrays:
            arrays = {key: record.arrays[f"members.{key}"] for key in ("descriptors", "fitness")}
            title = f"{name}: archive at epoch {snapshot.epoch}"
            sketches.append(
                PlotData(f"islands/{name}/archive.png", "archive", title, _copied(arrays))
            )
    for name, record in snapshot.mainlands.items():
        path, title = f"mainlands/{name}/front.png", f"{name}: front at epoch {snapshot.epoch}"
        sketches.append(PlotData.of_front(path, title, Front.from_record(record)))
    return sketches


def add_to_curves(curves: Curves, metrics: Metrics) -> None:
    for unit, name, value in headlines(metrics):
        curves.setdefault(f"{unit}: {name}", []).append((metrics["env_steps"], value))


def evenly(items: Sequence[Any], most: int) -> list[Any]:
    """At most so many, evenly spread, with the last always among them."""
    places = np.linspace(len(items) - 1, 0, min(most, len(items))).round().astype(int)
    return [items[place] for place in places[::-1]]


def _copied(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """A view would keep its whole snapshot in memory while it waits to be drawn."""
    return {name: np.array(array) for name, array in arrays.items()}
