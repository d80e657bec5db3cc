"""The orders task and the noise of the concave task, against values worked by hand."""

import pytest
import torch

from algatross.environments.native.concave import Concave
from algatross.environments.native.orders import Orders


def test_an_order_pays_its_price_once():
    env = Orders(2, products=3, max_cycles=2)
    seen = env.reset(torch.tensor([7, 7])).features
    prices = (0.5 + seen[:, 0, 0]).tolist()
    # In the first world both workers fill order 0, and in the second they fill orders 0 and 2.
    result = env.step(torch.tensor([[[0.0, 0], [0, 2]]]))
    assert result.utilities["reward"][1].tolist() == pytest.approx(
        [prices[0], prices[0] + prices[2]]
    )
    assert result.utilities["product_2"][0].tolist() == pytest.approx([0, prices[2]])
    assert not torch.equal(result.observation.features, seen)
    assert [result.done.any(), env.step(torch.zeros(1, 2, 2)).done.all()] == [False, True]


def test_noise_leaves_the_mean_scores_of_concave_as_they_are():
    env = Concave(4000, noise=0.2)
    env.reset(torch.arange(4000))
    upward = torch.tensor([0.0, 1])[:, None, None].expand(2, 2, 4000)
    west = [env.step(upward).utilities["west"][0] for _ in range(8)][-1]
    assert [west.mean(), west.std()] == pytest.approx([0.25, 0.2], abs=0.01)
