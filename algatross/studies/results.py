"""Computes the indicators of a task's runs, all from one reference point and on one scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from algatross.pareto import indicators
from algatross.pareto.dominance import non_dominated_rows
from algatross.studies.design import Method, StudyRun
from algatross.studies.history import EpochScores
from algatross.studies.protocol import Scores
from algatross.studies.tasks import BenchmarkTask

Axis = Literal["env_steps", "seconds"]
SHARE = "hypervolume_share"
INDICATORS = ("hypervolume", SHARE, "expected_utility", "igd_plus", "cardinality", "sparsity")


@dataclass(frozen=True)
class Result:
    """A finished run, with the study's scores of its front after each epoch."""

    run: StudyRun
    history: Sequence[EpochScores]
    """The epochs that ended within the budget, of which there is at least one."""

    @property
    def last(self) -> EpochScores:
        """The last epoch within the budget, at which runs are compared."""
        return self.history[-1]

    @property
    def hypervolume(self) -> float:
        """The hypervolume of the last front, from the task's reference point."""
        task = self.run.task
        return indicators.hypervolume(self.last.scores, task.reference, task.signs)

    def front_at(self, axis: Axis, limit: float) -> Scores:
        """Return the front of the last epoch that ended within `limit` steps or seconds.

        If no epoch had ended by then, return the scores of random play.
        """
        within = [epoch for epoch in self.history if getattr(epoch, axis) <= limit]
        return np.array(within[-1].scores) if within else self.run.task.random_play


@dataclass(frozen=True)
class TaskResults:
    """The results of every method on one task, and the common scale that compares them."""

    task: BenchmarkTask
    methods: Mapping[Method, Sequence[Result]]
    """Each method's results, one per seed. A method with no results has no entry."""

    @cached_property
    def target(self) -> Scores:
        """The front that runs are measured against.

        It is the task's true front if that is known. Otherwise it is the non-dominated points of
        all runs' last fronts and of random play.
        """
        if self.task.true_front is not None:
            return self.task.true_front
        last_fronts = [run.last.scores for runs in self.methods.values() for run in runs]
        pooled = np.concatenate([self.task.random_play, *last_fronts])
        return pooled[non_dominated_rows(pooled * self.task.signs)]

    @cached_property
    def ideal(self) -> Scores:
        """The target's best value of each objective, which normalised scores map to 1.

        Where that is no better than the reference point, it is taken to be better by 1.
        """
        task = self.task
        reach = ((self.target - task.reference) * task.signs).max(0)
        return task.reference + np.where(reach > 0, reach, 1) * task.signs

    @cached_property
    def full_hypervolume(self) -> float:
        """The task's true hypervolume if that is known, or else the target's."""
        task = self.task
        found = indicators.hypervolume(self.target, task.reference, task.signs)
        return task.true_hypervolume or found

    def share(self, front: Scores) -> float:
        """Return the hypervolume of `front` as a share of `full_hypervolume`."""
        volume = indicators.hypervolume(front, self.task.reference, self.task.signs)
        return volume / self.full_hypervolume if self.full_hypervolume else 0.0

    def compute_indicators(self, front: Scores) -> dict[str, float]:
        """Return every indicator of `front`, keyed by the names in `INDICATORS`."""
        task, maximise = self.task, np.ones_like(self.task.signs)
        normalised, target = (
            indicators.normalise(each, task.reference, self.ideal) for each in (front, self.target)
        )
        return {
            "hypervolume": indicators.hypervolume(front, task.reference, task.signs),
            SHARE: self.share(front),
            "expected_utility": indicators.expected_utility(normalised, maximise),
            "igd_plus": indicators.igd_plus(normalised, target, maximise),
            "cardinality": indicators.cardinality(front, task.signs),
            "sparsity": indicators.sparsity(normalised, maximise),
        }

    @cached_property
    def final_indicators(self) -> Mapping[Method, Sequence[Mapping[str, float]]]:
        """The indicators of each run's last front, in the same order as `methods`."""
        return {
            method: [self.compute_indicators(np.array(run.last.scores)) for run in runs]
            for method, runs in self.methods.items()
        }

    def values(self, method: Method, indicator: str) -> list[float]:
        """Return the method's final value of `indicator` for each seed."""
        return [each[indicator] for each in self.final_indicators[method]]

    def curve_positions(self, method: Method, axis: Axis, count: int) -> list[float]:
        """Return `count` evenly spaced positions on `axis` at which to measure a curve.

        Steps run up to the budget, and seconds up to the end of the method's slowest seed.
        """
        if axis == "env_steps":
            return [self.task.budget * n // count for n in range(1, count + 1)]
        end = max(each.last.seconds for each in self.methods[method])
        return [round(end * n / count, 3) for n in range(1, count + 1)]
