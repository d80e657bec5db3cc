"""Checks exported models by comparing onnxruntime's actions with those of `load_team`."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from mpe2 import simple_spread_v4

import algatross
from tests.support.commands import made, refused
from tests.support.quiz import KINDS

QUIZ = {"name": "tests.support.quiz:Quiz", "params": {"kinds": list(KINDS), "together": True}}
SPREAD = {"name": "simple_spread", "params": {"N": 2, "continuous_actions": True}}
NEAREST = {"name": "nearest", "params": {"tokens": {"marks": {"start": 4, "count": 2, "size": 2}}}}
CASES = {
    "every kind of space": {"env": QUIZ},
    "recurrent and masked": {
        "env": QUIZ | {"params": {"kinds": ["masked", "bounded"]}},
        "policy": {"hidden": [8], "actor": "gru"},
    },
    "squashed": {
        "env": SPREAD,
        "algorithm": "hasac",
        "learner": {"warmup_steps": 16, "batch_size": 8},
    },
    "nearest": {"env": SPREAD, "policy": {"actor": NEAREST, "activation": "elu"}},
    "attention": {"env": SPREAD, "policy": {"actor": "attention", "hidden": [8]}},
}


def flatten(value, name):
    """Flatten a nested value into its arrays, under the names that the ONNX model gives them."""
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: x for key, part in parts for k, x in flatten(part, f"{name}/{key}").items()}


def find_spaces(config):
    if config["env"] is SPREAD:
        env = simple_spread_v4.parallel_env(**SPREAD["params"])
        return {agent: env.observation_space(agent) for agent in env.possible_agents}
    return {str(n): KINDS[kind][0] for n, kind in enumerate(config["env"]["params"]["kinds"])}


@pytest.mark.system
@pytest.mark.parametrize("case", CASES)
@pytest.mark.sample(5)
def test_onnxruntime_acts_as_load_team_does(case, tmp_path, capsys):
    small = {"num_envs": 2, "rollout_steps": 8, "updates_per_epoch": 4, "lr": 0.02}
    config = {"algorithm": "ippo", "epochs": 1, "log_dir": str(tmp_path), "policy": {"hidden": [8]}}
    config |= CASES[case] | {"learner": small | CASES[case].get("learner", {})}
    run = algatross.train(config, ["ray.address=inline", "front.episodes=1", "device=cpu"])
    path = made(capsys, "export", run)
    onnx.checker.check_model(path, full_check=True)
    assert str(tmp_path).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    inputs, outputs = (
        [x.name for x in group] for group in (session.get_inputs(), session.get_outputs())
    )
    about = json.loads(session.get_modelmeta().custom_metadata_map["algatross"])
    teams, spaces = [algatross.load_team(run) for _ in range(3)], find_spaces(config)
    assert (about["team"], about["objectives"]) == (teams[0].id, teams[0].objectives)
    for number, space in enumerate(spaces.values()):
        space.seed(number)
    sizes = {x.name: x.shape[1] for x in session.get_inputs() if x.name.endswith(("state", "mask"))}
    state = {name: np.zeros((3, n), np.float32) for name, n in sizes.items() if "state" in name}
    assert bool(state) == ("recurrent" in case)
    for step in range(20):
        seen = [{agent: space.sample() for agent, space in spaces.items()} for _ in teams]
        rows = []
        for observations in seen:
            rows.append({name: np.ones(n, bool) for name, n in sizes.items() if "mask" in name})
            for agent, each in observations.items():
                if isinstance(each, dict) and "action_mask" in each:
                    each["action_mask"][step % 3] = 1
                    rows[-1][f"{agent}/mask"] = each["action_mask"].astype(bool)
                rows[-1] |= flatten(each, f"{agent}/observation")
        feed = {name: np.stack([row[name] for row in rows]) for name in inputs if name not in state}
        result = dict(zip(outputs, session.run(None, feed | state), strict=True))
        state = {name: result.pop(name.replace("/state", "/next_state")) for name in state}
        for row, (team, observations) in enumerate(zip(teams, seen, strict=True)):
            acted = team.act(observations).items()
            expected = {
                k: x for agent, group in acted for k, x in flatten(group, f"{agent}/action").items()
            }
            assert result.keys() == expected.keys()
            for name, value in expected.items():
                np.testing.assert_allclose(result[name][row], value, rtol=1e-4, atol=1e-4)


@pytest.mark.system
@pytest.mark.slow
def test_the_selected_team_goes_where_it_is_asked(tag_run, tmp_path, capsys):
    flags = ["--mainland", "prey", "--prefer", "tag_score=1"]
    path = made(capsys, "export", tag_run, *flags, "--out", tmp_path / "new/prey.onnx")
    about = json.loads(onnx.load(tmp_path / "new/prey.onnx").metadata_props[0].value)
    assert about["team"] == algatross.load_team(tag_run, "prey", preference={"tag_score": 1}).id
    assert path == tmp_path / "new/prey.onnx"
    assert "several mainlands" in refused(capsys, "export", tag_run)
    assert "must end in .onnx" in refused(capsys, "export", tag_run, "--out", tag_run / "run.json")
