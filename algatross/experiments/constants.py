"""Warns of objectives that never vary, on which a run would train for nothing."""

from collections import defaultdict
from collections.abc import Iterator

from algatross.algorithms.base import Plan
from algatross.core.snapshot import Snapshot
from algatross.environments.sources import EnvSources
from algatross.evaluation.random_play import warn_of_constants
from algatross.policies.front import Front

_PATIENCE_EPOCHS = 5


def check_by_random_play(plan: Plan) -> list[str]:
    """Return the warnings that some random play gives, before any training."""
    sources, warnings = EnvSources(plan.config), []
    for unit, objectives in plan.list_objectives().items():
        named = {f"the objective '{name}' of '{unit}'": x for name, x in objectives.items()}
        key = ("mainlands", unit) if unit in plan.config.mainlands else ()
        warnings += warn_of_constants(sources.open(key), named)
    return warnings


class ConstantObjectives:
    """Follows the scores of a run's fronts, and tells once of each objective that has only one."""

    def __init__(self) -> None:
        self._scores: dict[tuple[str, str], set[float]] = defaultdict(set)
        self._teams: dict[str, set[int]] = defaultdict(set)
        self._epochs = 0

    def update(self, snapshot: Snapshot, is_last: bool) -> Iterator[str]:
        """Take an epoch, and yield the warnings that are due after it."""
        self._epochs += 1
        if self._epochs > _PATIENCE_EPOCHS:
            return
        for unit, record in snapshot.mainlands.items():
            front = Front.from_record(record)
            self._teams[unit].update(front.teams.ids.tolist())
            for name, scores in zip(front.objectives, front.scores.T, strict=True):
                self._scores[unit, name].update(scores.tolist())
        if self._epochs < 2 or not (is_last or self._epochs == _PATIENCE_EPOCHS):
            return
        for (unit, name), scores in self._scores.items():
            # One team that has led from the start shows little, unless it has scored nothing.
            if len(scores) == 1 and (scores == {0} or len(self._teams[unit]) > 1):
                yield (
                    f"Warning: the objective '{name}' of '{unit}' has been {min(scores):g} for "
                    f"every kept team in {self._epochs} epochs. It may be constant, or hard to "
                    "change, or the rewards of two sides may cancel. `algatross check` looks for "
                    "the cause."
                )
