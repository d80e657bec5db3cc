"""Blocks of work on helper processes give what this process would, whatever befalls the helpers."""

import os
import signal
import socket

import pytest
import torch

from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.learners.on_policy import cpu_kernel
from algatross.distributed.blocks import Work
from algatross.distributed.channel import Channel
from algatross.distributed.child_helpers import Children
from algatross.distributed.demand import Demand, Workload
from algatross.distributed.helpers import HelperPool, Preparation, use_pool
from algatross.evaluation import rollout_spec
from algatross.experiments.jobs import prepare_job
from tests.support.apart import Apart
from tests.support.archipelago import digest, orchard, plain, reports
from tests.support.blocks import square
from tests.support.helpers import spread_at_once, wait_for_helpers


@pytest.fixture
def given(monkeypatch):
    spread_at_once(monkeypatch)
    return wait_for_helpers(monkeypatch)


@pytest.fixture
def pool(given):
    pool = HelperPool(Children(2))
    with use_pool(pool):
        yield pool
    pool.close()


def map_squares(sent=0):
    jobs = [(number, os.getpid(), sent) for number in range(12)]
    return zip(*Work("", Preparation("nothing", int)).map(square, jobs, 1), strict=True)


def test_results_come_in_order_from_several_processes(pool):
    squares, pids = map_squares()
    assert squares == tuple(n * n for n in range(12))
    assert len(set(pids)) == 3


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP])
def test_the_block_of_a_lost_or_stuck_helper_is_computed_here(pool, given, sent, monkeypatch):
    monkeypatch.setattr("algatross.distributed.blocks.GRACE_SECONDS", 0.02)
    squares, pids = map_squares(sent)
    assert (squares, set(pids)) == (tuple(n * n for n in range(12)), {os.getpid()})
    assert "square" in given


def test_an_error_in_a_block_is_raised_as_it_is(pool):
    jobs = [(x, os.getpid(), 0) for x in (1, 2, 3, "four", 5)]
    with pytest.raises(TypeError, match="can't multiply"):
        list(Work("", Preparation("nothing", int)).map(square, jobs, 1))


def test_work_that_is_too_short_gets_no_helper():
    pool = HelperPool(Children(2))
    with use_pool(pool):
        assert set(list(map_squares())[1]) == {os.getpid()}
    assert (pool.helpers, pool.end_job().processes) == ([], 1)


@pytest.mark.parametrize(
    ("seconds", "processes"),
    [
        ({1: 1.3, 16: 22, 64: 3.5}, 16),  # From 16 to 64 would save 6%.
        ({1: 1.3, 16: 2, 64: 35}, 64),
        ({1: 10, 4: 1}, 1),
        ({1: 1, 2: 1}, 2),
    ],
)
def test_only_the_processes_that_pay_are_asked_for(seconds, processes):
    workload = Workload()
    for most, each in seconds.items():
        workload.add(Demand(most), each)
    assert workload.choose().processes == processes


def test_a_tensor_keeps_its_strides():
    ends = [Channel(os.dup(each.fileno()), each.detach()) for each in socket.socketpair()]
    sent = [torch.rand(40, 30, 16).permute(2, 0, 1)[3:], torch.ones(3, 1).bool().expand(3, 4)]
    ends[0].send([*sent, torch.zeros(0, 2)])
    *received, empty = ends[1].receive()
    for each in ends:
        each.close()
    assert [(x.stride(), x.tolist()) for x in received] == [(x.stride(), x.tolist()) for x in sent]
    assert empty.shape == (0, 2)


SEARCH = {key: x for key, x in orchard().items() if key != "islands"}
RUNS = {
    "moaim": (orchard(), {"_descend", "descend_block", "_play_block"}),
    "momappo": (SEARCH | {"algorithm": "momappo", "n_weights": 3}, {"descend_block"}),
    "nsga2": (SEARCH | {"algorithm": "nsga2"}, {"_play_block"}),
    "mappo": (plain("mappo"), {"descend_block"}),
    "happo": (plain("happo"), {"descend_block"}),
    "had3qn": (plain("had3qn", env="tests.support.pettingzoo_envs:Dice"), {"run"}),
}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.sample(3)
def test_a_run_has_the_same_bytes_and_metrics_with_helpers(name, monkeypatch):
    config, expected = RUNS[name]
    monkeypatch.setitem(rollout_spec._BATCH_SIZE, "cpu", 8)
    alone = reports(config, *["env.workers=1"] * (name == "had3qn"))
    spread_at_once(monkeypatch)
    cpu_kernel._find_work.cache_clear()  # It may have learnt that such blocks do not pay.
    given = wait_for_helpers(monkeypatch)
    plan = prepare_job(
        config,
        ["ray.cpus_per_unit=3"]
        if "islands" not in config
        else ["ray.units.harvest.cpus=2", "ray.units.apple.cpus=2"],
    ).plan
    trainer = start_trainer(plan, Apart())
    trainer.restore(None)
    helped = [trainer.evolve() for _ in alone]
    trainer.close()
    assert expected <= set(given)
    assert [(digest(x.snapshot), x.metrics) for x in helped] == [
        (digest(x.snapshot), x.metrics) for x in alone
    ]
