import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal
from torch.testing import assert_close

from algatross.core.spaces import ActionCodec
from algatross.policies.distributions import ActionHead

HYBRID = spaces.Tuple([spaces.MultiDiscrete([2, 4]), spaces.Box(-1, 1, (3,))])
NO_STD = torch.zeros(1, 0, 1)
DRAWS = 20_000


def make_head(space):
    return ActionHead(ActionCodec(space), torch.device("cpu"))


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def column(*values):
    return torch.tensor(values)[None, :, None]


def shares(choices, options):
    return torch.bincount(choices.flatten().long(), minlength=options) / choices.numel()


def test_log_probability_and_entropy_are_torchs_summed_over_entries():
    head = make_head(HYBRID)
    outputs, log_std = normal(2, 9, 5), normal(2, 3, 1, seed=1)
    raw = head.choose(outputs, log_std, None, normal(2, 5, 5, seed=2))
    gaussian = Normal(outputs[:, :3], log_std.exp())
    first, second = Categorical(logits=outputs[:, 3:5].mT), Categorical(logits=outputs[:, 5:].mT)

    log_prob, entropy = head.log_prob_and_entropy(outputs, log_std, None, raw)

    choices = first.log_prob(raw[:, 3]) + second.log_prob(raw[:, 4])
    assert_close(log_prob, gaussian.log_prob(raw[:, :3]).sum(1) + choices)
    assert_close(entropy, gaussian.entropy().sum(1) + first.entropy() + second.entropy())


def test_samples_follow_the_distribution():
    outputs = column(0.5, -1.0, 0.0, *torch.tensor([0.2, 0.8, 0.1, 0.2, 0.3, 0.4]).log().tolist())
    log_std = column(1.0, 0.5, 2.0).log()
    raw = make_head(HYBRID).choose(
        outputs.expand(-1, -1, DRAWS), log_std, None, normal(1, 5, DRAWS)
    )
    assert raw[0, :3].mean(1).tolist() == pytest.approx([0.5, -1, 0], abs=0.04)
    assert raw[0, :3].std(1).tolist() == pytest.approx([1, 0.5, 2], abs=0.04)
    assert shares(raw[0, 3], 2).tolist() == pytest.approx([0.2, 0.8], abs=0.01)
    assert shares(raw[0, 4], 4).tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_a_mask_shares_the_probability_among_what_it_allows():
    head, mask = make_head(spaces.Discrete(3)), column(True, False, True)
    every_choice = torch.arange(3.0).view(1, 1, 3)
    log_prob, entropy = head.log_prob_and_entropy(torch.zeros(1, 3, 3), NO_STD, mask, every_choice)
    assert log_prob.exp().flatten().tolist() == pytest.approx([0.5, 0, 0.5])
    assert entropy.flatten().tolist() == pytest.approx([math.log(2)] * 3)


@pytest.mark.parametrize("noise", [None, -40.0, -6.0, 0.0, 6.0, 40.0])
def test_forbidden_choices_are_never_taken_whatever_the_noise(noise):
    head = make_head(spaces.MultiDiscrete([3, 5]))
    mask = column(False, True, False, False, False, False, True, False)
    outputs = (~mask).float() * 50
    raw = head.choose(outputs, NO_STD, mask, None if noise is None else column(noise, noise))
    assert raw.flatten().tolist() == [1, 3]


def test_a_mask_that_allows_nothing_still_gives_choices_that_exist():
    head, mask = make_head(spaces.MultiDiscrete([2, 5])), torch.zeros(1, 7, 1, dtype=torch.bool)
    outputs = torch.zeros(1, 7, 200)
    raw = head.choose(outputs, NO_STD, mask, normal(1, 2, 200))
    assert raw.amax((0, 2)).tolist() == [1, 4]
    assert torch.stack(head.log_prob_and_entropy(outputs, NO_STD, mask, raw)).isfinite().all()


@pytest.mark.parametrize(
    ("low", "high", "outputs", "expected"),
    [
        (10, 20, [0, 3, -3, 0.5], [15, 20, 10, 17.5]),
        (-np.inf, np.inf, [0.3, -50], [0.3, -50]),
        (0, np.inf, [0.3, -0.3], [0.3, 0]),
        (10, np.inf, [0.3, -0.3], [10.3, 10]),
        (-np.inf, -10, [0.3, -0.3], [-10, -10.3]),
        (np.finfo("f").min, np.finfo("f").max, [0.3], [0.3]),
        (2, 2, [0.3], [2]),
    ],
)
def test_outputs_are_scaled_to_the_bounds(low, high, outputs, expected):
    raw = torch.tensor([[outputs]], dtype=torch.float32)
    before = raw.clone()
    assert make_head(spaces.Box(low, high, (1,))).to_env(raw)[0, 0].tolist() == pytest.approx(
        expected
    )
    assert torch.equal(raw, before)


def test_random_actions_are_uniform_within_bounds_and_masks():
    head = make_head(spaces.Tuple([spaces.Box(10, 20, (1,)), spaces.Discrete(3)]))
    actions = head.to_env(head.uniform(column(True, False, True), normal(1, 2, DRAWS)))[0]
    assert shares((actions[0] - 10) // 2.001, 5).tolist() == pytest.approx([0.2] * 5, abs=0.01)
    assert shares(actions[1], 3).tolist() == pytest.approx([0.5, 0, 0.5], abs=0.01)
