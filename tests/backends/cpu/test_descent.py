"""The PPO kernel against autograd."""

from dataclasses import replace

import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from algatross.algorithms.learners.on_policy import cpu_kernel
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.ppo import StackedA2C, StackedPPO
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.policies.cpu_kernel import compute_values
from algatross.policies.stacked import StackedPolicy
from algatross.policies.teams import PolicySpec
from tests.support.kernels import CASES, random_genomes, random_mask
from tests.support.learners import RESIDUAL, policy_for

BOX = spaces.Box(-1, 1, (3,))


def batch_for(policy, genomes, samples, masked=False):
    """Old log-probabilities are far enough from the new ones that many ratios are clipped."""
    count, head = len(genomes), policy.head
    inputs = torch.randn(count, policy.observations.size, samples)
    advantages, targets, drift = torch.randn(3, count, 1, samples)
    batch = RolloutBatch(inputs, advantages, targets, (torch.rand(count, 1, samples) < 0.8).float())
    weights = policy.weights(genomes[:, : policy.trained_size])
    if not weights.actor:
        return batch
    outputs, _ = policy.actor.stacked(weights.actor, inputs, None)
    mask = random_mask(count, head.mask_size, samples) if masked else None
    raw = head.choose(outputs, weights.log_std, mask, torch.randn(count, head.size, samples))
    log_probs, _ = head.log_prob_and_entropy(outputs, weights.log_std, mask, raw)
    return replace(batch, raw_actions=raw, log_probs=log_probs[:, None] + 0.3 * drift, mask=mask)


def both_ways(policy, samples, masked=False, cls=StackedPPO, **settings):
    torch.manual_seed(0)
    genomes, config = random_genomes(policy, 3), LearnerConfig(**settings)
    batch = batch_for(policy, genomes, samples, masked)
    fast, plain = (cls(policy, genomes.clone(), config) for _ in range(2))
    assert cpu_kernel.supports(fast)
    for seed in range(2):
        shuffles = Shuffles.draw(batch, config, seed)
        metrics = cpu_kernel.start_descent(fast, batch, shuffles)(), plain.descend(batch, shuffles)
        assert_close(*metrics, atol=1e-4, rtol=1e-4)
    assert fast.adam.steps == plain.adam.steps
    return genomes, fast, plain


@pytest.mark.parametrize("samples", [1, 37, 450])
@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_autograds(case, samples):
    """With no learning rate and no clipping, Adam's first moment is a multiple of the gradient."""
    policy, masked = CASES[case]()
    settings = {"lr": 0, "max_grad_norm": 1e9, "entropy_coef": 0.3, "kl_coef": 0.7}
    _, fast, plain = both_ways(policy, samples, masked, sgd_epochs=1, minibatches=1, **settings)
    assert plain.adam.moments[0].abs().max() > 1e-3
    assert_close(fast.adam.moments, plain.adam.moments, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("parts", "samples", "cls"),
    [
        ("both", 101, StackedPPO),
        ("both", 4008, StackedPPO),  # Shuffled in runs.
        ("actor", 101, StackedA2C),
        ("critic", 101, StackedPPO),
    ],
)
def test_many_steps_end_where_autograds_do(parts, samples, cls):
    policy = StackedPolicy(PolicySpec.of(BOX, BOX, PolicyConfig(hidden=(9, 7)), parts))
    start, fast, plain = both_ways(policy, samples, cls=cls, minibatches=3, critic_lr=3e-3)
    assert (plain.genomes - start).abs().max() > 0.01
    assert_close(fast.genomes, plain.genomes, atol=1e-5, rtol=0)


