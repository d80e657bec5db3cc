"""The Triton kernels against autograd in float64.

With no GPU, the float32 cases run in Triton's interpreter.
"""

import sys
from dataclasses import replace

import pytest
import torch
from gymnasium import spaces

from algatross.algorithms.learners.on_policy import gpu_kernel
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.ppo import StackedA2C, StackedPPO
from algatross.backends.cuda import dense
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.environments.native.spread import SimpleSpread
from algatross.policies.cpu_kernel import dense_layout
from algatross.policies.stacked import CPU, StackedPolicy
from algatross.policies.teams import PolicySpec
from tests.support.commands import ROOT, launch
from tests.support.gpu import CUDA, needs_gpu
from tests.support.kernels import HYBRID, random_genomes, random_mask
from tests.support.learners import Learners

INTERPRETED = not torch.cuda.is_available()
DEVICE = CPU if INTERPRETED else CUDA
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux only")
# Inputs, actions, hidden layers, activation, the genome's parts, samples, and whether it is masked.
CASES = {
    "spread": (18, spaces.Discrete(5), (64, 64), "tanh", "both", 1003, False),
    "continuous": (
        16,
        spaces.Box(0, 1, (5,)),
        (13, 40),
        "relu",
        "both",
        1000 if INTERPRETED else 4000,
        False,
    ),
    "hybrid": (3, HYBRID, (11, 7), "elu", "actor", 301, True),
    "widest": (63, spaces.Discrete(16), (64, 64), "tanh", "both", 130, True),
    "critic": (5, spaces.Discrete(1), (32, 16), "tanh", "critic", 3, False),
}
BONUS = 0.3


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    if INTERPRETED:
        monkeypatch.setattr(dense, "_shared_memory", lambda _: 227 * 1024)
        monkeypatch.setattr(dense, "_has_triton", lambda _: True)
        monkeypatch.setattr(dense, "_multiprocessors", lambda _: 6)


def trainee(case, device, dtype=torch.float32, cls=StackedPPO, **settings):
    """Three learners, and a batch in which some ratios are clipped and some steps do not count."""
    size, actions, hidden, activation, parts, samples, masked = CASES[case]
    config = PolicyConfig(hidden=hidden, activation=activation)
    spec = PolicySpec.of(spaces.Box(-9, 9, (size,)), actions, config, parts)
    policy, draws = StackedPolicy(spec), torch.Generator().manual_seed(1)
    genomes, head = random_genomes(policy, 3), policy.head

    def normal(rows):
        return torch.randn(3, rows, samples, generator=draws)

    batch = RolloutBatch(normal(size), normal(1), normal(1), (normal(1) > -1).float())
    if parts != "critic":
        weights = policy.weights(genomes[:, : policy.trained_size])
        outputs = policy.actor.stacked(weights.actor, batch.inputs, None)[0]
        given = (
            outputs,
            weights.log_std,
            random_mask(3, head.mask_size, samples) if masked else None,
        )
        raw = head.choose(*given, normal(head.size))
        log_probs = head.log_prob_and_entropy(*given, raw)[0][:, None] + 0.2 * normal(1)
        batch = replace(batch, raw_actions=raw, log_probs=log_probs, mask=given[2])
    moved = {
        name: x.to(device, dtype if x.is_floating_point() else x.dtype)
        for name, x in vars(batch).items()
        if x is not None
    }
    learner = LearnerConfig(kl_coef=0.2, minibatches=2, **settings)
    shuffles = Shuffles.draw(batch, learner, 0)
    ppo = cls(StackedPolicy(spec, device), genomes.to(device, dtype), learner)
    return ppo, RolloutBatch(**moved), replace(shuffles, orders=shuffles.orders.to(device))


