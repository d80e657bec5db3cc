"""Summarises each run in a folder, for `algatross runs`."""

from dataclasses import dataclass, field
from pathlib import Path

from algatross.core.errors import InputError
from algatross.runs.folder import DEFAULT_LOG_DIR, RunFolder, find_runs
from algatross.runs.metrics import extract_best_scores


@dataclass(frozen=True)
class RunSummary:
    """One run's status and latest scores. `algatross runs --json` prints these fields."""

    run: str
    status: str
    """This is `RunFolder.status`, or `unreadable` if the folder cannot be read."""
    reason: str | None = None
    """This says why the run failed, stopped early or cannot be read."""
    algorithm: str = ""
    env: str = ""
    epoch: int | None = None
    env_steps: int | None = None
    best: dict[str, dict[str, float]] = field(default_factory=dict)
    """The best score on the latest front, by mainland and then by objective."""


def list_runs(log_dir: str) -> list[RunSummary]:
    """Summarise the runs below `log_dir`, newest first. A damaged run is listed as unreadable."""
    folder = Path(log_dir).expanduser()
    if not folder.is_dir():
        if log_dir == DEFAULT_LOG_DIR:
            return []
        raise InputError(f"There is no folder {folder}. Name the one that holds your runs.")
    paths = sorted(find_runs(folder), key=lambda path: -(path / "run.json").stat().st_mtime)
    return [_summarise_run(path) for path in paths]


def _summarise_run(path: Path) -> RunSummary:
    try:
        run = RunFolder(path)
        config, history = run.config_tree().to_python(), run.metrics()
    except InputError as error:
        return RunSummary(str(path), "unreadable", str(error))
    env, last = config.get("env", ""), history[-1] if history else {}
    return RunSummary(
        str(path),
        run.status,
        run.info.get("reason"),
        str(config.get("algorithm", "")),
        str(env.get("name") if isinstance(env, dict) else env),
        last.get("epoch"),
        last.get("env_steps"),
        extract_best_scores(last),
    )
