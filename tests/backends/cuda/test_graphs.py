"""Graphs give the bits of eager calls: on a GPU, and on a CPU with a recorder in CUDA's place."""

from collections import Counter

import pytest
import torch
from gymnasium import spaces
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from algatross import PolicyManager
from algatross.backends import cpu
from algatross.backends.cuda.buffers import StaticBuffers, copy_all, find_regions
from algatross.backends.cuda.graphs import GRAPHS
from algatross.environments.native.concave import Concave
from algatross.environments.native.harvest import Harvest
from algatross.environments.native.inspection import Inspection
from algatross.environments.native.spread import SimpleSpread
from algatross.environments.time_limit import TimeLimit
from algatross.policies.networks import Network
from algatross.policies.stacked import CPU
from tests.support.gpu import CUDA, needs_gpu
from tests.support.learners import RESIDUAL, Learners
from tests.support.toy_worlds import Echo, Spot, Timetable

HYBRID = spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([2, 3])])
DEEP = {"hidden": (16, 16)}
TASKS = {
    "limited": (lambda device: TimeLimit(SimpleSpread(4, device, N=2), 4), DEEP),
    "turns": (lambda device: Timetable(4, device, plan={"a": "aw.", "b": "waa"}), {"actor": "gru"}),
    "masked": (lambda device: Echo(4, device, actions=HYBRID, allowed=[1, 1, 0, 1, 1]), DEEP),
    "inspection": (lambda device: Inspection(4, device, time_limit=5), {"actor": "attention"}),
    "harvest": (lambda device: Harvest(4, device, max_cycles=3), {}),
    "concave": (lambda device: Concave(4, device), {}),
    "picture": (lambda device: Spot(64, device), {}),
    "own network": (lambda device: SimpleSpread(4, device, max_cycles=2), {"actor": RESIDUAL}),
}
SMALL = {"rollout_steps": 2, "sgd_epochs": 1, "minibatches": 2, "kl_target": 0.01}


class Recorder(TorchDispatchMode):
    """Like a CUDA graph, it repeats operations on the same memory, and runs no Python between."""

    def __init__(self):
        super().__init__()
        self.calls = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Skipping it means importing it, which takes seconds.

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ not in ("empty", "set_"):
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.inference_mode()
    def replay(self):
        for func, args, kwargs, result in self.calls:
            for old, new in zip(*map(tree_leaves, (result, func(*args, **kwargs))), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def record(work):
    with Recorder() as recorder:
        work()
    return recorder.replay


@pytest.fixture
def device(request, monkeypatch):
    if request.param == CPU:
        monkeypatch.setattr(GRAPHS, "device_type", "cpu")
        monkeypatch.setattr(GRAPHS, "record", record)
        monkeypatch.setattr(cpu, "ENABLED", False)
        monkeypatch.setattr("algatross.core.controller.Controller.is_idle", lambda *_: False)
    monkeypatch.setattr(GRAPHS, "counts", Counter())
    monkeypatch.setattr(GRAPHS, "enabled", True)
    GRAPHS.clear()
    yield request.param
    GRAPHS.clear()


on_gpu = pytest.mark.parametrize("device", [pytest.param(CUDA, marks=needs_gpu)], indirect=True)


def graphed_and_eager(work):
    graphed = work()
    GRAPHS.enabled = False
    return graphed, work()


@pytest.mark.parametrize(
    ("device", "task"),
    [(CPU, "limited"), (CPU, "turns"), *(pytest.param(CUDA, x, marks=needs_gpu) for x in TASKS)],
    indirect=["device"],
)
def test_training_gives_the_same_bits(device, task):
    def work():
        make, policy = TASKS[task]
        env = make(device)
        env.capturable = True
        learners = Learners(env, 2, policy, **SMALL, schedule_steps=9, final_entropy_coef=0.5)
        history = []
        for update in range(8):
            learners.ppo.rates = learners.config.rates_at(update)
            metrics = learners.ppo.update(learners.collect(), update)
            history += [metrics, learners.rollout.features, learners.rollout.utilities]
        return [*history, learners.genomes, learners.ppo.adam.moments, learners.ppo.kl_coefs]

    graphed, eager = graphed_and_eager(work)
    assert all(map(torch.equal, graphed, eager))
    assert GRAPHS.counts["replayed"] > 2 * GRAPHS.counts["eager"]
    assert not GRAPHS.counts["refused"]


@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=needs_gpu)], indirect=True)
def test_fresh_learners_in_the_same_worlds_use_the_old_graphs(device):
    env = SimpleSpread(4, device, N=1, max_cycles=2)
    old = Learners(env, 2, DEEP, **SMALL)

    def trained():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tests.support.learners.policy_for", lambda *_: old.policy)
            patch.setattr("tests.support.learners.LearnerConfig", lambda: old.config)
            return Learners(env, 2).train(1).genomes

    first, _, _ = trained(), trained(), trained()
    GRAPHS.counts.clear()
    assert trained().equal(first)
    assert GRAPHS.counts.keys() == {"replayed"}


