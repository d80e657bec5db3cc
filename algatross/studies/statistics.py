"""Estimates from a few runs per task, after Agarwal et al. (2021).

`strata` hold one array per task, with a row per run. Tasks may have unequal numbers of runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. If every task has one run, the interval's ends are None."""

    value: float
    low: float | None
    high: float | None


def interquartile_mean(values: ArrayLike) -> Floats:
    """Over the last axis, less its lowest and highest quarter, each rounded down."""
    ordered = np.sort(np.asarray(values, float))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def iqm_estimate(strata: Sequence[ArrayLike], generator: np.random.Generator) -> Estimate:
    """The interquartile mean of all runs. The bootstrap draws runs within each task."""
    tasks = [np.asarray(each, float) for each in strata]
    drawn = np.concatenate([_resampled(each, generator) for each in tasks], 1)
    return _estimate(interquartile_mean(np.concatenate(tasks)), interquartile_mean(drawn), tasks)


def probability_of_improvement(
    first: Sequence[ArrayLike], second: Sequence[ArrayLike], generator: np.random.Generator
) -> Estimate:
    """The chance that a run of `first` beats one of `second` on a random task. A tie is half."""
    ours, theirs = ([np.asarray(each, float) for each in side] for side in (first, second))
    pairs = list(zip(ours, theirs, strict=True))
    drawn = [_wins(_resampled(x, generator), _resampled(y, generator)) for x, y in pairs]
    return _estimate(np.mean([_wins(x, y) for x, y in pairs]), np.mean(drawn, 0), ours + theirs)


def _wins(x: Floats, y: Floats) -> Floats:
    return (np.sign(x[..., :, None] - y[..., None, :]).mean((-1, -2)) + 1) / 2


def _resampled(runs: Floats, generator: np.random.Generator) -> Floats:
    return generator.choice(runs, (RESAMPLES, len(runs)))


def _estimate(value: Floats | np.floating, drawn: Floats, strata: Sequence[Floats]) -> Estimate:
    if all(len(each) == 1 for each in strata):
        return Estimate(float(value), None, None)
    return Estimate(float(value), *np.percentile(drawn, _PERCENTILES).tolist())
