"""Pictures stay bytes in rollouts and in replay, and are learnt from just as floats are."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import algatross
from algatross.algorithms.memory import GIB, estimate_peak
from algatross.algorithms.single_team.manager import PolicyManager
from algatross.core.errors import InputError
from algatross.core.protocol import Observation
from algatross.core.rollout import pack_features, unpack_features
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import hash_counters
from algatross.environments.runners import RolloutCollector
from algatross.experiments.jobs import prepare_job
from algatross.policies import packed
from tests.support.off_policy import greedy_rewards, managed, trained
from tests.support.toy_worlds import Toy, source_of

PICTURE = spaces.Box(0, 255, (8, 8, 1), np.uint8)
LEARNER = {"num_envs": 8, "minibatches": 2, "warmup_steps": 8, "rollout_steps": 3}


class Halves(Toy):
    """In each of two steps, two agents say which half of a grey picture is the brighter."""

    def __init__(self, num_worlds, device="cpu", unit: float = 255.0):
        super().__init__(num_worlds, device)
        self.unit = unit
        self.spec = EnvSpec(("x_0", "x_1"), [PICTURE] * 2, [spaces.Discrete(2)] * 2, 2)

    def side(self):
        return hash_counters(self.seeds, self.t) >> torch.arange(2)[:, None] & 1

    def observe(self):
        is_bright = (torch.arange(64) // 32)[:, None, None] == self.side()
        return Observation((50 + 101 * is_bright).float() / self.unit)

    def step(self, actions):
        reward, self.t = actions[0] == self.side(), self.t + 1
        return self.outcome(reward, self.t >= 2)


def with_bytes(algorithm, learner=LEARNER, **top):
    manager, _ = managed(algorithm, source_of(Halves), learner, **top)
    return PolicyManager(manager._plan, manager._envs, packs=True)


def test_packing_loses_nothing():
    levels = torch.arange(256, dtype=torch.uint8)
    features = torch.tensor(levels.numpy() / np.float32(255))
    assert pack_features(features).equal(levels)
    assert unpack_features(levels).equal(features)


@pytest.mark.parametrize(
    ("algorithm", "actor"),
    [*((x, "mlp") for x in ("ippo", "mappo", "hatrpo", "had3qn", "qmix")), ("ippo", "gru")],
)
def test_a_learner_takes_the_same_steps_from_bytes_as_from_floats(algorithm, actor, monkeypatch):
    monkeypatch.setattr(packed, "_NUMBERS_AT_ONCE", 1000)
    policy = {"hidden": [8], "actor": actor}
    floats, _ = managed(algorithm, source_of(Halves), LEARNER | {"lr": 1e-3}, policy=policy)
    managers, weights = [floats, PolicyManager(floats._plan, floats._envs, packs=True)], []
    for manager, dtype in zip(managers, (torch.float32, torch.uint8), strict=True):
        genomes = manager.learners[0].genomes.values()
        before = torch.cat(list(genomes)).clone()
        manager.learn(rollout := manager.collect())
        assert {x.dtype for x in (rollout.features, *rollout.finals.values())} == {dtype}
        weights.append((torch.cat(list(genomes)) - before)[:, :-134])  # All but the normalisers.
    assert (weights[0] - weights[1]).norm() < 0.02 * weights[0].norm()
    assert all(
        x.dtype == torch.uint8
        for n, x in manager.learners[0].replay().items()
        if "bytes" in n or n == "features"
    )


def test_a_picture_task_is_learnt_from_bytes():
    manager = with_bytes("ippo", LEARNER | {"num_envs": 16})
    trained(manager, 6)
    assert min(greedy_rewards(manager, 4)) == 1


def test_a_replay_of_floats_from_the_first_release_is_loaded():
    manager = with_bytes("had3qn")
    trained(manager, 1)
    saved = manager.learners[0].replay()
    old = {name: x for name, x in saved.items() if "bytes" not in name}
    for name in ("before", "after"):
        old[name] = torch.cat([unpack_features(saved[f"{name}.bytes"]), old[name]], 2)
    (learner,) = with_bytes("had3qn").learners
    learner.load_replay(old)
    torch.testing.assert_close(learner.replay(), saved, rtol=0, atol=0)


def test_features_that_are_not_what_their_space_declares_stay_floats():
    collector = RolloutCollector(Halves(2, unit=1), [], 0, [], packs=True)
    assert collector.collect(1).features.max() == 151


def test_moaim_keeps_bytes_on_its_islands_and_in_refinement(tmp_path, monkeypatch):
    kinds, collect = set(), RolloutCollector.collect

    def watch(collector, *given, **named):
        rollout = collect(collector, *given, **named)
        kinds.add((len(rollout.features[0]), rollout.features.dtype))
        return rollout

    monkeypatch.setattr(RolloutCollector, "collect", watch)
    config = {"env": f"{__name__}:Halves", "ray": {"address": "inline"}, "log_dir": str(tmp_path)}
    config |= {"epochs": 1, "warmup_iterations": 1, "candidate_updates": 1, "n_teams": 2}
    config |= {"policy": {"hidden": [8]}, "learner": {"rollout_steps": 4, "lr": 0.01}}
    config |= {"refinement": {"updates": 6}, "mainlands": {"m": {"objectives": {"reward": "max"}}}}
    run = algatross.train(config, progress=False)
    assert {(64, torch.uint8), (67, torch.uint8)} <= kinds
    assert (67, torch.float32) not in kinds
    assert algatross.load_team(run).objectives == {"reward": 2}


def test_the_memory_estimate_counts_bytes_and_a_copy_of_the_state_for_each_agent():
    config = {"algorithm": "ippo", "env": f"{__name__}:Halves", "learner": {"num_envs": 2**18}}
    config |= {"memory_gb": 3}
    assert estimate_peak(prepare_job(config).needs) / GIB == pytest.approx(2.31, abs=0.01)
    with pytest.raises(InputError, match="memory"):
        prepare_job(config | {"algorithm": "cleanrl_ppo"})
    with pytest.raises(InputError, match=r"critic_values.* Set this to team"):
        prepare_job(
            config
            | {
                "algorithm": "mappo",
                "env": {"name": "simple_spread", "params": {"N": 20}},
                "learner": {"num_envs": 2**10},
            }
        )
