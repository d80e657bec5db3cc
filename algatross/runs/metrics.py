"""A line of metrics.jsonl, and the few of its values that sum an epoch up."""

from collections.abc import Mapping
from typing import Any

Metrics = Mapping[str, Any]


def headlines(metrics: Metrics) -> list[tuple[str, str, float]]:
    """Each island's best fitness, and each mainland's hypervolume or else its scores."""
    shown = []
    for key, value in metrics.items():
        unit, _, name = key.partition("/")
        if name in ("best_fitness", "hypervolume"):
            shown.append((unit, name.replace("_", " "), value))
        elif name.startswith("best/") and f"{unit}/hypervolume" not in metrics:
            shown.append((unit, name.removeprefix("best/"), value))
    return shown


def best_scores(metrics: Metrics) -> dict[str, dict[str, float]]:
    """By mainland, then by objective: the best that any team of its front scores."""
    scores: dict[str, dict[str, float]] = {}
    for key, value in metrics.items():
        unit, _, name = key.partition("/")
        if name.startswith("best/"):
            scores.setdefault(unit, {})[name.removeprefix("best/")] = value
    return scores
