"""Which device a run takes. The GPUs here are stand-ins, which fail as real ones are known to."""

import os
import subprocess

import pytest
import torch

import algatross
from algatross.algorithms.placement import request_servers
from algatross.backends.cuda import probe
from algatross.core.errors import InputError
from algatross.distributed.executor import LocalExecutor
from algatross.distributed.resources import Resources
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import orchard
from tests.support.commands import ROOT

SPREAD = {"algorithm": "ippo", "env": "simple_spread", "ray": {"address": "inline"}}
FAULTS = {
    "The NVIDIA driver on your system is too old (found version 11040). Please update": "Update",
    "CUDA error: no kernel image is available for execution on the device\nFor debug": "kernels",
    "CUDA error: out of memory": "nvidia-smi",
}


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(probe, "try_gpu", lambda: probe.Gpu(2**30))


@pytest.mark.parametrize("message", FAULTS)
def test_a_card_that_fails_is_left_under_auto_and_explained_under_cuda(
    message, monkeypatch, tmp_path, capsys
):
    def fail(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError(message)
        return ones(*shape, device=device, **options)

    ones = torch.ones
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    with pytest.raises(InputError, match=rf"device: .*{message[:20]}.*{FAULTS[message]}"):
        prepare_job(SPREAD, ["device=cuda"])
    run = algatross.train(SPREAD, ["epochs=0", f"log_dir={tmp_path}"])
    assert f"the GPU cannot be used. {message[:20]}" in capsys.readouterr().err
    assert "num_envs: 4096" not in (run / "config.yml").read_text()


def test_a_build_for_cpus_is_named(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(InputError, match="is a build for CPUs"):
        prepare_job(SPREAD, ["device=cuda"])


@pytest.mark.parametrize(
    ("settings", "on_gpu", "worlds"),
    [
        ([], True, 4096),
        (["max_env_steps=2e7"], True, 1024),
        (["max_env_steps=1e6"], False, 16),
        (["max_env_steps=1e6", "device=cuda"], True, 16),
        (["learner.num_envs=64"], False, 64),
        (["learner.num_envs=64", "policy.hidden=[1024, 1024]"], True, 64),
        (["algorithm=had3qn"], False, 16),
        (["env.name=tests.support.pettingzoo_envs:Clock"], False, 16),
        (["env.name=tests.support.pettingzoo_envs:Clock", "learner.num_envs=2048"], False, 2048),
    ],
)
def test_auto_takes_the_gpu_where_it_should_pay_and_fills_it(card, settings, on_gpu, worlds):
    job = prepare_job(SPREAD, settings)
    assert (not job.plan.cpu_only, job.config.learner.num_envs) == (on_gpu, worlds)
    assert any("set `device: cuda`" in note for note in job.notes) != on_gpu


def test_units_share_one_process_on_each_card(card, monkeypatch):
    monkeypatch.setattr(LocalExecutor, "nodes", lambda _: {"": Resources(16, 1)})
    plan = prepare_job(orchard(device="cuda")).plan
    assert request_servers(plan, LocalExecutor(), list(plan.units)) == [Resources(1, 1)]


def test_the_gpus_memory_is_not_added_to_the_machines(card, monkeypatch):
    with pytest.raises(InputError, match=r"learner\.num_envs: .* the GPU has 1\.0"):
        prepare_job(SPREAD, ["learner.num_envs=1e5"])
    monkeypatch.setattr(probe, "try_gpu", lambda: probe.Gpu(2**50))
    prepare_job(SPREAD, ["learner.num_envs=1e9"])
    with pytest.raises(InputError, match=r"buffer_size: .* this machine has"):
        prepare_job(SPREAD, ["algorithm=had3qn", "device=cuda", "learner.buffer_size=1e10"])


@pytest.mark.parametrize(
    ("cards", "build"),
    [
        ("580.65.06, 9.0", "pypi"),
        ("590.1, 12.0\n590.1, 8.6", "pypi"),
        ("535.104.05, 8.0", "cu126"),
        ("580.65.06, 8.0\n580.65.06, 7.0", "cu126"),
        ("570.1, 12.0", "cpu"),
        ("470.82, 7.0", "cpu"),
        ("NVIDIA-SMI has failed", "cpu"),
    ],
)
def test_set_up_picks_a_build_that_the_cards_can_run(cards, build, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ALGATROSS_TORCH": ""}
    printed = subprocess.check_output(ROOT / "scripts/torch_build.sh", env=environment, text=True)
    assert printed.strip() == build
