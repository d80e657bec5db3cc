import numpy as np
import pytest
import scipy.stats

from algatross.studies.statistics import (
    Estimate,
    adjust_p_values,
    compute_p_value,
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
    assert iqm_estimate([[0] * 4, [1] * 4], rng(0)) == Estimate(0.5, 0.5, 0.5)


def test_too_few_runs_give_no_interval_and_no_test():
    assert iqm_estimate([[1, 2, 3], [3, 4, 5]], rng(0)) == Estimate(3, None, None)
    assert probability_of_improvement([[3, 4]], [[1, 2]], rng(0)) == Estimate(1, None, None)
    assert compute_p_value([[4, 5, 6]], [[1, 2, 3]]) is None


def test_the_probability_of_improvement_halves_ties_and_averages_tasks():
    # The first task has 2 wins and 1 tie among its 4 pairs. The second has no win.
    found = probability_of_improvement([[1, 3], [0]], [[1, 2], [5, 6, 7]], rng(0))
    assert found == Estimate((2.5 / 4 + 0) / 2, None, None)


def test_a_clean_sweep_is_not_taken_for_certainty():
    high, low = [[6, 7, 8, 9, 10]], [[1, 2, 3, 4, 5]]
    found = probability_of_improvement(high, low, rng(0))
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.478, 1), abs=1e-3)
    # Two of the 252 ways to divide ten runs are so one-sided.
    assert compute_p_value(high, low) == compute_p_value(low, high) == pytest.approx(2 / 252)
    assert compute_p_value(high * 2, low * 2) < 0.001
    assert compute_p_value(high + low, low + high) == compute_p_value([[1] * 5], [[1] * 5]) == 1


def test_p_values_are_adjusted_together():
    assert adjust_p_values([0.01, None, 0.04, 0.03]) == pytest.approx([0.03, None, 0.04, 0.04])
    assert adjust_p_values([None]) == [None]
