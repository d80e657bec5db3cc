import numpy as np
import pytest
import scipy.stats

from algatross.studies.statistics import (
    Estimate,
    interquartile_mean,
    iqm_estimate,
    probability_of_improvement,
)

rng = np.random.default_rng


def test_the_interquartile_mean_drops_outliers_as_scipy_does():
    assert interquartile_mean([0, 1, 2, 3, 4, 5, 6, 100]) == 3.5
    for count in range(1, 12):
        values = rng(count).normal(size=(3, count))
        assert interquartile_mean(values) == pytest.approx(scipy.stats.trim_mean(values, 0.25, 1))


def test_the_interval_is_that_of_scipys_stratified_bootstrap_and_repeats():
    strata = [rng(0).normal(0, 1, 10), rng(1).normal(1, 2, 7)]
    theirs = scipy.stats.bootstrap(
        strata,
        lambda *tasks, axis: scipy.stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        method="percentile",
        random_state=rng(2),
    ).confidence_interval
    ours = iqm_estimate(strata, rng(3))
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.05)
    assert ours == iqm_estimate(strata, rng(3))


def test_runs_are_never_drawn_across_tasks():
    assert iqm_estimate([[0, 0], [1, 1]], rng(0)) == Estimate(0.5, 0.5, 0.5)


def test_one_run_gives_no_interval():
    assert iqm_estimate([[2], [4]], rng(0)) == Estimate(3, None, None)


def test_the_probability_of_improvement_halves_ties_and_averages_tasks():
    # The first task has 2 wins and 1 tie among its 4 pairs. The second has no win.
    found = probability_of_improvement([[1, 3], [0]], [[1, 2], [5, 6, 7]], rng(0))
    assert found == Estimate((2.5 / 4 + 0) / 2, 0, 0.5)
