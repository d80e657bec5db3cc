"""What was written for an earlier release still works, unchanged."""

import json
import shutil
from pathlib import Path

import pytest

from algatross.config.study import read_study
from tests.support.commands import command, launch, printed

HERE = Path(__file__).parent


def released(pattern):
    paths = sorted(HERE.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(HERE)) for p in paths])


@released("config/*/*.yml")
def test_a_released_config_passes_check(capsys, path):
    if path.parent.name == "studies":
        assert read_study(path, [])[0].tasks
    elif "checkpoint_folder" in path.read_text():
        status, _, errors = command(capsys, "check", path)
        assert status == 2
        assert "--set checkpoint_folder=RUN" in errors  # Only the run that it names is missing.
    else:
        assert json.loads(printed(capsys, "check", path))["algorithm"]


@pytest.mark.system
@released("examples/*/*.yml")
def test_a_released_example_trains_with_its_released_code(tmp_path, path):
    settings = ["epochs=1", "ray.address=inline", "plot_interval_epochs=0", "experiment_name=run"]
    shutil.copytree(path.parents[1], tmp_path / "examples")
    arguments = [part for each in settings for part in ("--set", each)]
    process = launch("-m", "algatross", "train", path, *arguments, cwd=tmp_path)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    lines = (tmp_path / "experiments/run/metrics.jsonl").read_text().splitlines()
    assert json.loads(lines[-1])["env_steps"] > 0


@released("study")
def test_a_released_study_uses_its_runs_again(capsys, monkeypatch, tmp_path, path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(path / "saved", tmp_path / "experiments/study")
    status, report, errors = command(capsys, "study", path / "study.yml")
    assert status == 0, errors
    assert "0 of 1 runs are left to train." in errors
    assert "nsga2" in report
