"""The indicators of a task's runs, all from one reference and on one scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from algatross.pareto import indicators
from algatross.pareto.dominance import non_dominated_rows
from algatross.studies.design import Method, Run
from algatross.studies.history import Scored
from algatross.studies.protocol import Scores
from algatross.studies.tasks import Task

Axis = Literal["env_steps", "seconds"]
SHARE = "hypervolume_share"
INDICATORS = ("hypervolume", SHARE, "expected_utility", "igd_plus", "cardinality", "sparsity")


@dataclass(frozen=True)
class Result:
    run: Run
    history: Sequence[Scored]
    """The epochs within the budget. There is at least one."""

    @property
    def last(self) -> Scored:
        return self.history[-1]

    @property
    def hypervolume(self) -> float:
        task = self.run.task
        return indicators.hypervolume(self.last.scores, task.reference, task.signs)

    def front_at(self, axis: Axis, limit: float) -> Scores:
        """That of the last epoch within the limit. Before the first, it is random play's."""
        within = [each for each in self.history if getattr(each, axis) <= limit]
        return np.array(within[-1].scores) if within else self.run.task.random_play


@dataclass(frozen=True)
class TaskResults:
    task: Task
    methods: Mapping[Method, Sequence[Result]]
    """Each has at least one result."""

    @cached_property
    def target(self) -> Scores:
        """The true front, or else the best of all runs' last fronts and random play."""
        if self.task.true_front is not None:
            return self.task.true_front
        lasts = [each.last.scores for own in self.methods.values() for each in own]
        pooled = np.concatenate([self.task.random_play, *lasts])
        return pooled[non_dominated_rows(pooled * self.task.signs)]

    @cached_property
    def ideal(self) -> Scores:
        """The best value of each objective. If that is no better than the reference, a unit is."""
        task = self.task
        reach = ((self.target - task.reference) * task.signs).max(0)
        return task.reference + np.where(reach > 0, reach, 1) * task.signs

    @cached_property
    def full_hypervolume(self) -> float:
        task = self.task
        found = indicators.hypervolume(self.target, task.reference, task.signs)
        return task.true_hypervolume or found

    def share(self, front: Scores) -> float:
        volume = indicators.hypervolume(front, self.task.reference, self.task.signs)
        return volume / self.full_hypervolume if self.full_hypervolume else 0.0

    def measure(self, front: Scores) -> dict[str, float]:
        """By the names in `INDICATORS`."""
        task, up = self.task, np.ones_like(self.task.signs)
        own, target = (
            indicators.scaled(each, task.reference, self.ideal) for each in (front, self.target)
        )
        return {
            "hypervolume": indicators.hypervolume(front, task.reference, task.signs),
            SHARE: self.share(front),
            "expected_utility": indicators.expected_utility(own, up),
            "igd_plus": indicators.igd_plus(own, target, up),
            "cardinality": indicators.cardinality(front, task.signs),
            "sparsity": indicators.sparsity(own, up),
        }

    @cached_property
    def finals(self) -> Mapping[Method, Sequence[Mapping[str, float]]]:
        return {
            method: [self.measure(np.array(each.last.scores)) for each in own]
            for method, own in self.methods.items()
        }

    def values(self, method: Method, indicator: str) -> list[float]:
        """One per seed."""
        return [each[indicator] for each in self.finals[method]]

    def marks(self, method: Method, axis: Axis, count: int) -> list[float]:
        """Where a curve is measured: up to the budget, or to the end of the slowest seed."""
        if axis == "env_steps":
            return [self.task.budget * n // count for n in range(1, count + 1)]
        end = max(each.last.seconds for each in self.methods[method])
        return [round(end * n / count, 3) for n in range(1, count + 1)]
