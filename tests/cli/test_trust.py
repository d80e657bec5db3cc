"""No command imports what only a run folder names, unless it is told to."""

import shutil
import sys

import pytest
import yaml

import algatross
from algatross.policies.stacked import stacked_policy
from tests.support.commands import command, launch, written

MODULE = """
from pathlib import Path
from algatross.environments.native.spread import SimpleSpread
from algatross.policies.networks import MLP
from algatross import Callback, Logger

Path("imported").touch()
"""
NAMED = {
    "plugin": {"plugins": "stranger"},
    "env": {"env": "stranger:SimpleSpread"},
    "network": {"policy": {"actor": "stranger:MLP"}},
    "logger": {"loggers": "stranger:Logger", "callbacks": "stranger:Callback"},
}
OWN = {"algorithm": "ippo", "env": "simple_spread", "epochs": 0, "ray": {"address": "inline"}}
OWN |= {"front": {"episodes": 1}, "learner": {"updates_per_epoch": 1}}
COMMANDS = {
    "resume": (["resume", "run", "--set=epochs=1"], NAMED),
    "train": (["train", "resume.yml"], NAMED),
    "check": (["check", "resume.yml"], NAMED),
    "evaluate": (["evaluate", "run", "--episodes=1"], ["plugin", "env", "network"]),
    "render": (["render", "run"], ["plugin", "env", "network"]),
    "cross-play": (["evaluate", "own", "--episodes=1", "--cross-play=run"], ["network"]),
    "opponent": (["render", "own", "--opponent=agent_0={run: run}"], ["network"]),
    "guest": (["check", "guest.yml"], ["network"]),
    "export": (["export", "run", "--team=0"], ["network"]),
    "serve": (["serve", "run", "--address=inline", "--replicas=2"], ["network"]),
    "report": (["report", "run"], ["plugin", "env", "network"]),
    "runs": (["runs", "."], []),
}


@pytest.fixture(scope="module", params=NAMED)
def received(request, tmp_path_factory):
    """A run from someone else, with their module beside it."""
    folder = tmp_path_factory.mktemp("received")
    (folder / "stranger.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        for name, changes in [("own", {}), ("run", NAMED[request.param])]:
            algatross.train(OWN | changes | {"log_dir": ".", "experiment_name": name})
    del sys.modules["stranger"]
    (folder / "imported").unlink()
    written(folder / "resume.yml", {"checkpoint_folder": "run", "epochs": 1})
    written(folder / "guest.yml", OWN | {"opponents": {"agent_0": {"run": "run"}}})
    return request.param, folder


def networks_only(front, _about):
    """Builds them as an export does. Tracing them takes seconds."""
    for policy_source in front.sources:
        stacked_policy(policy_source.policy)
    return b""


@pytest.fixture
def kind(received, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(received[1], tmp_path / "here"))
    monkeypatch.syspath_prepend(tmp_path / "here")
    monkeypatch.setattr("algatross.inference.export.to_onnx", networks_only)
    stacked_policy.cache_clear()
    yield received[0]
    sys.modules.pop("stranger", None)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_imports_only_what_it_is_told_to_trust(kind, name, capsys, tmp_path):
    (line, needs), mark = COMMANDS[name], tmp_path / "here/imported"
    status, _, errors = command(capsys, *line)
    assert not mark.exists()
    assert ("--trust-code" in errors) == (kind in needs), errors
    assert status == (2 if (kind in needs and name != "report") or name == "serve" else 0), errors
    if kind in needs:
        flag = {"guest": "--set=plugins=stranger"}.get(name, "--set=trust_code=true")
        command(capsys, *line, flag if line[1].endswith(".yml") else "--trust-code")
        assert mark.exists()


def test_a_warm_start_imports_nothing_of_its_parent(kind, capsys, tmp_path):
    path = written(tmp_path / "warm.yml", OWN | {"warm_start": "run"})
    assert command(capsys, "check", path)[0] == (2 if kind == "network" else 0)
    assert not (tmp_path / "here/imported").exists()


def test_a_librarys_name_is_no_way_round(kind, capsys, tmp_path):
    path = tmp_path / "here/own/config.yml"
    for name in (
        "pettingzoo/stranger",
        "vmas/stranger.py",
        "momaland/stranger",
        "rllib/stranger:SimpleSpread",
    ):
        written(path, yaml.safe_load(path.read_text()) | {"env": name})
        assert command(capsys, "evaluate", "own")[0] == 2
    assert not (tmp_path / "here/imported").exists()


@pytest.mark.system
@pytest.mark.parametrize(
    "line", [["export", "."], ["evaluate", ".", "--episodes=1", "--address=local"]]
)
@pytest.mark.sample(2)
def test_a_command_run_inside_a_run_folder_imports_nothing_from_it(tmp_path, line):
    run = algatross.train(OWN | {"log_dir": str(tmp_path)})
    for name in ("triton", "torch", "yaml", "gymnasium"):
        (run / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    process = launch("-m", "algatross", *line, cwd=run)
    errors = process.communicate()[1]
    assert (process.returncode, (tmp_path / "imported").exists()) == (0, False), errors
