import pytest
import torch

from algatross.policies.nearest import NearestFirst
from algatross.policies.tokens import Entities

# One entry of its own, then four positions, then the same four entities' colours.
TOKENS = {"things": Entities(start=[1, 9], count=4, size=[2, 1])}


def network():
    return NearestFirst(13, 2, (8,), "relu", TOKENS)


def test_entities_are_sorted_by_distance_and_keep_their_other_entries():
    seen = torch.tensor([7.0, 0, -5, 3, 0, 1, 1, -2, 0, 10, 20, 30, 40])[:, None]
    assert network()._sort_entities(seen).flatten().tolist() == [
        7,
        1,
        1,
        -2,
        0,
        3,
        0,
        0,
        -5,
        30,
        40,
        20,
        10,
    ]


def test_the_order_of_entities_does_not_matter_stacked_or_alone():
    x, net = torch.randn(50, 13, generator=torch.Generator().manual_seed(0)), network()
    shuffled = x[:, [0, 5, 6, 1, 2, 7, 8, 3, 4, 11, 9, 12, 10]]
    weights = {name: each[None] for name, each in net.named_parameters()}
    assert net(shuffled).equal(net(x))
    assert net.stacked(weights, shuffled.T[None], None)[0][0].T.allclose(net(x), atol=1e-6)


def test_tokens_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="needs 13 entries, but the input has 12"):
        NearestFirst(12, 2, (8,), "relu", TOKENS)