def errors(case, source=gpu_kernel.gradients, cls=StackedPPO, **settings):
    """The worst relative error of any learner's gradient for any one weight matrix or vector."""
    plain, *given = trainee(case, CPU, torch.float64, cls)
    expected = list(plain.gradients(*given, 0, torch.tensor(BONUS)))
    ppo, *given = trainee(case, DEVICE, cls=cls, **settings)
    found = list(source(ppo, *given, 0, torch.tensor(BONUS, device=DEVICE)))
    assert gpu_kernel.supports(ppo)
    assert len(found) == len(expected) == 2
    worst = []
    for (gradient, metrics), (true, true_metrics) in zip(found, expected, strict=True):
        own, right = (plain.policy.weights(x.cpu().double()).parts() for x in (gradient, true))
        for a, b in [*zip(own, right, strict=True), (metrics.T.cpu(), true_metrics.T)]:
            worst.append((a - b).flatten(1).norm(dim=1) / b.flatten(1).norm(dim=1).clamp_min(1e-9))
    return float(torch.cat(worst).max())


@pytest.mark.parametrize("case", CASES)
def test_gradients_and_metrics_are_those_of_autograd(case):
    assert errors(case) < 5e-5


@pytest.mark.parametrize("case", ["hybrid", "widest"])
def test_a_card_with_little_shared_memory_gets_smaller_tiles_and_the_same_gradients(
    case, monkeypatch
):
    monkeypatch.setattr(dense, "_shared_memory", lambda _: 99 * 1024)
    assert dense.choose_tuning("gradient", "float32", DEVICE).tile == 32
    assert errors(case) < 5e-5


@pytest.mark.slow
def test_the_kernels_compile_to_what_each_card_has(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    compiling = launch(ROOT / "scripts/benchmarks/shared_memory.py", "86", "90")
    table, said = compiling.communicate()
    assert (compiling.returncode, table.count("gradient")) == (0, 4), table + said


def test_a2c_is_not_clipped():
    assert errors("hybrid", cls=StackedA2C) < 5e-5


@needs_gpu
@pytest.mark.parametrize("source", [gpu_kernel.gradients, StackedPPO.gradients])
def test_bf16_is_near_but_rounds(source):
    assert 5e-4 < errors("spread", source, StackedA2C, precision="bf16") < 0.1


@pytest.mark.parametrize("case", ["spread", "hybrid", "widest"])
def test_the_forward_pass_takes_any_strides(case):
    plain, batch, _ = trainee(case, CPU, torch.float64)
    weights = plain.policy.weights(plain.genomes[:, : plain.policy.trained_size])
    inputs = batch.inputs.transpose(0, 1).contiguous().to(DEVICE, torch.float32).transpose(0, 1)
    genomes = plain.genomes.to(DEVICE, torch.float32)
    for role in plain.policy.roles:
        expected = getattr(plain.policy, role).stacked(getattr(weights, role), batch.inputs, None)[
            0
        ]
        found = dense.forward(dense_layout(plain.policy, role), genomes, inputs)
        torch.testing.assert_close(found.cpu().double(), expected, atol=1e-5, rtol=0)


def test_a_kernel_that_is_wrong_is_not_used(monkeypatch):
    ppo, *given = trainee("critic", DEVICE)
    monkeypatch.setattr(dense, "_failed", set())
    monkeypatch.setattr(dense, "_verified", set())
    monkeypatch.setattr(dense, "ACTIVATIONS", ("relu",))
    given += [0, torch.tensor(BONUS, device=DEVICE)]
    with pytest.warns(UserWarning, match="differs from plain torch"):
        found, _ = next(gpu_kernel.gradients(ppo, *given))
    assert found.equal(next(ppo.gradients(*given))[0])


@needs_gpu
def test_without_a_compiler_training_takes_the_plain_path(monkeypatch):
    from algatross.backends.cuda import triton_dense

    def trained():
        learners = Learners(SimpleSpread(8, CUDA), 2, {"hidden": (8, 8)}, rollout_steps=5)
        return learners.train(3).genomes

    def fail(*_, **__):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(dense, "_failed", set())
    monkeypatch.setattr(triton_dense.forward, "run", fail)
    monkeypatch.setattr(triton_dense.gradient, "run", fail)
    with pytest.warns(UserWarning, match="run more slowly in plain torch"):
        fallen_back = trained()
    monkeypatch.setattr(dense, "ENABLED", False)
    assert fallen_back.equal(trained())
