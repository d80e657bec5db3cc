"""Native tasks, the runner, policies and PPO: on any device, and with few dependencies."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from algatross.config.learning import PolicyConfig
from algatross.environments.native.spread import SimpleSpread
from algatross.environments.native.tag import SimpleTag
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation import rollout_spec
from algatross.evaluation.objectives import measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.stacked import CPU, stacked_policy
from algatross.policies.teams import PolicyPool, PolicySpec, Teams
from tests.support.learners import Learners
from tests.support.toy_worlds import Cue, Echo, Spot, Timetable, source_of

META, CUDA = torch.device("meta"), torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
HYBRID = spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([2, 3])])
TASKS = {
    "continuous": (lambda n, device: SimpleSpread(n, device, continuous_actions=True), "mlp"),
    "discrete": (lambda n, device: SimpleSpread(n, device, max_cycles=2), "mlp"),
    "masked": (lambda n, device: Echo(n, device, actions=HYBRID, allowed=[1, 1, 0, 1, 1]), "mlp"),
    "turns": (lambda n, device: Timetable(n, device, plan={"a": "aw.", "b": "waa"}), "gru"),
    "picture": (Spot, "mlp"),
}
SMALL = {"rollout_steps": 3, "sgd_epochs": 1, "minibatches": 2, "kl_target": 0.01}


class Spy(TorchDispatchMode):
    """Counts operations: all, those that would make a GPU wait, and those that mix devices."""

    def __init__(self):
        super().__init__()
        self.calls, self.waits, self.mixed = 0, Counter(), Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with self:  # In inference mode, operations such as item() arrive before they are split up.
            if (result := func.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                return result
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        name = func.overloadpacket.__name__
        if name.startswith("index") and name != "index_select":
            waits = any(x.dtype == torch.bool for x in tree_leaves(args[1]) if torch.is_tensor(x))
        else:
            waits = bool({torch.Tag.data_dependent_output} & set(func.tags)) or (
                torch.Tag.dynamic_output_shape in func.tags
            )
        self.calls += 1
        self.waits.update([name] * waits)
        self.mixed.update([name] * (len({x.device for x in tensors if x.dim()}) > 1))
        return func(*args, **(kwargs or {}))


def learners_on(task, device, count=2, worlds=2):
    make, actor = TASKS[task]
    return Learners(make(count * worlds, device), count, {"actor": actor}, **SMALL)


def tag_match(device):
    worlds = VecEnvCache(source_of(SimpleTag, num_good=2, max_cycles=3), device)
    spaces = worlds.spec.observation_spaces[3], worlds.spec.action_spaces[3]
    policy = PolicySpec.of(*spaces, PolicyConfig(hidden=[4]))
    genomes = np.stack([stacked_policy(policy).new_genome(n)[None] for n in range(2)])
    policy_pool = PolicyPool(
        Teams(np.arange(2), np.zeros((2, 1), np.int64), genomes), ["agent"], [policy]
    )
    others = {0: "scripted", 1: "scripted", 2: "scripted", 4: policy_pool}
    return worlds, RolloutSpec([3], others, 2, 0), policy_pool


@pytest.fixture
def meta_device(monkeypatch):
    """Tensors there have no data, so any read by the host fails. It has no generators either."""

    class Generator(torch.Generator):
        device = META

        def __new__(cls, device):
            return super().__new__(cls)

    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(
        RolloutCollector, "_check", lambda *_: None
    )  # The one read, after the loop.
    monkeypatch.setitem(rollout_spec._BATCH_SIZE, "meta", 64)
    return META


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_spy_sees_waits_and_mixed_devices(mode):
    x = torch.ones(2)
    with Spy() as spy, mode():
        x.sum().item(), x.nonzero(), x[x > 0], torch.ones(2, device=META)[x.long()]
    assert spy.waits.keys() == {"_local_scalar_dense", "nonzero", "index"}
    assert spy.mixed.keys() == {"index"}


@pytest.mark.parametrize("task", TASKS)
def test_a_rollout_waits_for_the_device_once_and_an_update_never(task):
    learners = learners_on(task, CPU)
    with Spy() as rolling:
        experience = learners.collect()
    with Spy() as updating:
        learners.ppo.update(experience, 0)
    assert rolling.waits == {"_local_scalar_dense": 1}
    assert updating.waits == {}


@pytest.mark.parametrize("task", ["continuous", "turns"])
def test_more_candidates_and_worlds_take_no_more_operations(task):
    def operations(count, worlds):
        learners = learners_on(task, CPU, count, worlds)
        with Spy() as spy:
            learners.train(1)
        return spy.calls

    assert operations(5, 7) == operations(2, 2)


@pytest.mark.parametrize("task", TASKS)
def test_training_keeps_every_tensor_on_the_device(task, meta_device):
    learners = learners_on(task, meta_device)
    with Spy() as spy:
        learners.train(1)
    assert spy.mixed == {}
    assert learners.metrics.device == meta_device


def test_a_match_of_tag_keeps_every_tensor_on_the_device(meta_device):
    worlds, match, _ = tag_match(meta_device)
    match = RolloutSpec(match.seats, {**match.opponents, 3: "random"}, 2, 0)
    utilities, controllers = worlds.spec.utilities, match.make_opponents(worlds, 2)
    env = worlds.batch(4)
    with Spy() as spy:
        rollout = RolloutCollector(env, controllers, 0, utilities, 2).collect(4)
    assert spy.mixed == {}
    measure = ObjectiveSpec("reward", (3, 4), "last", "min")
    scores = measure_objective(
        measure, {measure.utility: rollout.utilities[:, 0]}, rollout.present, ~rollout.done
    )
    assert scores.device == meta_device


@needs_gpu
@pytest.mark.parametrize("task", TASKS)
def test_an_update_on_a_gpu_never_waits(task):
    learners = learners_on(task, CUDA).train(1)
    experience = learners.collect()
    torch.cuda.set_sync_debug_mode("error")
    try:
        metrics = learners.ppo.update(experience, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert metrics.isfinite().all()


@needs_gpu
def test_what_a_gpu_has_learnt_acts_and_trains_on_without_one():
    gpu, cpu = (
        Learners(Cue(256, device, actions=spaces.Discrete(3)), 2, rollout_steps=1, lr=0.01)
        for device in (CUDA, CPU)
    )
    cpu.genomes.copy_(gpu.train(10).genomes)
    assert cpu.greedy_returns().tolist() == gpu.greedy_returns().tolist() == [1, 1]
    assert cpu.train(1).genomes.isfinite().all()


@needs_gpu
def test_a_match_scores_the_same_on_a_gpu():
    measures = [ObjectiveSpec("closest_adversary_distance", (3,))]
    gpu, cpu = (
        EvalTask(match, measures, pool).run(worlds).episodes
        for worlds, match, pool in map(tag_match, (CUDA, CPU))
    )
    assert_close(gpu, cpu, atol=1e-3, rtol=0)


def test_the_core_runs_without_ray_pyribs_or_pettingzoo():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "ribs", "pettingzoo", "mpe2", "vmas"]))
import algatross.environments.native.tag, algatross.evaluation.rollout_spec
from algatross.environments.native.spread import SimpleSpread
from tests.support.learners import Learners
print(Learners(SimpleSpread(4), 2, rollout_steps=4).train(1).ppo.adam.steps)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1])
    assert int(printed) == 16
