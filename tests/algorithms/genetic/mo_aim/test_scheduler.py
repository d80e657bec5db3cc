"""Who is refined next, on made-up scores."""

import numpy as np
import pytest

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scheduler import (
    FrontStats,
    RefinementScheduler,
)
from algatross.policies.teams import Teams

FRONT = np.array([[10.0, 1], [6, 6], [1, 10]])
EXACT = np.zeros(2)


def teams(*ids):
    genomes = np.array([[[each], [each + 0.5]] for each in ids], np.float32)
    return Teams(np.array(ids), np.zeros((len(ids), 2), np.int64), genomes)


def stats(front=FRONT, count=3):
    return FrontStats(np.array(front, float), np.zeros(2), count)


def first(count=3):
    return RefinementScheduler.create(teams(0, 1, 2), ["agent", "agent"], stats(count=count))


def after(scheduler, scores, errors=EXACT, interior_gain=1):
    ends, _ = scheduler.find_due(3)
    scores = np.array(scores, float)
    new = teams(*(scheduler.teams.ids.max() + 1 + np.arange(len(scores))))
    return scheduler.update(ends, new, scores, errors, interior_gain, stats([*FRONT, *scores]))


def test_extreme_teams_start_at_the_ends_as_teams_of_copies():
    started, weights = first().choose_teams([0, 1], 1, stats())
    assert started.ids.tolist() == [0, 2, 1]
    assert started.genomes[..., 0].tolist() == [[0, 0], [2, 2], [1, 1.5]]
    assert weights[:, 0] / weights[:, 1] == pytest.approx([100, 0.01, 1])


def test_an_extreme_team_beyond_the_reference_point_is_drawn_back():
    strayed = after(first(), [[12, -3], [1, 11], [7, 7]])
    (weights,) = strayed.choose_teams([0], 0, stats())[1]
    assert weights[1] / weights[0] > 0.2


def test_directions_take_turns_when_there_are_too_few_places():
    scheduler = first(count=2)
    assert scheduler.find_due(2) == ([0, 1], False)
    scores = np.array([[11.0, 1], [1, 11]])
    later = scheduler.update([0, 1], teams(3, 4), scores, EXACT, None, stats(count=2))
    assert later.find_due(2) == ([0], True)


def test_a_converged_end_is_skipped_at_once_and_a_wandering_one_gets_a_second_try():
    once = after(first(), [[9, 1], [1, 10], [7, 7]])
    assert once.find_due(3) == ([0], True)
    assert once.teams.ids[0] == 3  # It goes on from where it is, though that is worse.
    assert after(once, [[9.5, 1], [8, 8]]).find_due(3) == ([], True)


def test_an_end_is_never_skipped_while_its_objective_is_lost_in_noise():
    scheduler = first()
    for reached in (9, 8, 9.5):
        scheduler = after(scheduler, [[reached, 1], [1, reached], [7, 7]], errors=np.full(2, 2))
        assert scheduler.find_due(3)[0] == [0, 1]


def test_an_interior_that_adds_nothing_is_skipped_unless_it_is_urgent():
    scheduler = after(first(), [[11, 1], [1, 11], [5, 5]], interior_gain=0)
    assert scheduler.find_due(3) == ([0, 1], False)
    assert scheduler.find_due(1, urgent=True) == ([], True)


@pytest.mark.parametrize(("rival", "extreme"), [(12, 3), (20, 5)])
def test_only_a_far_better_team_replaces_an_extreme_team(rival, extreme):
    assert after(first(), [[11, 1], [1, 11], [rival, 2]]).teams.ids[0] == extreme
