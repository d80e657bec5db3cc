"""Rewards that add up to each form of objective."""

from itertools import pairwise, product
from types import SimpleNamespace

import pytest
import torch

from algatross.evaluation import functions
from algatross.evaluation.objectives import measure_objective
from algatross.evaluation.rewards import ObjectiveRewards
from algatross.evaluation.validation import ObjectiveSpec

GAMMA = 0.9
ENDS = [[2, 3, 10, 11], [11], [0, 6, 11]]


def pay(objective, own=False, length=None):
    """Pay twelve steps of three worlds in uneven rollouts, and yield what each episode got."""
    generator = torch.Generator().manual_seed(0)
    utilities = torch.randn(12, len(objective.utilities), 3, 3, generator=generator)
    present = torch.rand(12, 3, 3, generator=generator) < (1 if length else 0.7)
    done = torch.tensor([[t in ends for ends in ENDS] for t in range(12)])
    if length:
        done = (torch.arange(1, 13) % length == 0)[:, None].expand(-1, 3)
    rewards, parts = ObjectiveRewards([objective], [GAMMA], own, length), []
    for steps in (slice(0, 4), slice(4, 5), slice(5, 12)):
        given = {"utilities": utilities[steps], "present": present[steps], "done": done[steps]}
        parts.append(rewards(SimpleNamespace(**given, acting=present[steps], chosen=None)))
    paid = torch.cat([part.rewards for part in parts])[:, 0]
    scores = torch.zeros(12, 3).masked_scatter(done, torch.cat([x.scores[0] for x in parts]))
    for world in range(3):
        for start, stop in pairwise([0, *(done[:, world].nonzero()[:, 0] + 1).tolist()]):
            cells = slice(start, stop), ..., [world]
            named = dict(zip(objective.utilities, utilities[cells].unbind(1), strict=True))
            live = torch.ones(stop - start, 1, dtype=torch.bool)
            true = measure_objective(objective, named, present[cells], live).item()
            assert scores[stop - 1, world].item() == pytest.approx(true, abs=1e-5)
            yield true, paid[start:stop, :, world], utilities[start:stop, 0, :, world]


def discounted(rewards):
    return sum(GAMMA**t * x for t, x in enumerate(rewards[:, 0].tolist()))


FORMS = product(["sum", "mean", "last", "min", "max"], ["mean", "sum", "min", "max"])


@pytest.mark.parametrize(("time", "agents"), list(FORMS)[2:])
def test_where_an_objective_is_no_sum_a_learners_return_is_its_discounted_score(time, agents):
    for score, rewards, _ in pay(ObjectiveSpec("x", (0, 2), time, agents)):
        assert (rewards == rewards[:, :1]).all()
        assert discounted(rewards) == pytest.approx(GAMMA ** (len(rewards) - 1) * score, abs=1e-5)


@pytest.mark.parametrize("agents", ["mean", "sum"])
@pytest.mark.parametrize("time", ["sum", "mean"])
def test_a_sum_pays_its_utility_in_each_step(time, agents):
    for score, rewards, values in pay(ObjectiveSpec("x", (0, 2), time, agents), length=4):
        assert rewards[:, 0].sum().item() == pytest.approx(score, abs=1e-5)
        scale = (2 if agents == "sum" else 1) / (4 if time == "mean" else 1)
        assert rewards[:, 1] == pytest.approx(scale * values[:, [0, 2]].mean(1), abs=1e-6)


def test_with_own_rewards_only_the_agents_that_are_not_measured_get_the_mean():
    for _, rewards, values in pay(ObjectiveSpec("x", (0, 2)), own=True, length=4):
        assert torch.equal(rewards[:, [0, 2]], values[:, [0, 2]])
        assert rewards[:, 1] == pytest.approx(values[:, [0, 2]].mean(1))


@pytest.mark.parametrize("discount", [0.5, GAMMA])
def test_a_discount_below_the_learners_is_made_up_in_the_rewards(discount):
    for score, rewards, _ in pay(ObjectiveSpec("x", (0, 2), discount=discount), length=4):
        assert discounted(rewards) == pytest.approx(score, abs=1e-5)


def test_a_registered_function_is_paid_when_the_episode_ends(monkeypatch):
    monkeypatch.setitem(functions._registered, "product", lambda x: x["a"] * x["b"])
    for score, rewards, _ in pay(ObjectiveSpec("product", (0, 1), inputs=("a", "b"))):
        assert rewards[:, 0].tolist() == pytest.approx([0] * (len(rewards) - 1) + [score], abs=1e-5)
