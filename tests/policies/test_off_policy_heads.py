import math

import pytest
import torch
from gymnasium import spaces
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from algatross.core.spaces import ActionCodec
from algatross.policies.stacked import CPU, HEADS

BOX = spaces.Box(10, 20, (1,))
NO_LOG_STD = torch.zeros(1, 0, 1)


def head(name, space):
    return HEADS[name](ActionCodec(space), CPU)


def column(*values):
    return torch.tensor(values)[None, :, None]


def test_a_deterministic_head_spans_the_bounds_and_explores_in_half_ranges():
    own, log_std = head("deterministic", BOX), column(math.log(0.1))
    outputs = torch.tensor([[[-50.0, 0, 50]]])
    assert own.to_env(own.choose(outputs, log_std, None, None)).tolist() == [[[10, 15, 20]]]
    noisy = own.choose(outputs, log_std, None, torch.full_like(outputs, 2))
    assert own.to_env(noisy).flatten().tolist() == pytest.approx([11, 16, 20])


def test_a_squashed_head_has_the_density_of_a_tanh_gaussian():
    own = head("squashed", spaces.Tuple([BOX, spaces.Discrete(2)]))
    outputs, log_std, noise = column(-0.2, 0.4, 0, 1), column(-0.3), column(1.5, 0)
    action, log_density = own.squashed(outputs, log_std, noise[:, :1])
    expected = TransformedDistribution(Normal(0.4, math.exp(-0.5)), TanhTransform())
    assert log_density.item() == pytest.approx(expected.log_prob(action).item(), abs=1e-5)
    assert own.choose(outputs, log_std, None, noise)[:, :1].equal(action)
    greedy = own.choose(outputs, log_std, None, None)
    assert greedy.flatten().tolist() == pytest.approx([math.tanh(0.4), 1])


def test_a_saturated_action_has_a_finite_density():
    _, log_density = head("squashed", BOX).squashed(column(90.0, 900), column(0.0), column(1.0))
    assert log_density.isfinite().all()


def test_epsilon_is_spread_over_the_allowed_actions():
    noise = torch.special.ndtri((torch.arange(1000) + 0.5) / 1000)[None, None]
    outputs, mask = column(0.0, 9, 1).expand(-1, -1, 1000), column(True, False, True)
    chosen = head("epsilon_greedy", spaces.Discrete(3)).choose(outputs, NO_LOG_STD, mask, noise)
    assert chosen.flatten().long().bincount().tolist() == [25, 0, 975]
