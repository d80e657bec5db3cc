import numpy as np
import pytest

from algatross.pareto.weights import (
    corner_weights,
    distances,
    optimistic_improvement,
    promising_corners,
    uniform_weights,
)

ENDS = np.eye(2)


def test_two_objectives_get_evenly_spaced_weights_with_the_extremes_first():
    assert uniform_weights(2, 5)[:, 0].tolist() == [1, 0, 0.75, 0.5, 0.25]


def test_one_weight_beyond_the_extremes_is_the_centre():
    np.testing.assert_allclose(uniform_weights(3, 4), [*np.eye(3), [1 / 3] * 3])


@pytest.mark.parametrize(
    ("objectives", "count"), [(1, 1), (2, 2), (3, 6), (3, 7), (3, 9), (4, 12), (10, 30)]
)
def test_any_count_of_weights_is_distinct_and_sums_to_one(objectives, count):
    weights = uniform_weights(objectives, count)
    assert weights.shape == (count, objectives)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(1), 1)
    assert (distances(weights, weights) + np.eye(count)).min() > 0.2


def test_corners_are_where_neighbouring_solutions_tie():
    """8w = 6w + 3(1 − w) at 0.6, and 6w + 3(1 − w) = 4(1 − w) at 1/7. (3, 2.2) is never best."""
    scores = np.array([[8, 0], [6, 3], [0, 4], [3, 2.2]])
    np.testing.assert_allclose(corner_weights(scores)[:, 0], [0, 1 / 7, 0.6, 1], atol=1e-6)


def test_three_specialists_tie_on_each_edge_and_at_the_centre():
    corners = corner_weights(np.diag([1.0, 1, 2]))
    ties = [[1 / 2, 1 / 2, 0], [2 / 3, 0, 1 / 3], [0, 2 / 3, 1 / 3], [0.4, 0.4, 0.2]]
    assert len(corners) == 7
    assert distances(np.array([*np.eye(3), *ties]), corners).min(1).max() < 1e-5


def test_the_optimistic_improvement_is_that_of_the_ideal_point_until_more_is_known():
    """At w = 1/3 both solutions give 8/3, and the ideal point (8, 4) gives 16/3."""
    improvement = optimistic_improvement(
        np.array([1 / 3, 2 / 3]), np.array([[8.0, 0], [0, 4]]), ENDS
    )
    assert improvement == pytest.approx(8 / 3)


def test_corners_come_in_order_of_their_improvement():
    """With v₀ + 2v₁ ≤ 12 known, (8, 2) gains 0.8 at w = 0.6, and (4, 4) gains 4/7 at w = 1/7."""
    scores, tried = np.array([[8.0, 0], [6, 3], [0, 4]]), np.array([*ENDS, [1 / 3, 2 / 3]])
    corners = promising_corners(scores, tried)
    np.testing.assert_allclose(corners[:, 0], [0.6, 1 / 7], atol=1e-6)
    improvements = [optimistic_improvement(corner, scores, tried) for corner in corners]
    assert improvements == pytest.approx([0.8, 4 / 7], abs=1e-5)


@pytest.mark.parametrize("scores", [[[1.0, 0], [0, 1]], [[1.0, 1]], [[0.0, 0], [0, 0]]])
def test_no_corner_is_left_once_none_can_gain(scores):
    assert len(promising_corners(np.array(scores), np.array([*ENDS, [0.5, 0.5]]))) == 0
