from itertools import combinations

import moocore
import numpy as np
import pytest

from algatross.pareto.dominance import non_dominated_rows
from algatross.pareto.subsets import choose_additions, measure_reach, thin_front


def sphere(count, objectives, seed=0):
    points = np.abs(np.random.default_rng(seed).standard_normal((count, objectives)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def volume(points):
    return moocore.hypervolume(points, ref=np.zeros(points.shape[1]), maximise=True)


@pytest.mark.parametrize("objectives", [2, 3, 6])
def test_reach_gives_the_ratio_of_two_exact_hypervolumes(objectives):
    points = sphere(40, objectives) * 10.0 ** np.arange(objectives)
    reach = measure_reach(points, np.zeros(objectives))
    ratio = reach[:10].max(0).mean() / reach.max(0).mean()
    assert ratio == pytest.approx(volume(points[:10]) / volume(points), rel=0.04)


def test_thinning_comes_close_to_the_best_subset_that_has_the_ends():
    points = sphere(12, 3)
    kept, ends = thin_front(points, np.zeros(3), 6), set(points.argmax(0))
    best = max(volume(points[list(x)]) for x in combinations(range(12), 6) if ends <= set(x))
    assert ends <= set(kept)
    assert (len(kept), volume(points[kept])) == (6, pytest.approx(best, rel=0.02))


def test_thinning_keeps_more_hypervolume_than_crowding_does_on_many_objectives():
    points = sphere(150, 6)
    crowded = volume(points[non_dominated_rows(points, 30)])
    assert volume(points[thin_front(points, np.zeros(6), 30)]) > 1.2 * crowded


def test_thinning_drops_dominated_and_repeated_rows_and_copes_with_rows_below_the_reference():
    points = np.array([[-4.0, 0], [-3, -1], [-3, -1], [-3.5, -2], [-2.9, -2.9], [0, -3]])
    assert thin_front(points, np.ones(2), 9).tolist() == [0, 1, 4, 5]
    assert thin_front(points, np.ones(2), 3).tolist() == [0, 1, 5]


def test_additions_come_with_a_new_end_first_and_then_by_what_they_add():
    front = np.array([[10.0, 1], [1, 10]])
    offered = np.array([[2, 9], [1, 1], [6, 6], [10, 1], [0.1, 10.1], [6.1, 5.9]])
    assert choose_additions(offered, front, np.zeros(2), 9).tolist() == [4, 2, 0, 5]
    assert choose_additions(offered, front, np.zeros(2), 1).tolist() == [4]
