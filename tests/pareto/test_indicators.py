import numpy as np
import pytest

from algatross.pareto import indicators
from tests.support.archipelago import orchard, reports

# The first objective is maximised and the second minimised.
# (1, 5) is dominated, and (2, 2) is there twice.
MIXED, SIGNS = [[1, 1], [2, 2], [2, 2], [4, 5], [1, 5]], [1, -1]


@pytest.mark.parametrize(
    ("scores", "signs", "utility"),
    [
        ([[1, 0], [0, 1]], [1, 1], 3 / 4),
        ([[1, 0], [0, 1], [0.4, 0.4]], [1, 1], 3 / 4),  # No weights prefer a concave middle.
        ([[1, 1], [0, 0]], [1, -1], 1 / 4),  # This is the mean of max(2w − 1, 0).
        (np.eye(3), [1, 1, 1], 11 / 18),  # The longest of a stick's three pieces has this mean.
        ([[3], [2]], [-1], -2),
    ],
)
def test_expected_utility_of_hand_worked_fronts(scores, signs, utility):
    assert indicators.expected_utility(scores, signs) == pytest.approx(utility, abs=1e-3)


def test_igd_plus_counts_only_the_shortfall():
    # (2, 2) lacks 3 and costs 4 too much for the first target, and beats the second.
    assert indicators.igd_plus([[2, 2]], [[5, -2], [1, 3]], SIGNS) == pytest.approx(5 / 2)
    assert indicators.igd_plus([[0, 0, 0], [9, 9, 9]], [[1, -2, -2]], [1, -1, -1]) == 3
    assert indicators.igd_plus([[4], [6]], [[1]], [-1]) == 3


def test_cardinality_and_sparsity_ignore_copies_and_dominated_points():
    assert indicators.cardinality(MIXED, SIGNS) == 3
    assert indicators.sparsity(MIXED, SIGNS) == (1 + 4 + 1 + 9) / 2
    assert indicators.cardinality(np.eye(3), [1, 1, -1]) == 2
    assert indicators.sparsity(np.eye(3), [1, 1, -1]) == 2
    assert indicators.sparsity([[1, 2]], SIGNS) == 0


def test_normalising_makes_more_better():
    reference, ideal = np.array([0.0, 10]), np.array([4.0, 0])
    assert indicators.normalise([[1, 2]], reference, ideal).tolist() == [[0.25, 0.8]]


def test_the_reference_leaves_room_below_random_play_even_if_that_is_constant():
    # The columns are a gain, a cost, a gain that cancels out, a constant cost and a zero cost.
    episodes = [[9, 19, -3, 5, 0], [11, 21, 3, 5, 0]]
    reference = indicators.derive_reference_point(episodes, [1, -1, 1, -1, -1])
    assert reference == pytest.approx([-1, 42, -3.3, 10.5, 1])


def test_the_default_reference_is_the_same_for_every_algorithm_seed_and_epoch():
    runs = [orchard(algorithm="nsga2"), orchard(algorithm="momappo", seed=7)]
    saved = [
        report.snapshot.mainlands["harvest"].state["reference_point"]
        for config in runs
        for report in reports(config, "learner.updates_per_epoch=1", epochs=1)
    ]
    assert saved == [saved[0]] * 4
    assert all(-1 < value < 0 for value in saved[0].values())


@pytest.mark.parametrize(("rough", "error"), [(False, 0.02), (True, 0.3)])
def test_the_hypervolume_of_many_objectives_is_estimated_in_any_unit(rough, error):
    corners, units = 1 - 0.5 * np.eye(9), 10.0 ** np.arange(9)
    # The front dominates all of the unit cube, except where every coordinate is over a half.
    found = indicators.hypervolume(corners * units, np.zeros(9), np.ones(9), rough) / units.prod()
    assert found == pytest.approx(1 - 0.5**9, rel=error)
