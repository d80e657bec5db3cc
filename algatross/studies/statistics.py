"""Statistics that compare methods on a few runs per task, following Agarwal et al. (2021).

`strata` holds one array per task, with one value per run. Tasks may have unequal numbers of runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import combine_pvalues, false_discovery_control, mannwhitneyu

Doubles = NDArray[np.float64]
RESAMPLES = 2000
FEWEST_RUNS = 4
"""With fewer runs than this on a task, a bootstrap interval is far too narrow, and no test of two
methods can reach the 5% level."""
_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Estimate:
    """A statistic with its 95% bootstrap interval, whose ends are None with too few runs."""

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
    estimate = _build_estimate(
        np.mean([_win_rate(x, y) for x, y in pairs]), np.mean(resampled, 0), ours + theirs
    )
    if estimate.low is None or estimate.value not in (0, 1):
        return estimate
    # Every resample is as one-sided as the runs. This is the exact bound for so many wins in a row.
    bound = (_PERCENTILES[0] / 100) ** (1 / sum(min(len(x), len(y)) for x, y in pairs))
    return Estimate(1.0, bound, 1.0) if estimate.value else Estimate(0.0, 0.0, 1 - bound)


def compute_p_value(first: Sequence[ArrayLike], second: Sequence[ArrayLike]) -> float | None:
    """Return the two-sided p-value of Mann and Whitney's test, or None with too few runs.

    The tests of several tasks are combined by Stouffer's method, in each direction separately.
    """
    if min(np.size(runs) for runs in [*first, *second]) < FEWEST_RUNS:
        return None
    one_sided = []
    for direction in ("less", "greater"):
        tests = [
            mannwhitneyu(x, y, alternative=direction) for x, y in zip(first, second, strict=True)
        ]
        # A task's p-value of 1 would outweigh any evidence from the others.
        values = np.nan_to_num([each.pvalue for each in tests], nan=0.5).clip(max=1 - 1e-3)
        one_sided.append(combine_pvalues(values, "stouffer").pvalue)
    return float(min(2 * min(one_sided), 1))


def adjust_p_values(values: Sequence[float | None]) -> list[float | None]:
    """Correct for many comparisons by Benjamini and Hochberg's method. A None stays as it is."""
    adjusted = iter(false_discovery_control([x for x in values if x is not None]).tolist())
    return [None if value is None else next(adjusted) for value in values]


def _win_rate(first: Doubles, second: Doubles) -> Doubles:
    return (np.sign(first[..., :, None] - second[..., None, :]).mean((-1, -2)) + 1) / 2


def _resample(runs: Doubles, generator: np.random.Generator) -> Doubles:
    return generator.choice(runs, (RESAMPLES, len(runs)))


def _build_estimate(
    value: Doubles | np.floating, resampled: Doubles, strata: Sequence[Doubles]
) -> Estimate:
    if min(map(len, strata)) < FEWEST_RUNS:
        return Estimate(float(value), None, None)
    return Estimate(float(value), *np.percentile(resampled, _PERCENTILES).tolist())