class RoundedOperands(TorchDispatchMode):
    """Torch rounds both factors of every product to bf16, in the backward pass too."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket in (torch.ops.aten.bmm, torch.ops.aten.baddbmm):
            args = *args[:-2], *(x.bfloat16().float() for x in args[-2:])
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("samples", [1, 70, 750])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.sample(18)
def test_the_bf16_gradient_is_autograds_with_rounded_operands(case, samples, monkeypatch):
    """A processor with no bf16 emulates it here."""
    monkeypatch.setattr("algatross.backends.cuda.numerics.has_bf16", lambda _: True)
    torch.manual_seed(0)
    policy, masked = CASES[case]()
    genomes = random_genomes(policy, 3)
    batch = batch_for(policy, genomes, samples, masked)
    batch.weights[:, :, 0] = 1
    settings = {"lr": 0, "max_grad_norm": 1e9, "sgd_epochs": 1, "minibatches": 1}
    fast, plain = (
        StackedA2C(policy, genomes.clone(), LearnerConfig(precision=name, **settings))
        for name in ("bf16", "float32")
    )
    shuffles = Shuffles.draw(batch, fast.config, 0)
    cpu_kernel.start_descent(fast, batch, shuffles)()
    with RoundedOperands():
        plain.descend(batch, shuffles)
    found, exact = (policy.weights(each.adam.moments[0]).parts() for each in (fast, plain))
    for a, b in zip(found, exact, strict=True):
        is_matrix = b.ndim == 3 and b.shape[2] > 1  # Only the kernel rounds a bias's slopes.
        assert (a - b).norm() <= (5e-4 if is_matrix else 1e-2) * b.norm()


@pytest.mark.parametrize("native", [True, False])
def test_bf16_takes_the_kernel_only_with_the_instructions(native, monkeypatch):
    monkeypatch.setattr("algatross.backends.cuda.numerics.has_bf16", lambda _: True)
    monkeypatch.setattr("algatross.backends.cpu.pairs.NATIVE", native)
    policy = policy_for(BOX, BOX)
    ppo = StackedPPO(policy, random_genomes(policy, 1), LearnerConfig(precision="bf16"))
    assert cpu_kernel.supports(ppo) == native


def test_threads_change_no_bit():
    policy, _ = CASES["hybrid"]()
    alone, before = both_ways(policy, 50)[1].genomes, torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert both_ways(policy, 50)[1].genomes.equal(alone)
    finally:
        torch.set_num_threads(before)


def test_a_learner_with_no_samples_stays_as_it_is():
    policy = policy_for(BOX, BOX)
    genomes = random_genomes(policy, 2)
    batch, ppo = (
        batch_for(policy, genomes, 20),
        StackedPPO(policy, genomes.clone(), LearnerConfig()),
    )
    batch.weights[0] = 0
    assert ppo.train(batch, 0)[:, 0].tolist() == [0] * 4
    assert (ppo.genomes == genomes).all(1).tolist() == [True, False]


@pytest.mark.parametrize("case", CASES)
def test_values_are_the_critics(case):
    policy, _ = CASES[case]()
    genomes, inputs = random_genomes(policy, 2), torch.randn(2, policy.observations.size, 37)
    weights = policy.weights(genomes[:, : policy.trained_size])
    expected, _ = policy.critic.stacked(weights.critic, inputs, None)
    assert_close(compute_values(policy, genomes, inputs), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"actor": "gru"}, {"critic": RESIDUAL}, {"hidden": (600, 600)}]
)
def test_other_networks_take_the_plain_path(settings):
    policy = policy_for(BOX, BOX, **settings)
    assert not cpu_kernel.supports(StackedPPO(policy, random_genomes(policy, 1), LearnerConfig()))


@pytest.mark.parametrize("case", CASES)
def test_log_probabilities_are_the_heads(case, monkeypatch):
    policy, masked = CASES[case]()
    ppo = StackedPPO(policy, random_genomes(policy, 2), LearnerConfig())
    batch = batch_for(policy, ppo.genomes, 37, masked)
    outputs = ppo.outputs(policy.weights(ppo.genomes[:, : policy.trained_size]), batch)
    found = cpu_kernel.log_probs(ppo, outputs, batch.mask, batch.raw_actions)
    monkeypatch.setattr("algatross.backends.cpu.ENABLED", False)
    assert_close(found, cpu_kernel.log_probs(ppo, outputs, batch.mask, batch.raw_actions))
