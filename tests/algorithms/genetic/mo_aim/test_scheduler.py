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


def outlook(front=FRONT, count=3):
    return FrontStats(np.array(front, float), np.zeros(2), count)


def first(count=3):
    return RefinementScheduler.among(teams(0, 1, 2), ["agent", "agent"], outlook(count=count))


def after(climbers, gains, errors=EXACT, added=1):
    ends, _ = climbers.due(3)
    gains = np.array(gains, float)
    new = teams(*(climbers.teams.ids.max() + 1 + np.arange(len(gains))))
    return climbers.after(ends, new, gains, errors, added, outlook([*FRONT, *gains]))


def test_pioneers_start_at_the_ends_as_teams_of_copies():
    started, weights = first().courses([0, 1], 1, outlook())
    assert started.ids.tolist() == [0, 2, 1]
    assert started.genomes[..., 0].tolist() == [[0, 0], [2, 2], [1, 1.5]]
    assert weights[:, 0] / weights[:, 1] == pytest.approx([100, 0.01, 1])


def test_a_pioneer_beyond_the_reference_point_is_drawn_back():
    strayed = after(first(), [[12, -3], [1, 11], [7, 7]])
    (weights,) = strayed.courses([0], 0, outlook())[1]
    assert weights[1] / weights[0] > 0.2


def test_courses_take_turns_when_there_are_too_few_places():
    climbers = first(count=2)
    assert climbers.due(2) == ([0, 1], False)
    gains = np.array([[11.0, 1], [1, 11]])
    later = climbers.after([0, 1], teams(3, 4), gains, EXACT, None, outlook(count=2))
    assert later.due(2) == ([0], True)


def test_a_converged_pioneer_rests_at_once_and_a_wandering_one_gets_a_second_try():
    once = after(first(), [[9, 1], [1, 10], [7, 7]])
    assert once.due(3) == ([0], True)
    assert once.teams.ids[0] == 3  # It goes on from where it is, though that is worse.
    assert after(once, [[9.5, 1], [8, 8]]).due(3) == ([], True)


def test_a_pioneer_never_rests_while_its_objective_is_lost_in_noise():
    climbers = first()
    for reached in (9, 8, 9.5):
        climbers = after(climbers, [[reached, 1], [1, reached], [7, 7]], errors=np.full(2, 2))
        assert climbers.due(3)[0] == [0, 1]


def test_a_middle_that_adds_nothing_rests_unless_it_is_urgent():
    climbers = after(first(), [[11, 1], [1, 11], [5, 5]], added=0)
    assert climbers.due(3) == ([0, 1], False)
    assert climbers.due(1, urgent=True) == ([], True)


@pytest.mark.parametrize(("rival", "pioneer"), [(12, 3), (20, 5)])
def test_only_a_far_better_team_takes_a_pioneers_place(rival, pioneer):
    assert after(first(), [[11, 1], [1, 11], [rival, 2]]).teams.ids[0] == pioneer
