"""Statistics that compare methods on a few runs per task, following Agarwal et al. (2021).

`strata` holds one array per task, with one value per run. Tasks may have unequal numbers of runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Doubles = NDArray[np.float64]
RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A statistic with its 95% bootstrap interval, whose ends are None if each task has one run."""

    value: float
    low: float | None
    high: float | None


def interquartile_mean(values: ArrayLike) -> Doubles:
    """Return the mean over the last axis, without the lowest and the highest quarter.

    The size of a quarter is rounded down, so fewer than four values give their plain mean.
    """
    ordered = np.sort(np.asarray(values, float))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def iqm_estimate(strata: Sequence[ArrayLike], generator: np.random.Generator) -> Estimate:
    """Estimate the interquartile mean of all runs. The bootstrap resamples within each task."""
    tasks = [np.asarray(runs, float) for runs in strata]
    resampled = np.concatenate([_resample(runs, generator) for runs in tasks], 1)
    return _build_estimate(
        interquartile_mean(np.concatenate(tasks)), interquartile_mean(resampled), tasks
    )


def probability_of_improvement(
    first: Sequence[ArrayLike], second: Sequence[ArrayLike], generator: np.random.Generator
) -> Estimate:
    """Estimate the chance that a run of `first` beats a run of `second` on a random task.

    Both hold strata of the same tasks, in the same order. A tie counts as half a win.
    """
    ours, theirs = ([np.asarray(runs, float) for runs in side] for side in (first, second))
    pairs = list(zip(ours, theirs, strict=True))
    resampled = [_win_rate(_resample(x, generator), _resample(y, generator)) for x, y in pairs]
    return _build_estimate(
        np.mean([_win_rate(x, y) for x, y in pairs]), np.mean(resampled, 0), ours + theirs
    )


def _win_rate(first: Doubles, second: Doubles) -> Doubles:
    return (np.sign(first[..., :, None] - second[..., None, :]).mean((-1, -2)) + 1) / 2


def _resample(runs: Doubles, generator: np.random.Generator) -> Doubles:
    return generator.choice(runs, (RESAMPLES, len(runs)))


def _build_estimate(
    value: Doubles | np.floating, resampled: Doubles, strata: Sequence[Doubles]
) -> Estimate:
    if all(len(runs) == 1 for runs in strata):
        return Estimate(float(value), None, None)
    return Estimate(float(value), *np.percentile(resampled, _PERCENTILES).tolist())
