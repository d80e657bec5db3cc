"""Gaps, hypervolume gradients and team variation, checked on examples worked by hand."""

import numpy as np
import pytest

from algatross.algorithms.genetic.variation import interpolate_teams, perturb_teams
from algatross.pareto.gaps import ObjectiveBounds, find_largest_gap, sample_gaps
from algatross.policies.teams import Teams

FRONT = np.array([[1.0, 9], [5, 8], [5.1, 7], [9, 2]])


@pytest.mark.parametrize("unit", [1, 1000])
def test_additions_and_the_gradient_of_hypervolume_hold_in_any_unit(unit):
    scores = FRONT * [1, unit]
    bounds = ObjectiveBounds.from_scores(scores, np.zeros(2))
    rows, added = bounds.best_additions(scores, scores[:0], 2)
    assert rows.tolist() == [1, 3]
    assert added * 9 * 9 == pytest.approx([5 * 8, 4 * 2])
    # The exposed sides of (5, 8) are 6 and 5 long, and those of (9, 2) are 2 and 4.
    weights = bounds.hypervolume_gradient(scores[rows], scores[:0])
    assert weights[:, 0] / weights[:, 1] / unit == pytest.approx([6 / 5, 2 / 4], rel=0.03)


def test_a_dominated_row_below_the_reference_still_has_a_positive_gradient():
    scores = np.array([[-3.0, -1], [1, 1]])
    weights = ObjectiveBounds.from_scores(scores, np.zeros(2)).hypervolume_gradient(
        scores[:1], scores[1:]
    )
    assert (weights > 0).all()


def test_gaps_join_neighbours_and_favour_the_wide():
    pairs = [*map(frozenset, sample_gaps(FRONT[[2, 0, 3, 1]], 100, np.random.default_rng(0)))]
    counts = {pair: pairs.count(frozenset(pair)) for pair in [(1, 3), (3, 0), (0, 2)]}
    assert sum(counts.values()) == 100
    assert counts[3, 0] < counts[1, 3] < counts[0, 2]


def test_the_largest_gap_is_found_despite_poor_teams_inside_it():
    front = np.array([[10, 0], [0.3, 0.1], [0.1, 0.3], [0, 10]])
    assert find_largest_gap(front, np.zeros(2)).tolist() == [0, 3]
    assert find_largest_gap(FRONT, np.zeros(2)) is None
    assert find_largest_gap(FRONT[:1], np.zeros(2)) is None


def test_only_members_of_one_kind_of_network_mix():
    first = Teams(np.array([0]), np.array([[0, 0]]), np.zeros((1, 2, 1), np.float32))
    second = Teams(np.array([1]), np.array([[1, 2]]), np.ones((1, 2, 1), np.float32))
    child = interpolate_teams(first, second, np.array([[0.75]]), np.array([0, 0, 2]))
    assert (child.genomes.ravel().tolist(), child.source_ids.tolist()) == ([0.75, 1], [[1, 2]])


def test_perturbation_keeps_copies_alike_and_leaves_critics_alone():
    teams = Teams(np.arange(2), np.zeros((2, 2), np.int64), np.zeros((2, 2, 5), np.float32))
    still, moved = perturb_teams(
        teams, np.array([0, 1.0]), np.array([3]), np.random.default_rng(0)
    ).genomes
    assert not still.any()
    assert (moved != 0).tolist() == [[True, True, True, False, False]] * 2
    assert (moved[0] == moved[1]).all()
