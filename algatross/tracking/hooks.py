"""The base classes of loggers and callbacks.

The driver constructs each with the `params` of its entry in the config, and calls its methods.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from algatross.runs.metrics import Metrics


class Logger:
    """The base class of loggers, which send a run's metrics somewhere else.

    Override the methods that you need. If one raises, the logger is dropped with a warning, and
    training goes on. `algatross check` also constructs the logger, so open files and connections in
    `start`, not in `__init__`.

    Example:
        # In my_hooks.py. The config says:
        # loggers: {name: my_hooks:Printer, params: {metric: prey/hypervolume}}
        class Printer(algatross.Logger):
            def __init__(self, metric: str):
                self.metric = metric

            def log(self, metrics):
                print(metrics["epoch"], metrics.get(self.metric))
    """

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """Prepare to log. This is called once before training, and again by each resume.

        Args:
            run: The run folder.
            config: The config as JSON values, with every default filled in.
            history: On a resume, the metrics of each epoch so far. For a new run it is empty.
        """

    def log(self, metrics: Metrics) -> None:
        """Record one epoch. This may be called from another thread, while training goes on.

        Args:
            metrics: The epoch's line of `metrics.jsonl`.
        """

    def close(self, status: str) -> None:
        """Release what `start` opened. This is called once, when the run ends.

        Args:
            status: How the run ended: `finished`, `interrupted` or `failed`.
        """


class Callback:
    """The base class of callbacks, which act between epochs and can end the run.

    Override the methods that you need. Training waits while they run. If `on_start` or `on_epoch`
    raises, the run fails and can be resumed.

    Example:
        # In my_hooks.py. The config says:
        # callbacks: {name: my_hooks:TimeLimit, params: {hours: 2}}
        class TimeLimit(algatross.Callback):
            def __init__(self, hours: float = 1):
                self.seconds = 3600 * hours

            def on_epoch(self, run, metrics):
                return metrics["seconds"] > self.seconds
    """

    def on_start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        """Act before training. This is called once for a new run, and again by each resume.

        Args:
            run: The run folder.
            config: The config as JSON values, with every default filled in.
            history: On a resume, the metrics of each epoch so far. For a new run it is empty.
        """

    def on_epoch(self, run: Path, metrics: Metrics) -> bool | None:
        """Act after an epoch. If the epoch gets a checkpoint, that is already on disk.

        Args:
            run: The run folder.
            metrics: The epoch's line of `metrics.jsonl`.

        Returns:
            True to end the run, or False or None to go on.
        """

    def on_end(self, run: Path, status: str) -> None:
        """Act after the last checkpoint is written. An exception here causes only a warning.

        Args:
            run: The run folder.
            status: How the run ended: `finished`, `interrupted` or `failed`.
        """
