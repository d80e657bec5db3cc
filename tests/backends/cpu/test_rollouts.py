"""The kernels of a rollout against their plain twins."""

import pytest
import torch
from torch.testing import assert_close

from algatross.algorithms.learners.on_policy.experience import group_by_learner
from algatross.backends import cpu
from algatross.core.controller import Controller, Turn
from algatross.core.protocol import Observation
from algatross.environments.native.spread import SimpleSpread
from algatross.environments.native.tag import SimpleTag
from algatross.policies.controllers import NetworkController
from algatross.policies.normalisers import Normaliser, standardise
from tests.support.kernels import CASES, random_genomes, random_mask
from tests.support.learners import Learners

CELLS = {
    "in order": torch.arange(192).view(2, -1),
    "in eights": torch.arange(192).view(-1, 2, 8).transpose(0, 1).flatten(1),
    "scattered": torch.randperm(192, generator=torch.Generator().manual_seed(0))[:111].view(3, -1),
    "one each": torch.tensor([[191], [0]]),
}


@pytest.mark.parametrize("exploring", [False, True])
@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize("case", CASES)
def test_actors_decide_as_the_plain_ones_do(case, cells, exploring):
    torch.manual_seed(0)
    (policy, masked), cells = CASES[case](), CELLS[cells]
    controller = NetworkController(policy, random_genomes(policy, len(cells)), cells, exploring)
    assert controller._compiled is not None
    head = policy.head
    features = 4 * torch.randn(policy.observations.size + 1, 3, 64)
    mask = random_mask(head.mask_size + 1, 3, 64) if masked else None
    noise, fast, plain = (
        torch.randn(head.size + 1, 3, 64),
        *torch.full((2, head.size + 1, 3, 64), 7.0),
    )
    turn = Turn(None, Observation(features, mask=mask), None, noise)
    controller.write(turn, fast)
    Controller.write(controller, turn, plain)
    assert_close(fast, plain, atol=1e-4, rtol=0)
    assert len(controller.decisions) == 2 * exploring
    assert_close(controller.decisions[:1], controller.decisions[1:], atol=1e-4, rtol=0)


def test_extreme_noise_never_picks_a_forbidden_option():
    policy, _ = CASES["linear"]()
    controller = NetworkController(policy, random_genomes(policy, 1), torch.arange(4)[None], True)
    mask = torch.tensor([[[1, 1, 0, 0]], [[0, 0, 1, 1]]]).bool()
    noise, actions = torch.tensor([[[-40.0, 40, -40, 40]]]), torch.zeros(1, 1, 4)
    controller.write(Turn(None, Observation(torch.ones(1, 1, 4), mask=mask), None, noise), actions)
    assert actions.flatten().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("continuous", [False, True])
def test_an_update_starts_from_the_probabilities_that_played(continuous):
    env = SimpleSpread(10, continuous_actions=continuous)
    learners = Learners(env, 2, rollout_steps=5, sgd_epochs=1, minibatches=1, lr=0.05).train(3)
    assert learners.metrics[3].abs().max() < 1e-6


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("worlds", [1, 45])
@pytest.mark.parametrize(
    ("task", "params"),
    [
        (SimpleSpread, {"N": 4, "local_ratio": 0.3}),
        (SimpleSpread, {"N": 1}),
        (SimpleTag, {"num_good": 2}),
        (SimpleTag, {"num_adversaries": 1, "num_obstacles": 0}),
    ],
)
def test_particles_move_and_earn_as_the_plain_ones_do(
    task, params, worlds, continuous, monkeypatch
):
    torch.manual_seed(0)
    fast, plain = (task(worlds, continuous_actions=continuous, **params) for _ in range(2))
    fast.reset(torch.arange(worlds))
    plain.reset(torch.arange(worlds))
    for step in range(30):
        if step % 10 == 0:  # Crowded, so that they touch; then far out.
            fast.place(fast.position * (0.15 if step < 20 else 6), fast.velocity)
        plain.place(fast.position, fast.velocity)
        actions = 2 * torch.rand(5, fast.n_agents, worlds) - 0.5
        actions = actions if continuous else torch.randint(5, actions[:1].shape).float()
        results = []
        for env in (fast, plain):
            monkeypatch.setattr(cpu, "ENABLED", env is fast)
            result = env.step(actions)
            seen = result.observation.features, env.scripted_push(), result.done
            results.append((seen, dict(result.utilities)))
        assert fast._state is not None
        assert plain._state is None
        assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("cells", CELLS)
def test_samples_are_regrouped_as_by_indexing(cells):
    values, cells = torch.randn(4, 5, 3, 64), CELLS[cells]
    assert group_by_learner(values, 2, cells).equal(
        group_by_learner(values.double(), 2, cells).float()
    )


def test_statistics_and_scaling_are_those_of_float64():
    torch.manual_seed(0)
    samples = torch.randn(2, 3, 5003).pow(3) * torch.tensor([[1e-3], [1], [50]]) + 2
    weights, results = (torch.rand(2, 1, 5003) < 0.7).float(), []
    for dtype in (torch.float32, torch.float64):
        own = Normaliser(*(torch.zeros(2, n, 1, dtype=dtype) for n in (3, 3, 1)))
        own.update(samples.to(dtype), weights.to(dtype), 1e6)
        scaled = standardise(samples.to(dtype), own.mean, own.deviation().reciprocal())
        results.append((own.mean.float(), own.variance.float(), scaled.float()))
    assert_close(results[0][:2], results[1][:2], rtol=1e-5, atol=0)
    assert_close(results[0][2], results[1][2], rtol=0, atol=1e-3)
    assert results[0][2].abs().max() == 10


def test_a_subclass_of_a_task_keeps_its_own_rules():
    class Generous(SimpleSpread):
        def utilities(self):
            return {"reward": lambda: torch.full((3, 2), 7.0)}

    env = Generous(2)
    env.reset(torch.arange(2))
    assert (env.step(torch.zeros(1, 3, 2)).utilities["reward"] == 7).all()
