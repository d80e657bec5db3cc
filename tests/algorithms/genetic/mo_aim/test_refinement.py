"""Refinement and blends: where they aim, and that they improve a front."""

import numpy as np
import pytest

from algatross.algorithms.genetic.gaps import ascents, bridges
from algatross.algorithms.genetic.variation import blended
from algatross.errors import InputError
from algatross.experiments.jobs import prepare
from algatross.policies.teams import Teams
from tests.support.archipelago import digest, orchard, reports, started

FRONT = np.array([[1.0, 9], [5, 8], [5.1, 7], [9, 2]])


@pytest.mark.parametrize("unit", [1, 1000])
def test_teams_climb_the_gradient_of_their_hypervolume_in_any_unit(unit):
    rows, weights = ascents(FRONT * [1, unit], np.zeros(2), 2)
    assert rows.tolist() == [1, 3]
    # The exposed sides of (5, 8) are 6 and 5 long, and those of (9, 2) are 2 and 4.
    assert weights[:, 0] / weights[:, 1] / unit == pytest.approx([6 / 5, 2 / 4])


def test_one_team_short_of_the_reference_still_serves_several_lanes():
    rows, weights = ascents(np.array([[-1.0, -1]]), np.zeros(2), 3)
    assert rows.tolist() == [0, 0, 0]
    assert weights[:, 0] / weights[:, 1] == pytest.approx([1, 1 / 4, 4])


def test_blends_join_neighbours_and_favour_wide_gaps():
    pairs, shares = bridges(FRONT[[2, 0, 3, 1]], 100, np.random.default_rng(0))
    counts = {
        pair: [*map(frozenset, pairs)].count(frozenset(pair)) for pair in [(1, 3), (3, 0), (0, 2)]
    }
    assert sum(counts.values()) == 100
    assert counts[3, 0] < counts[1, 3] < counts[0, 2]
    assert 0 < shares.min() < shares.max() < 1


def test_only_members_of_one_kind_of_network_mix():
    first = Teams(np.array([0]), np.array([[0, 0]]), np.zeros((1, 2, 1), np.float32))
    second = Teams(np.array([1]), np.array([[1, 2]]), np.ones((1, 2, 1), np.float32))
    child = blended(first, second, np.array([0.75]), np.array([7]), np.array([0, 0, 2]))
    assert (child.genomes.ravel().tolist(), child.homes.tolist()) == ([0.75, 1], [[1, 2]])


def test_refinement_alone_solves_a_task_that_idle_islands_cannot():
    config = orchard(
        islands={"idle": {"plays": "porter", "learner": {"lr": 0}}},
        mainlands={
            "all": {"team": "porter", "objectives": {"reward": {"goal": "max", "time": "mean"}}}
        },
        emitters={"name": "gaussian", "params": {"sigma": 1e-6}},
    )
    changes = ["learner.gamma=0.3", "refinement.teams=1"]
    few, many = (
        reports(config, *changes, f"refinement.updates={n}", epochs=1)[-1].metrics[
            "all/best/reward"
        ]
        for n in (1, 40)
    )
    assert few < 0.75
    assert many > 0.9


def test_a_resume_is_exact_and_may_change_the_objectives():
    changes = ["refinement={teams: 2, updates: 2, blends: 3}"]
    _, middle, last = (report.snapshot for report in reports(orchard(), *changes))
    assert digest(started(orchard(), *changes, snapshot=middle).evolve().snapshot) == digest(last)
    wider = started(orchard(), *changes, "mainlands.harvest.objectives.ripe=max", snapshot=middle)
    assert wider.evolve().metrics["harvest/best/ripe"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["refinement.teams=7"], "refinement.teams: .* only 6"),
        (["refinement.updates=3"], "refinement.updates: no team is refined"),
        (["refinement.teams=1", "islands.pear.algorithm=mappo"], "those of 'pear' have none"),
        (
            ["refinement.teams=1", "seats=all", "islands.porter=null", "learner.minibatches=17"],
            "16 samples",
        ),
    ],
)
def test_what_cannot_be_refined_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        prepare(orchard(), changes)
