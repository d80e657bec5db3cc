"""Warns of objectives that never vary, on which a run would train for nothing."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from algatross.algorithms.base import Plan
from algatross.core.errors import AlgatrossError
from algatross.core.snapshot import Snapshot
from algatross.distributed.watchdog import watch_environment
from algatross.environments.sources import EnvSources
from algatross.evaluation.random_play import explain_constants
from algatross.policies.front import Front

_PATIENCE_EPOCHS = 5
Named = tuple[str, str]
"""A mainland, and one of its objectives."""


def check_by_random_play(plan: Plan, only: Collection[Named] | None = None) -> dict[Named, str]:
    """Return the warnings that some random play gives of a plan's objectives, or `only` those."""
    sources = EnvSources(plan.config)
    warnings: dict[Named, str] = {}
    for unit, objectives in plan.list_objectives().items():
        chosen = {name: x for name, x in objectives.items() if only is None or (unit, name) in only}
        # The battles' utilities are known to vary, and they take long to compile or to launch.
        if chosen and not plan.get_env(unit).name.startswith(("smax/", "smacv2/")):
            with watch_environment(plan.config.faults.env_timeout):
                source = sources.open(("mainlands", unit) if unit in plan.config.mainlands else ())
                causes = explain_constants(source, chosen)
            warnings |= {(unit, name): _format(unit, name, x) for name, x in causes.items()}
    return warnings


def _format(unit: str, objective: str, cause: str) -> str:
    return f"Warning: the objective '{objective}' of '{unit}' {cause}"


class ConstantObjectives:
    """Follows the scores of a run's fronts, and tells once of each objective that has only one.

    After the first epoch of training, random play looks for the cause. Where that finds none, it
    waits for some more epochs.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._epochs = plan, 0
        self._scores: dict[Named, set[float]] = defaultdict(set)
        self._explained: dict[Named, str] = {}

    def update(self, snapshot: Snapshot) -> list[str]:
        """Take an epoch, and return the warnings that are due after it."""
        self._epochs += 1
        # A resumed run has been warned, if it needed that.
        if snapshot.epoch >= self._epochs or snapshot.epoch > _PATIENCE_EPOCHS:
            return []
        for unit, record in snapshot.mainlands.items():
            front = Front.from_record(record)
            for name, scores in zip(front.objectives, front.scores.T, strict=True):
                self._scores[unit, name].update(scores.tolist())
        constant = {key: min(x) for key, x in self._scores.items() if len(x) == 1}
        if snapshot.epoch == 1:
            with suppress(AlgatrossError):  # The run itself will meet the fault, and say so.
                self._explained = check_by_random_play(self._plan, constant)
            return list(self._explained.values())
        if snapshot.epoch < _PATIENCE_EPOCHS:
            return []
        cause = (
            f"has been 0 for every kept team in {snapshot.epoch} epochs. If it is not just hard to "
            "earn, then check its utility and its agents."
        )
        unexplained = constant.keys() - self._explained.keys()
        return [_format(*key, cause) for key in sorted(unexplained) if constant[key] == 0]
