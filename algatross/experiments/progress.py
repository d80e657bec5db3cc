"""Shows a run's progress on stderr, as a live bar on a terminal and as plain lines elsewhere."""

import sys
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from algatross.config.schema import Config
from algatross.runs.metrics import Metrics, extract_headlines


class Progress:
    """The base class of progress displays. Used as it is, it shows nothing."""

    def say(self, message: str) -> None:
        """Show a message to the user."""

    def warn(self, message: str) -> None:
        """Show a message about something that went wrong, and did not end the run."""
        self.say(message)

    def show(self, metrics: Metrics, before: Metrics) -> None:
        """Show an epoch's metrics. `before` has those of the previous epoch, or is empty."""

    def close(self) -> None:
        """End the display."""


class Lines(Progress):
    """Prints one plain line for each epoch, which suits a pipe or a log file."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def show(self, metrics: Metrics, before: Metrics) -> None:
        scores = [f"{unit} {name} {value:.4g}" for unit, name, value in extract_headlines(metrics)]
        self.say(" | ".join([self._describe(metrics, before)[1], *scores]))

    def _describe(self, metrics: Metrics, before: Metrics) -> tuple[float, str]:
        """Return the share of the run that is done, and a line with its speed and time left."""
        config, epoch, steps = self._config, metrics["epoch"], metrics["env_steps"]
        seconds = max(metrics["seconds"] - before.get("seconds", 0), 1e-6)
        taken = steps - before.get("env_steps", 0)
        left = [] if config.epochs is None else [config.epochs - epoch]
        if config.max_env_steps is not None and taken:
            left.append(-((steps - config.max_env_steps) // taken))
        epochs = max(min(left), 0) if left else None
        parts = [
            f"epoch {epoch}" + ("" if config.epochs is None else f"/{config.epochs}"),
            f"{steps:,} steps",
            f"{taken / seconds:,.0f} steps/s",
        ]
        if epochs is None or not taken:
            return 0, ", ".join(parts)
        parts.append(f"{timedelta(seconds=round(epochs * seconds))} left")
        return (epoch + 1) / (epoch + 1 + epochs), ", ".join(parts)


class Bar(Lines):
    """Redraws a progress bar and the main scores in place, on a terminal."""

    def __init__(self, config: Config, console: Console) -> None:
        super().__init__(config)
        self._live = Live(console=console, auto_refresh=False, redirect_stdout=False)

    def say(self, message: str) -> None:
        self._live.console.print(Text(message), soft_wrap=True)

    def show(self, metrics: Metrics, before: Metrics) -> None:
        share, status = self._describe(metrics, before)
        top, scores = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
        top.add_row(ProgressBar(total=1, completed=share, width=20), Text(status))
        for unit, name, value in extract_headlines(metrics):
            scores.add_row(Text(unit, "bold"), Text(name), f"{value:.4g}")
        self._live.start()
        self._live.update(Group(top, scores), refresh=True)

    def close(self) -> None:
        self._live.stop()


def make_progress(config: Config) -> Progress:
    """Return a `Bar` if stderr is a terminal that can show one, and otherwise `Lines`."""
    console = Console(stderr=True)
    return (
        Bar(config, console)
        if sys.stderr.isatty() and not console.is_dumb_terminal
        else Lines(config)
    )
