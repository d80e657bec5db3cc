"""Decides when a run stops early.

The decision depends on the metrics alone, so a resumed run stops at the same epoch.
"""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from algatross.config.operations import EarlyStoppingConfig
from algatross.core.errors import ConfigError, describe_unknown
from algatross.runs.metrics import Metrics

_DEFAULT_PATIENCE = 5
_METRIC_KEY = ("early_stopping", "metric")


class EarlyStopping:
    """Watches one metric, and sets `reason` when it reaches its target or stops improving."""

    def __init__(
        self, config: EarlyStoppingConfig, scores: Mapping[str, int], history: Iterable[Metrics]
    ) -> None:
        """Check the config, and catch up with the epochs in `history`.

        `scores` gives the metrics whose direction is known: 1 if higher is better, and -1 if lower
        is.
        """
        self._config, self._sign = config, _resolve_sign(config, scores)
        self._known = config.metric in scores
        self._patience = config.patience or (
            _DEFAULT_PATIENCE if config.target is None else math.inf
        )
        self._best, self._epochs_since_best = -math.inf, 0
        self.reason: str | None = None
        """This says why the run should stop, or is None if it should go on."""
        for metrics in history:
            self.update(metrics)

    def update(self, metrics: Metrics) -> None:
        """Update `reason` from one epoch's metrics. An epoch without the metric is not counted."""
        name, target, self.reason = self._config.metric, self._config.target, None
        if name is None:
            return
        if name not in metrics:
            if metrics["epoch"] == 1 and not self._known:
                raise ConfigError(describe_unknown("metric", name, metrics), _METRIC_KEY)
            return
        value = self._sign * metrics[name]
        improved = value > self._best + self._config.min_delta
        self._best, self._epochs_since_best = (
            (value, 0) if improved else (self._best, self._epochs_since_best + 1)
        )
        if target is not None and value >= self._sign * target:
            self.reason = f"{name} has reached {target:g}"
        elif self._epochs_since_best >= self._patience:
            self.reason = f"{name} has not improved for {self._epochs_since_best} epochs"


def _resolve_sign(config: EarlyStoppingConfig, scores: Mapping[str, int]) -> int:
    """Return 1 if the metric is to be maximised and -1 if minimised, or raise ConfigError."""
    name = config.metric
    if name is None:
        if config != EarlyStoppingConfig():
            raise ConfigError(
                f"this needs a metric, such as {next(iter(scores))}.", _METRIC_KEY[:1]
            )
        return 1
    if name not in scores:
        units = {each.partition("/")[0] for each in scores} | {"seconds", "env_steps"}
        if name.partition("/")[0] not in units or get_close_matches(name, scores, 1, 0.9):
            raise ConfigError(describe_unknown("metric", name, scores), _METRIC_KEY)
        if config.goal is None:
            advice = "For another key of metrics.jsonl, set early_stopping.goal too."
            raise ConfigError(f"{describe_unknown('score', name, scores)} {advice}", _METRIC_KEY)
    return scores[name] if config.goal is None else 1 if config.goal == "max" else -1
