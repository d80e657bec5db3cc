"""`learner.precision`, as far as a CPU can show it."""

import pytest
import torch
from gymnasium import spaces

from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.learners import Learners
from tests.support.toy_worlds import Cue, Recall

BF16 = {"learner": {"precision": "bf16"}}
RUN = {"env": "simple_spread", "device": "cpu", "ray": {"address": "inline"}}


def hardware(monkeypatch, **capabilities):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"algorithm": "ippo", **BF16}, "learner.precision"),
        ({"algorithm": "hasac", "learners": {"agent_0": {"algorithm": "ippo", **BF16}}}, "agent_0"),
    ],
)
def test_a_cpu_without_bf16_is_refused_before_training(config, key, monkeypatch):
    hardware(monkeypatch, avx512_bf16=False, avx2=True)
    with pytest.raises(InputError, match=f"{key}.*no bf16 instructions.*Use float32"):
        prepare_job(RUN | config, (), False)


def test_a_learner_that_does_not_read_it_says_so(monkeypatch):
    hardware(monkeypatch)
    job = prepare_job(RUN | BF16 | {"algorithm": "hasac"}, (), False)
    assert job.notes == ("Unused by hasac: learner.precision.",)


@pytest.mark.parametrize("actor", ["mlp", "gru"])
def test_bf16_rounds_the_gradient_and_keeps_float32_state(actor, monkeypatch):
    hardware(monkeypatch, amx_bf16=True)
    monkeypatch.setattr("algatross.backends.cpu.ENABLED", False)
    once = {"rollout_steps": 4, "sgd_epochs": 1, "minibatches": 1}
    exact, rounded = (
        Learners(Recall(16), 2, {"actor": actor}, precision=name, **once).train(1).ppo.adam.moments
        for name in ("float32", "bf16")
    )
    assert rounded.dtype == torch.float32
    assert 1e-4 < (rounded[0] - exact[0]).norm() / exact[0].norm() < 0.03


@pytest.mark.parametrize("kernel", [True, False])
def test_bf16_learns_on_a_cpu_that_has_it(kernel, monkeypatch, request):
    hardware(monkeypatch, avx512_bf16=True)
    if kernel:  # A processor with no bf16 emulates it.
        monkeypatch.setattr(
            "algatross.algorithms.learners.on_policy.cpu_kernel.supports", lambda _: True
        )
    else:
        request.getfixturevalue("no_kernels")
    env = Cue(64, actions=spaces.Discrete(3))
    learners = Learners(env, rollout_steps=1, lr=0.01, sgd_epochs=1, precision="bf16").train(10)
    assert learners.greedy_returns().tolist() == [1]
