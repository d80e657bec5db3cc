"""Whole runs on a GPU: of every algorithm, kind of network and kind of environment."""

import numpy as np
import pytest
import torch

import algatross
from algatross.backends.cuda.graphs import GRAPHS
from algatross.environments.native.spread import SimpleSpread
from algatross.runs.folder import RunFolder
from tests.support.archipelago import saved_bytes
from tests.support.gpu import needs_gpu

pytestmark = [
    needs_gpu,
    pytest.mark.usefixtures("no_kernels"),
    pytest.mark.filterwarnings("error:.*more slowly"),
]
SPREAD = {"name": "simple_spread", "params": {"max_cycles": 5}}
SMOOTH = {"name": "simple_spread", "params": {"max_cycles": 5, "continuous_actions": True}}
TAG = {"name": "simple_tag", "params": {"max_cycles": 5, "continuous_actions": True}}
ORCHARD = "tests.support.tasks:Orchard"
TOKENS = {"tokens": {"landmarks": {"start": 4, "count": 3, "size": 2}}}
LEARNER = {"num_envs": 8, "rollout_steps": 5, "updates_per_epoch": 4, "sgd_epochs": 2}
LEARNER |= {"warmup_steps": 80, "batch_size": 16, "gradient_steps": 2, "schedule_steps": 900}
SEARCH = {"n_teams": 8, "mainland_iterations": 2, "selection": {"episodes": 4}}
MOAIM = SEARCH | {"candidate_updates": 3, "island_iterations": 1, "warmup_iterations": 1}
COVER = {"mainlands": {"teams": {"objectives": {"coverage": "max", "effort": "min"}}}}
GOALS = {"objectives": {"tag_score": "max", "closest_landmark_distance": "min"}}
SIDES = {
    "islands": {
        "evader": {"plays": "agent", "reward": {"closest_adversary_distance": 1}},
        "hunter": {"plays": "adversary", "reward": {"closest_adversary_distance": -1}},
    },
    "mainlands": {"prey": {"team": "agent", **GOALS}, "pack": {"team": "adversary", **GOALS}},
}
RUNS = {
    "moaim": ("moaim", TAG, MOAIM | SIDES),
    "momappo": ("momappo", SPREAD, COVER | {"n_weights": 3, "selection": {"episodes": 4}}),
    "nsga2": ("nsga2", SPREAD, COVER | SEARCH),
    **{x: (x, SPREAD, {}) for x in ("ippo", "mappo", "happo", "hatrpo", "haa2c", "cleanrl_ppo")},
    "had3qn": ("had3qn", SPREAD, {}),
    **{x: (x, SMOOTH, {}) for x in ("hasac", "hatd3", "haddpg", "maddpg", "matd3")},
    "bf16": ("ippo", SPREAD, {"learner": LEARNER | {"precision": "bf16"}}),
    "gru": ("mappo", SPREAD, {"policy": {"actor": "gru"}}),
    **{
        name: ("ippo", SPREAD, {"policy": {"actor": {"name": name, "params": TOKENS}}})
        for name in ("attention", "nearest")
    },
    "cnn": ("ippo", "tests.support.toy_worlds:Spot", {}),
    "inspection": ("mappo", {"name": "inspection", "params": {"time_limit": 12}}, {}),
    "masks and deaths": ("happo", ORCHARD, {}),
    "masks off-policy": ("hasac", ORCHARD, {}),
    "groups": ("ippo", SPREAD | {"agent_groups": {"pair": ["agent_0", "agent_1"]}}, {}),
    "self-play": ("ippo", TAG, {"opponents": {"adversary_2": {"earlier": "adversary_0"}}}),
    "vmas": ("mappo", {"name": "vmas/balance", "max_steps": 7}, {}),
    "vmas lidar": ("ippo", {"name": "vmas/navigation", "max_steps": 7}, {}),
    "pettingzoo": ("ippo", {"name": "pettingzoo/mpe2.simple_adversary_v3", "workers": 1}, {}),
    "turns": ("mappo", {"name": "pettingzoo/classic.tictactoe_v3", "workers": 1}, {}),
}


def config(name, folder, epochs):
    algorithm, env, changes = RUNS[name]
    return {
        "algorithm": algorithm,
        "env": env,
        "device": "cuda",
        "ray": {"address": "inline"},
        "log_dir": str(folder),
        "epochs": epochs,
        "learner": LEARNER,
        "front": {"episodes": 4},
    } | changes


def resume(run, **changes):
    resumed = {"checkpoint_folder": str(run), "trust_code": True, **changes}
    return algatross.train(resumed, progress=False)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_same_bytes_and_goes_on_without_the_gpu(name, tmp_path):
    allocations = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    straight = algatross.train(config(name, tmp_path, 3), progress=False)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocations + 1000
    run = algatross.train(config(name, tmp_path, 2), progress=False)
    assert resume(run, epochs=3) == run
    assert saved_bytes(run, 3) == saved_bytes(straight, 3)
    assert saved_bytes(run, 3) != saved_bytes(run, 2)

    plain = {"learner": {"precision": "float32"}} if name == "bf16" else {}
    on_cpu = RunFolder(resume(run, epochs=4, device="cpu", **plain))
    assert on_cpu.epochs()[-1] == 4
    assert np.isfinite(list(on_cpu.metrics()[-1].values())).all()


def test_moaim_gives_the_same_bytes_without_graphs(tmp_path, monkeypatch):
    before = GRAPHS.counts["replayed"]
    graphed = algatross.train(config("moaim", tmp_path, 3), progress=False)
    assert GRAPHS.counts["replayed"] > before + 50
    monkeypatch.setattr(GRAPHS, "enabled", False)
    eager = algatross.train(config("moaim", tmp_path, 3), progress=False)
    assert saved_bytes(graphed, 3) == saved_bytes(eager, 3)


def test_a_team_that_a_gpu_trained_plays_well_on_a_cpu(tmp_path):
    learner = {"num_envs": 512, "rollout_steps": 25, "updates_per_epoch": 60, "lr": 3e-3}
    given = config("ippo", tmp_path, 1) | {"env": "simple_spread", "front": {"episodes": 256}}
    run = algatross.train(given | {"learner": learner | {"gamma": 0.9}}, progress=False)
    team, env = algatross.load_team(run), SimpleSpread(1)
    returns = torch.zeros(32)
    for episode in range(len(returns)):
        seen = env.reset(torch.tensor([episode]))
        for _ in range(env.spec.max_steps):
            rows = dict(zip(env.spec.agents, seen.features[..., 0].T.numpy(), strict=True))
            actions = torch.tensor([float(each) for each in team.act(rows).values()])
            step = env.step(actions[None, :, None])
            seen = step.observation
            returns[episode] += step.utilities["reward"].mean()
    first, last = (line["team/best/reward"] for line in RunFolder(run).metrics())
    assert last > first + 5
    assert returns.mean() == pytest.approx(last, abs=3)