@on_gpu
@pytest.mark.parametrize("algorithm", ["ippo", "mappo", "happo", "hatrpo", "hasac", "cleanrl_ppo"])
def test_a_learner_against_opponents_gives_the_same_bits(device, algorithm):
    def work():
        config = {
            "algorithm": algorithm,
            "env": {"name": "simple_tag", "params": {"max_cycles": 4}},
            "opponents": {"agent": "scripted"},
            "learner": {"num_envs": 8, "rollout_steps": 6, "warmup_steps": 60},
        }
        manager = PolicyManager.from_config(config)
        return [manager.learn(manager.collect()) for _ in range(10)]

    graphed, eager = graphed_and_eager(work)
    assert graphed == eager
    assert GRAPHS.counts["replayed"]
    assert not GRAPHS.counts["refused"]


class Uploading(Network):
    """It copies from the host in `forward`, which a graph cannot hold."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, outputs)

    def forward(self, x):
        return self.layer(x) * torch.tensor([0.5], device=x.device)


@on_gpu
def test_what_cannot_be_captured_runs_eagerly_and_spoils_nothing(device):
    def work():
        policy = {"actor": f"{__name__}:Uploading"}
        learners = Learners(SimpleSpread(4, device, max_cycles=2), 2, policy, **SMALL)
        return learners.train(6).genomes

    with pytest.warns(UserWarning, match="cannot run as a CUDA graph"):
        graphed, eager = graphed_and_eager(work)
    assert graphed.equal(eager)
    assert GRAPHS.counts["refused"] == 2  # The rollout and the gradient steps.
    assert GRAPHS.counts["replayed"]
    assert torch.rand(1, device=device) < 1  # A broken capture leaves the generator unusable.


@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=needs_gpu)], indirect=True)
def test_a_graph_that_misses_some_state_is_not_used(device):
    class Clock:
        def __init__(self):
            ticks = iter(range(9))
            self.time, self.tick = torch.zeros(2, device=device), lambda: next(ticks)

        def advance(self):
            self.time = self.time + self.tick()

    clock = Clock()
    GRAPHS.call(device, clock.advance)
    with pytest.warns(UserWarning, match="gave other numbers"):
        GRAPHS.call(device, clock.advance)
    before = clock.time
    GRAPHS.call(device, clock.advance)
    assert (clock.time - before).tolist() == [3, 3]


def test_a_copy_in_static_buffers_keeps_strides_overlaps_and_alignment():
    whole = torch.arange(40.0).view(4, 10)
    tensors = [whole[:, 3:5].T, whole[1:3], whole[0, :2].expand(5, 2), whole[:0], whole > 7]
    regions, locations, memory = find_regions(tensors)
    assert [region.length for region in regions] == [32, 2, 0, 40]
    buffers = StaticBuffers().lend(regions, CPU)
    copy_all(buffers, memory)
    copies = [location.view(buffers) for location in locations]
    for original, copied in zip(tensors, copies, strict=True):
        assert copied.equal(original)
        assert copied.stride() == original.stride()
    assert (copies[0].data_ptr() - tensors[0].data_ptr()) % 64 == 0
    copies[1].zero_()
    assert copies[0][0].tolist() == [3, 0, 0, 33]
