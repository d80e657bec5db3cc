import pytest
import torch

from algatross.environments.native.concave import STEPS, Concave


def play(actions):
    """Play (T, 2, A, B) actions, and return the (2, B) sums of west and east."""
    env = Concave(actions.shape[-1])
    env.reset(torch.arange(env.num_worlds))
    results = [env.step(row) for row in actions]
    assert [bool(each.done.all()) for each in results] == [False] * (STEPS - 1) + [True]
    return sum(torch.stack([each.utilities[n][0] for n in ("west", "east")]) for each in results)


def test_hand_worked_returns():
    actions = torch.zeros(STEPS, 2, 2, 1)
    actions[:, 1, 0], actions[:2, 1, 1], actions[0, 0, 0] = 7, 1, 1  # To (0.7, 1) and (0.5, 0.4).
    assert play(actions)[:, 0].tolist() == pytest.approx([0.7 * 0.4**2, 0.7 * 0.6**2])


def test_the_whole_front_can_be_reached_and_no_weighted_sum_prefers_its_middle():
    actions = torch.ones(STEPS, 2, 2, 21)
    actions[:, 0] = torch.linspace(-1, 1, 21) * 0.5 / (0.2 * STEPS)
    front = play(actions)
    assert front[1].sqrt() == pytest.approx(torch.linspace(0, 1, 21), abs=1e-3)
    assert front.sqrt().sum(0) == pytest.approx(torch.ones(21), abs=1e-3)
    weights = torch.linspace(0, 1, 50)[:, None]
    assert set((weights * front[0] + (1 - weights) * front[1]).argmax(1).tolist()) == {0, 20}


def test_nothing_lies_beyond_the_front():
    actions = torch.randn(STEPS, 2, 2, 999, generator=torch.Generator().manual_seed(0)) + 0.5
    assert 0.999 < play(actions).sqrt().sum(0).max() < 1.0001
