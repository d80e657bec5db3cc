"""Picks the best trial of each algorithm on each task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from algatross.studies.design import Design, StudyRun
from algatross.studies.results import Result
from algatross.studies.statistics import interquartile_mean
from algatross.studies.trials import Trial


@dataclass(frozen=True)
class TrialResult:
    """How one trial of an algorithm scored on a task, and whether it was chosen as the best."""

    task: str
    algorithm: str
    number: int
    trial: Trial
    hypervolume: float | None
    """The interquartile mean over the tuning seeds, or None if any of those runs failed."""
    chosen: bool


def tune(
    design: Design, complete: Callable[[Sequence[StudyRun]], Mapping[Path, Result]]
) -> list[TrialResult]:
    """Train every trial, and mark the best one of each algorithm on each task as chosen.

    `complete` trains the runs that it is given, and returns the results of those that did not
    fail, by folder. A tie goes to the earlier trial.
    """
    runs = {
        (task, algorithm): [
            design.tuning_runs(task, algorithm, trial) for trial in design.trials[algorithm]
        ]
        for task, algorithm in design.pairs()
    }
    results = complete([run for trials in runs.values() for seeds in trials for run in seeds])
    outcomes = []
    for (task, algorithm), trials in runs.items():
        scores = {
            number: float(interquartile_mean([results[run.path].hypervolume for run in seeds]))
            for number, seeds in enumerate(trials)
            if all(run.path in results for run in seeds)
        }
        best = max(scores, key=scores.__getitem__, default=None)
        outcomes += [
            TrialResult(task, algorithm, number, trial, scores.get(number), number == best)
            for number, trial in enumerate(design.trials[algorithm])
        ]
    return outcomes
