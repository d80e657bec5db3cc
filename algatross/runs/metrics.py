"""Picks out the values that summarise an epoch from its line of `metrics.jsonl`."""

from collections.abc import Mapping
from typing import Any

Metrics = Mapping[str, Any]
"""One line of `metrics.jsonl`. A unit's metrics have keys of the form `<unit>/<metric>`."""


def extract_headlines(metrics: Metrics) -> list[tuple[str, str, float]]:
    """Return the metrics that summarise an epoch, as (unit, label, value).

    These are each island's best fitness and each mainland's hypervolume. A mainland that has no
    hypervolume gives its best score on each objective instead.
    """
    shown = []
    for key, value in metrics.items():
        unit, _, name = key.partition("/")
        if name in ("best_fitness", "hypervolume"):
            shown.append((unit, name.replace("_", " "), value))
        elif name.startswith("best/") and f"{unit}/hypervolume" not in metrics:
            shown.append((unit, name.removeprefix("best/"), value))
    return shown


def extract_best_scores(metrics: Metrics) -> dict[str, dict[str, float]]:
    """Return the best score of any team on the front, by mainland and then by objective."""
    scores: dict[str, dict[str, float]] = {}
    for key, value in metrics.items():
        unit, _, name = key.partition("/")
        if name.startswith("best/"):
            scores.setdefault(unit, {})[name.removeprefix("best/")] = value
    return scores
