"""Reads everything that a resume needs, and says how to recover if any of it is damaged."""

from typing import Any

from numpy.typing import NDArray

from algatross.core.errors import InputError
from algatross.core.snapshot import Snapshot
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics


def read_state(run: RunFolder, epoch: int | None) -> tuple[Snapshot | None, list[Metrics]]:
    """Read an epoch's snapshot, by default the latest, and the metrics up to that epoch.

    If no epoch is asked for and the run has no checkpoint, return None and no metrics.
    """
    saved, metrics = run.epochs(), run.metrics()
    epoch = run.named_epoch if epoch is None else epoch
    if epoch is None and not saved:
        return None, []
    epoch = saved[-1] if epoch is None else epoch
    if epoch not in saved:
        run.checkpoint(epoch)  # This raises an error that lists the saved epochs.
    try:
        return _read_intact_epoch(run, epoch, metrics)
    except InputError as error:
        advice = _suggest_recovery(run, [each for each in saved if each < epoch], metrics)
        raise InputError(f"{error} Nothing was changed. {advice}") from None


def _read_intact_epoch(
    run: RunFolder, epoch: int, metrics: list[Metrics]
) -> tuple[Snapshot, list[Metrics]]:
    """Read an epoch's snapshot and history, or raise InputError if they are damaged or disagree."""
    checkpoint = run.checkpoint(epoch)
    snapshot = checkpoint.snapshot()
    history = [line for line in metrics if line["epoch"] <= epoch]
    steps = [line["env_steps"] for line in history if line["epoch"] == epoch]
    if metrics and not steps:
        raise InputError(f"{run.path / 'metrics.jsonl'} is damaged: it lacks epoch {epoch}.")
    if steps[-1:] not in ([], [snapshot.env_steps]):
        raise InputError(
            f"{checkpoint.folder / 'checkpoint.json'} or metrics.jsonl is damaged: they differ "
            "on env_steps."
        )
    return snapshot, history


def _suggest_recovery(run: RunFolder, earlier: list[int], metrics: list[Metrics]) -> str:
    """Return advice that names the latest of the `earlier` epochs that can still be resumed."""
    for epoch in reversed(earlier):
        try:
            _read_intact_epoch(run, epoch, metrics)
            run.replay(run.checkpoint(epoch))
        except InputError:
            continue
        return f"Epoch {epoch} is whole: resume with --epoch {epoch}, or restore the file."
    return "No earlier epoch is whole. Restore the file from a copy."


def read_epoch_replay(run: RunFolder, epoch: int) -> dict[str, NDArray[Any]]:
    """Read an epoch's replay. If the latest epoch's is damaged, the error says how to recover."""
    try:
        return run.replay(run.checkpoint(epoch))
    except InputError as error:
        if epoch != run.epochs()[-1]:
            raise
        raise InputError(
            f"{error} {_suggest_recovery(run, run.epochs()[:-1], run.metrics())}"
        ) from None
