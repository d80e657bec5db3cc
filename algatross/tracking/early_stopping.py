"""Early stopping. It is a function of the metrics alone, so a resume stops at the same epoch."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from algatross.config.operations import EarlyStoppingConfig
from algatross.core.errors import ConfigError, unknown
from algatross.runs.metrics import Metrics

_PATIENCE = 5
_METRIC = ("early_stopping", "metric")


class EarlyStopping:
    def __init__(
        self, config: EarlyStoppingConfig, scores: Mapping[str, int], history: Iterable[Metrics]
    ) -> None:
        """`scores` are the metrics whose direction is known."""
        self._config, self._sign = config, _direction(config, scores)
        self._known = config.metric in scores
        self._patience = config.patience or (_PATIENCE if config.target is None else math.inf)
        self._best, self._waited = -math.inf, 0
        self.reason: str | None = None
        """Why the run should stop, if it should."""
        for metrics in history:
            self.see(metrics)

    def see(self, metrics: Metrics) -> None:
        name, target, self.reason = self._config.metric, self._config.target, None
        if name is None:
            return
        if name not in metrics:
            if metrics["epoch"] == 1 and not self._known:
                raise ConfigError(unknown("metric", name, metrics), _METRIC)
            return
        gain = self._sign * metrics[name]
        improved = gain > self._best + self._config.min_delta
        self._best, self._waited = (gain, 0) if improved else (self._best, self._waited + 1)
        if target is not None and gain >= self._sign * target:
            self.reason = f"{name} has reached {target:g}"
        elif self._waited >= self._patience:
            self.reason = f"{name} has not improved for {self._waited} epochs"


def _direction(config: EarlyStoppingConfig, scores: Mapping[str, int]) -> int:
    name = config.metric
    if name is None:
        if config != EarlyStoppingConfig():
            raise ConfigError(f"this needs a metric, such as {next(iter(scores))}.", _METRIC[:1])
        return 1
    if name not in scores:
        units = {each.partition("/")[0] for each in scores} | {"seconds", "env_steps"}
        if name.partition("/")[0] not in units or get_close_matches(name, scores, 1, 0.9):
            raise ConfigError(unknown("metric", name, scores), _METRIC)
        if config.goal is None:
            cure = "For another key of metrics.jsonl, set early_stopping.goal too."
            raise ConfigError(f"{unknown('score', name, scores)} {cure}", _METRIC)
    return scores[name] if config.goal is None else 1 if config.goal == "max" else -1
