import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algatross.coevolution.equilibrium import add_exploration, find_contested, prioritise, solve


@pytest.mark.parametrize(
    ("payoffs", "rows", "columns"),
    [
        ([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], [1, 1, 1], [1, 1, 1]),
        ([[0, -0.25, 0.5], [0.25, 0, -0.05], [-0.5, 0.05, 0]], [1, 10, 5], [1, 10, 5]),
        ([[3, -1], [-2, 1]], [3, 4], [2, 5]),
        ([[5, 2, 7], [1, 0, 9]], [1, 0], [0, 1, 0]),
    ],
)
def test_a_zero_sum_game_gets_its_hand_worked_equilibrium(payoffs, rows, columns):
    first = np.array(payoffs, float)
    for found, wanted in zip(solve(first, 7 - 1000 * first), (rows, columns), strict=True):
        assert found == pytest.approx(np.array(wanted) / sum(wanted), abs=1e-6)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 1000), st.sampled_from([2, 1000]))
def test_nobody_gains_by_leaving_the_solution_of_a_zero_sum_game(rows, columns, seed, values):
    payoffs = np.random.default_rng(seed).integers(values, size=(rows, columns)) / values
    first, second = solve(payoffs, -payoffs)
    assert (payoffs @ second).max() - (first @ payoffs).min() < 1e-4


def test_partners_get_their_best_pair_and_a_tie_goes_to_the_newest():
    shared = np.array([[1.0, 0, 0], [0, 3, 0], [0, 0, 2]])
    assert np.array(solve(shared, shared)).tolist() == [[0, 1, 0]] * 2
    assert np.array(solve(0 * shared, 0 * shared)).tolist() == [[0, 0, 1]] * 2


def test_priority_goes_to_the_opponents_that_beat_the_newest_team():
    assert prioritise(np.array([[9.0, 0, 0], [1, 0, -1]]) / [[9], [1]]) == pytest.approx(
        [0, 0.2, 0.8], abs=1e-5
    )


def test_exploration_grows_where_the_favoured_opponent_teaches_nothing():
    chances = np.array([1.0, 0])
    for payoffs, wanted in (([1, 1], [0.95, 0.05]), ([0, 0], [0.95, 0.05]), ([0, 4], [0, 1])):
        two_teams = np.array([[0, 0], payoffs])[..., None]
        assert add_exploration(chances, two_teams, 0.1) == pytest.approx(wanted)


def test_the_default_payoff_is_the_objective_that_opponents_change():
    own, contested = np.indices((3, 3))
    assert find_contested(np.stack([100 * own, contested], 2)) == pytest.approx([0, 1], abs=1e-5)
