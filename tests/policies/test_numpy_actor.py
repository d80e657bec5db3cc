import numpy as np
import pytest
import torch

import algatross
from algatross.policies.numpy_actor import NumpyActor

NEAREST = {"name": "nearest", "params": {"tokens": {"marks": {"start": 4, "count": 3, "size": 2}}}}
SPREAD = {"name": "simple_spread", "params": {"continuous_actions": True}}


@pytest.mark.parametrize(
    ("algorithm", "env", "policy"),
    [
        ("ippo", "simple_spread", {"activation": "relu"}),
        ("ippo", SPREAD, {"actor": "gru", "normalise_observations": False}),
        ("happo", SPREAD, {"actor": NEAREST, "activation": "elu"}),
        ("hasac", SPREAD, {}),
        ("hatd3", SPREAD, {}),
        ("had3qn", "simple_spread", {}),
    ],
)
@pytest.mark.sample(2)
def test_numpy_acts_as_torch_does(algorithm, env, policy, tmp_path, monkeypatch):
    learner = {
        "num_envs": 2,
        "updates_per_epoch": 3,
        "lr": 0.02,
        "warmup_steps": 8,
        "batch_size": 8,
    }
    config = {"algorithm": algorithm, "env": env, "policy": policy, "learner": learner, "epochs": 1}
    run = algatross.train(config, [f"log_dir={tmp_path}", "ray.address=inline", "front.episodes=1"])
    small = algatross.load_team(run)
    monkeypatch.setattr(NumpyActor, "supports", lambda _: False)
    teams, rng = [small, algatross.load_team(run)], np.random.default_rng(0)
    assert [bool(each._players._stacks[0]._small) for each in teams] == [True, False]
    for team in teams:
        team.reset(seed=1)
    for step in range(30):
        seen = {agent: rng.normal(0, 3, 18) for agent in small.agents}
        infos = {"agent_0": {"action_mask": np.arange(5) != step % 5}} if env != SPREAD else None
        ours, theirs = (team.act(seen, infos, deterministic=step % 3 > 0) for team in teams)
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
