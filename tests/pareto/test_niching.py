import numpy as np

from algatross.algorithms.genetic.selection import AutoSelection
from algatross.pareto.dominance import front_ranks, sort_best_first
from algatross.pareto.niching import sort_by_directions


def test_every_direction_has_a_turn_before_any_has_a_second():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(6), [20, 1, 9, 2, 5, 3])
    scores = -np.eye(6)[clusters] + 0.02 * rng.random((40, 6))
    scores -= scores.mean(1, keepdims=True)  # No row then dominates another.
    order = sort_by_directions(scores, 6, rng)
    assert sorted(clusters[order[:6]]) == [0, 1, 2, 3, 4, 5]
    assert sorted(clusters[order[6:11]]) == [0, 2, 3, 4, 5]


def test_pareto_rank_comes_before_direction():
    scores = np.random.default_rng(0).random((60, 4))
    order = sort_by_directions(scores, 10, np.random.default_rng(0))
    assert sorted(order) == list(range(60))
    assert (np.diff(front_ranks(scores)[order]) >= 0).all()


def test_the_default_rule_changes_over_at_four_objectives():
    scores = np.random.default_rng(0).random((30, 4))
    few, many = (
        AutoSelection().rank(x, 8, np.random.default_rng(1)) for x in (scores[:, :3], scores)
    )
    assert few.tolist() == sort_best_first(scores[:, :3]).tolist()
    assert many.tolist() == sort_by_directions(scores, 8, np.random.default_rng(1)).tolist()
