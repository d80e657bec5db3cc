"""Builds a run's loggers and callbacks, and calls them all together."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from algatross.config import registry
from algatross.config.base import Component
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, RunError
from algatross.runs.metrics import Metrics
from algatross.tracking.hooks import Callback, Logger


class CallbackList:
    """The loggers and callbacks that a config names.

    A logger that raises is dropped with a warning. A callback that raises fails the run with a
    RunError, except in `on_end`, where it causes only a warning.
    """

    def __init__(self, config: Config) -> None:
        self._loggers: list[Logger] = [
            _build_component("logger", Logger, each, ("loggers", n))
            for n, each in enumerate(config.loggers)
        ]
        self.callbacks: list[Callback] = [
            _build_component("callback", Callback, each, ("callbacks", n))
            for n, each in enumerate(config.callbacks)
        ]
        self._run: Path | None = None

    def start(
        self, run: Path, config: Config, history: Sequence[Metrics], warn: Callable[[str], None]
    ) -> None:
        """Call each logger's `start` and each callback's `on_start`. Warnings go to `warn`."""
        self._run, self._warn, settings = run, warn, config.model_dump(mode="json")
        self._call_loggers("start", run, settings, history)
        self._call_callbacks("on_start", settings, history)

    def log(self, metrics: Metrics) -> None:
        """Pass an epoch's metrics to each logger."""
        self._call_loggers("log", dict(metrics))

    def wants_to_stop(self, metrics: Metrics) -> str | None:
        """Call each callback's `on_epoch`, and return the name of the first that asks to stop."""
        return next(iter(self._call_callbacks("on_epoch", dict(metrics))), None)

    def close(self, status: str) -> None:
        """Call each logger's `close` and each callback's `on_end`, if `start` has been called."""
        if self._run:
            self._call_loggers("close", status)
            try:
                self._call_callbacks("on_end", status)
            except RunError as error:
                self._warn(f"Warning: {error}")

    def _call_loggers(self, method: str, *arguments: Any) -> None:
        for logger in list(self._loggers):
            try:
                getattr(logger, method)(*arguments)
            except Exception as error:
                self._loggers.remove(logger)
                name = type(logger).__name__
                self._warn(f"Warning: {name}.{method} raised {error!r}, so it logs no more.")

    def _call_callbacks(self, method: str, *arguments: Any) -> list[str]:
        """Call `method` on every callback, and return the names of those that returned true."""
        returned_true = []
        for callback in self.callbacks:
            name = type(callback).__name__
            try:
                returned_true += [name] if getattr(callback, method)(self._run, *arguments) else []
            except Exception as error:
                raise RunError(f"The callback {name}.{method} raised {error!r}.") from error
        return returned_true


def _build_component(
    slot: registry.ComponentSlot, base: type, component: Component, key: Key
) -> Any:
    cls = registry.find_class(slot, component.name, base, (*key, "name"))
    params = registry.check_params(cls, component.params, (*key, "params"))
    try:
        return cls(**params)
    except ConfigError as error:
        raise ConfigError(str(error), key) from error
    except Exception as error:
        raise ConfigError(f"making '{component.name}' raised {error!r}.", key) from error
