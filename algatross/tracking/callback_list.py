"""A run's loggers and callbacks, as one."""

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
    def __init__(self, config: Config) -> None:
        self._loggers: list[Logger] = [
            _made("logger", Logger, each, ("loggers", n)) for n, each in enumerate(config.loggers)
        ]
        self.callbacks: list[Callback] = [
            _made("callback", Callback, each, ("callbacks", n))
            for n, each in enumerate(config.callbacks)
        ]
        self._run: Path | None = None

    def start(
        self, run: Path, config: Config, history: Sequence[Metrics], warn: Callable[[str], None]
    ) -> None:
        self._run, self._warn, settings = run, warn, config.model_dump(mode="json")
        self._tell("start", run, settings, history)
        self._ask("on_start", settings, history)

    def log(self, metrics: Metrics) -> None:
        self._tell("log", dict(metrics))

    def wants_to_stop(self, metrics: Metrics) -> str | None:
        """The name of a callback that does."""
        return next(iter(self._ask("on_epoch", dict(metrics))), None)

    def close(self, status: str) -> None:
        if self._run:
            self._tell("close", status)
            try:
                self._ask("on_end", status)
            except RunError as error:
                self._warn(f"Warning: {error}")

    def _tell(self, method: str, *arguments: Any) -> None:
        for logger in list(self._loggers):
            try:
                getattr(logger, method)(*arguments)
            except Exception as error:
                self._loggers.remove(logger)
                name = type(logger).__name__
                self._warn(f"Warning: {name}.{method} raised {error!r}, so it logs no more.")

    def _ask(self, method: str, *arguments: Any) -> list[str]:
        agreed = []
        for callback in self.callbacks:
            name = type(callback).__name__
            try:
                agreed += [name] if getattr(callback, method)(self._run, *arguments) else []
            except Exception as error:
                raise RunError(f"The callback {name}.{method} raised {error!r}.") from error
        return agreed


def _made(slot: registry.ComponentSlot, base: type, component: Component, key: Key) -> Any:
    cls = registry.find_class(slot, component.name, base, (*key, "name"))
    params = registry.check_params(cls, component.params, (*key, "params"))
    try:
        return cls(**params)
    except ConfigError as error:
        raise ConfigError(str(error), key) from error
    except Exception as error:
        raise ConfigError(f"making '{component.name}' raised {error!r}.", key) from error
