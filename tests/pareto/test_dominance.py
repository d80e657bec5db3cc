import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from algatross.core.errors import InputError
from algatross.pareto.dominance import (
    crowding_distance,
    front_ranks,
    non_dominated_rows,
    sort_best_first,
)
from algatross.pareto.indicators import hypervolume

SCORES = arrays(float, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=st.integers(0, 3))


def test_crowding_is_the_box_between_neighbours():
    distance = crowding_distance(np.array([[0.0, 10], [1, 6], [3, 5], [4, 0]]))
    assert distance.tolist() == pytest.approx([np.inf, 3 / 4 + 5 / 10, 3 / 4 + 6 / 10, np.inf])


def test_rows_are_ordered_by_front_then_crowding_and_copies_come_last():
    scores = np.array([[0.0, 0], [1, 6], [0, 10], [0, 10], [3, 5], [4, 0], [1, 1]])
    assert sort_best_first(scores).tolist() == [2, 5, 4, 1, 3, 6, 0]


def test_a_front_over_its_limit_loses_its_most_crowded_rows():
    scores = np.array([[0.0, 10], [4.9, 5.1], [5, 5], [5.1, 4.9], [10, 0], [1, 1]])
    assert non_dominated_rows(scores).tolist() == [0, 1, 2, 3, 4]
    assert non_dominated_rows(scores, 4).tolist() == [0, 1, 3, 4]
    assert non_dominated_rows(scores, 2).tolist() == [0, 4]


@given(SCORES)
def test_rank_zero_is_what_nothing_dominates(scores):
    dominated = [any((o >= row).all() and (o > row).any() for o in scores) for row in scores]
    assert (front_ranks(scores) > 0).tolist() == dominated
    assert sorted(sort_best_first(scores)) == list(range(len(scores)))


@pytest.mark.parametrize(
    ("scores", "reference", "signs", "volume"),
    [
        ([[1, 3], [2, 2], [3, 1]], [0, 0], [1, 1], 6),
        ([[1, 7], [2, 8], [3, 9]], [0, 10], [1, -1], 6),
        ([[1, 3], [-1, 9]], [0, 0], [1, 1], 3),
        ([[2, 2, 2], [1, 1, 3]], [0, 0, 0], [1, 1, 1], 9),
        ([[4], [2]], [5], [-1], 3),
        ([[-1, -1]], [0, 0], [1, 1], 0),
    ],
)
def test_hypervolume_of_hand_worked_fronts(scores, reference, signs, volume):
    assert hypervolume(scores, reference, signs) == volume


def test_a_reference_of_the_wrong_length_is_refused():
    with pytest.raises(InputError, match="2 values for 3 objectives"):
        hypervolume([[1, 1, 1]], [0, 0], [1, 1, 1])
