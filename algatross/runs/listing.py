"""A line about each run in a folder."""

from dataclasses import dataclass, field
from pathlib import Path

from algatross.core.errors import InputError
from algatross.runs.folder import DEFAULT_LOG_DIR, RunFolder, runs_below
from algatross.runs.metrics import best_scores


@dataclass(frozen=True)
class Listed:
    run: str
    status: str
    """As `RunFolder.status`, or `unreadable`."""
    reason: str | None = None
    algorithm: str = ""
    env: str = ""
    epoch: int | None = None
    env_steps: int | None = None
    best: dict[str, dict[str, float]] = field(default_factory=dict)
    """By mainland, then by objective: the best score on the latest front."""


def list_runs(log_dir: str) -> list[Listed]:
    """Newest first. One that cannot be read hides no other."""
    folder = Path(log_dir).expanduser()
    if not folder.is_dir():
        if log_dir == DEFAULT_LOG_DIR:
            return []
        raise InputError(f"There is no folder {folder}. Name the one that holds your runs.")
    paths = sorted(runs_below(folder), key=lambda path: -(path / "run.json").stat().st_mtime)
    return [_listed(path) for path in paths]


def _listed(path: Path) -> Listed:
    try:
        run = RunFolder(path)
        config, history = run.config_tree().plain(), run.metrics()
    except InputError as error:
        return Listed(str(path), "unreadable", str(error))
    env, last = config.get("env", ""), history[-1] if history else {}
    return Listed(
        str(path),
        run.status,
        run.info.get("reason"),
        str(config.get("algorithm", "")),
        str(env.get("name") if isinstance(env, dict) else env),
        last.get("epoch"),
        last.get("env_steps"),
        best_scores(last),
    )
