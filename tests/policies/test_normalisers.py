import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from algatross.policies.normalisers import Normaliser
from tests.support.learners import Learners, named, policy_for
from tests.support.toy_worlds import UNBOUNDED, Echo, Timetable, vector


def fresh(genomes=1, features=1):
    shape = (genomes, features, 1)
    return Normaliser(torch.zeros(shape), torch.ones(shape), torch.zeros(genomes, 1, 1))


def scale_input(samples, value, space=UNBOUNDED):
    """Return the input for `value`, from a copy of a genome that has seen (O, N) `samples`."""
    policy, samples = policy_for(space, UNBOUNDED), torch.as_tensor(samples)[None]
    genomes = policy.new_genome(0)[None]
    policy.normalisers(genomes)[0].update(samples, torch.ones_like(samples[:, :1]), 1e6)
    reloaded = policy_for(space, UNBOUNDED).input_scaling(torch.tensor(genomes.numpy()))
    return reloaded(torch.as_tensor(value).view(1, -1, 1)).flatten()


def test_updates_in_parts_give_the_statistics_of_all_counted_samples():
    random = torch.Generator().manual_seed(0)
    samples = torch.randn(2, 3, 90, generator=random) * 5 + torch.arange(90)
    counted = torch.rand(2, 1, 90, generator=random) < 0.7
    counted[1, :, :30] = False
    normaliser = fresh(2, 3)
    for part, weights in zip(samples.split(30, 2), counted.split(30, 2), strict=True):
        normaliser.update(part, weights.float(), 1e6)
    for k in range(2):
        variance, mean = torch.var_mean(samples[k][:, counted[k, 0]], 1, correction=0, keepdim=True)
        assert_close((normaliser.mean[k], normaliser.variance[k]), (mean, variance))


def test_the_past_counts_for_no_more_than_the_memory():
    normaliser = fresh()
    normaliser.update(torch.zeros(1, 1, 1000), torch.ones(1, 1, 1000), 10)
    normaliser.update(torch.full((1, 1, 10), 8.0), torch.ones(1, 1, 10), 10)
    assert normaliser.mean.item() == 4


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e6])
def test_one_deviation_above_the_mean_is_input_one_after_loading(unit):
    assert scale_input([[90 * unit, 110 * unit]], 110 * unit).item() == pytest.approx(1, abs=1e-3)


def test_a_constant_feature_is_zero_and_an_outlier_is_clipped():
    assert scale_input([[0.1] * 77], 0.1).item() == pytest.approx(0, abs=0.01)
    assert scale_input([[90.0, 110.0]], -1e6).item() == -10


def test_a_picture_is_scaled_as_a_whole_whatever_its_range():
    space = spaces.Dict({"a": spaces.Box(0, 255, (8, 8, 1)), "b": vector(1)})
    picture = torch.tensor([100.0, 200.0]).repeat(32)
    samples = torch.cat([picture[:, None].expand(-1, 2), torch.tensor([[0.0, 4.0]])])
    inputs = scale_input(samples, samples[:, 1], space)
    assert inputs.tolist() == pytest.approx([-1, 1] * 32 + [1], abs=1e-4)


def test_statistics_move_in_training_and_are_frozen_in_evaluation():
    learners = Learners(Echo(4), rollout_steps=4).train(1)
    seen = learners.rollout.features[:, 0].mean()
    assert_close(named(learners.policy, learners.genomes)["observations.mean"][0, 0, 0], seen)
    before = learners.genomes.clone()
    learners.greedy_returns()
    assert torch.equal(learners.genomes, before)


def test_only_the_observations_that_an_agent_acted_on_are_counted():
    learners = Learners(Timetable(1, plan={"a": "awa..."}), rollout_steps=6).train(1)
    observations, _ = learners.policy.normalisers(learners.genomes)
    assert (observations.mean.item(), observations.count.item()) == (1, 2)
