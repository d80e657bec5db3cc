"""Gaps and blends, checked on examples worked by hand."""

import numpy as np

from algatross.algorithms.genetic.variation import interpolate_teams
from algatross.pareto.gaps import sample_gaps
from algatross.policies.teams import Teams

FRONT = np.array([[1.0, 9], [5, 8], [5.1, 7], [9, 2]])


def test_gaps_join_neighbours_and_favour_the_wide():
    pairs = [*map(frozenset, sample_gaps(FRONT[[2, 0, 3, 1]], 100, np.random.default_rng(0)))]
    counts = {pair: pairs.count(frozenset(pair)) for pair in [(1, 3), (3, 0), (0, 2)]}
    assert sum(counts.values()) == 100
    assert counts[3, 0] < counts[1, 3] < counts[0, 2]


def test_only_members_of_one_kind_of_network_mix():
    first = Teams(np.array([0]), np.array([[0, 0]]), np.zeros((1, 2, 1), np.float32))
    second = Teams(np.array([1]), np.array([[1, 2]]), np.ones((1, 2, 1), np.float32))
    child = interpolate_teams(first, second, np.array([[0.75]]), np.array([0, 0, 2]))
    assert (child.genomes.ravel().tolist(), child.source_ids.tolist()) == ([0.75, 1], [[1, 2]])
