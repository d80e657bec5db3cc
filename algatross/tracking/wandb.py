"""The built-in logger for Weights & Biases."""

import os
import secrets
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from algatross.core.errors import ConfigError, format_install_command
from algatross.runs.metrics import Metrics
from algatross.tracking.hooks import Logger


class WeightsAndBiases(Logger):
    """Sends the config and the metrics to Weights & Biases, unless its `mode` is `offline`."""

    def __init__(
        self,
        project: str = "algatross",
        entity: str | None = None,
        group: str | None = None,
        tags: tuple[str, ...] = (),
        mode: Literal["online", "offline"] | None = None,
    ) -> None:
        if find_spec("wandb") is None:
            raise ConfigError(f"wandb is not installed. Run: {format_install_command('wandb')}")
        self._options: dict[str, Any] = {"project": project, "entity": entity, "group": group}
        self._options |= {"tags": tags, "mode": mode}

    def start(self, run: Path, config: Mapping[str, Any], history: Sequence[Metrics]) -> None:
        # Without this, wandb would contact Sentry even in offline mode.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        # The id is saved, so that a resume continues the same Weights & Biases run.
        saved = run / "wandb" / "id.txt"
        if is_new := not saved.exists():
            saved.parent.mkdir(exist_ok=True)
            saved.write_text(secrets.token_hex(6))
        self._run = wandb.init(
            id=saved.read_text().strip(),
            name=run.name,
            dir=run,
            config=dict(config),
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True),
            **self._options,
        )
        self._run.define_metric("*", step_metric="env_steps")
        for metrics in history if is_new else ():
            self.log(metrics)

    def log(self, metrics: Metrics) -> None:
        self._run.log(dict(metrics))

    def close(self, status: str) -> None:
        self._run.finish(exit_code=int(status != "finished"))
