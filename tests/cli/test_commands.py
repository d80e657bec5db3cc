import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image, ImageSequence

import algatross
from algatross.cli.options import parse_bounds, parse_preference
from algatross.config.reference import format_reference
from algatross.experiments.locate import find_run
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.teams import PolicySpec
from algatross.runs.trust import allow_networks
from tests.support.archipelago import ORCHARD, orchard
from tests.support.commands import QUICK, ROOT, command, launch, written


@pytest.fixture
def run(tag_run):
    return tag_run


def test_train_prints_the_folder_and_resume_says_when_it_is_finished(capsys, tmp_path):
    file = written(tmp_path / "run.yml", orchard(log_dir=str(tmp_path)))
    status, output, errors = command(
        capsys, "train", file, "--set", "epochs=0", "--set", "experiment_name=a"
    )
    assert (status, output) == (0, f"{tmp_path / 'a'}\n")
    assert "epoch 0/0" in errors
    assert command(capsys, "resume", tmp_path / "a")[0] == 2
    status, output, errors = command(capsys, "resume", tmp_path / "a", "--trust-code")
    assert (status, output) == (0, f"{tmp_path / 'a'}\n")
    assert "already finished" in errors
    assert command(capsys, "resume", tmp_path / "a", "--trust-code", "--set", "epochs=1")[0] == 0
    assert (tmp_path / "a/epoch-0001").is_dir()
    assert command(capsys, "evaluate", tmp_path / "a", "--trust-code")[0] == 0


def test_a_failed_run_exits_with_1_and_one_message(capsys, tmp_path):
    file = written(tmp_path / "run.yml", orchard(log_dir=str(tmp_path)))
    status, output, errors = command(capsys, "train", file, "--set", "env.params.nan_after=1")
    assert (status, output) == (1, "")
    assert errors.splitlines()[-1].startswith("Error: The utility 'apples' of agent 'picker_0'")


@pytest.mark.parametrize(("old", "new"), [("epochs: 2", "epocs: 2"), ("{apples: 1}", "{aples: 1}")])
@pytest.mark.slow
def test_a_bad_config_exits_with_2_before_ray_and_leaves_no_folder(tmp_path, old, new):
    (tmp_path / "bad.yml").write_text(ORCHARD.replace(old, new).replace("inline", "local"))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    script = ROOT / "scripts/training/cleanrl/train_moaim_ppo.py"
    driver = launch("-X", "importtime", script, "bad.yml", cwd=tmp_path, env=environment)
    output, errors = driver.communicate()
    imported = {line.split("|")[-1].strip() for line in errors.splitlines() if "|" in line}
    (message,) = [line for line in errors.splitlines() if not line.startswith("import time:")]
    assert (driver.returncode, output) == (2, "")
    assert message.startswith("Error: bad.yml:")
    assert "Did you mean" in message
    assert "yaml" in imported
    assert not imported & {"ray", "ribs", "sklearn", "matplotlib"}
    assert [path.name for path in tmp_path.iterdir()] == ["bad.yml"]


def test_check_prints_a_resolved_config_that_checks_to_itself(capsys, tmp_path):
    status, output, _ = command(capsys, "check", QUICK, "--set", "learner.lr=3e-4")
    resolved = json.loads(output)
    assert (status, resolved["learner"]["lr"], resolved["learner"]["clip"]) == (0, 0.0003, 0.2)
    (tmp_path / "again.yml").write_text(output)
    assert command(capsys, "check", tmp_path / "again.yml")[1] == output


@pytest.mark.parametrize(
    "file",
    sorted({*ROOT.glob("config/*/*.yml")} - {*ROOT.glob("config/studies/*")}),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_shipped_config_passes_check(capsys, file):
    if "pistonball" in str(file):
        pytest.importorskip("supersuit")
    status, _, errors = command(capsys, "check", file)
    assert status == (2 if "checkpoint_folder" in yaml.safe_load(file.read_text()) else 0), errors


@pytest.mark.slow
def test_the_resume_script_lists_the_runs_while_its_placeholder_stands(run, tmp_path):
    script = ROOT / "scripts/launch/cleanrl/moaim/test_simple_tag_ckpt.sh"
    line = [script, "--set", f"log_dir={run.parent}"]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    for said in ("test_algatross_ckpt.yml:3", str(run), "--set checkpoint_folder=RUN"):
        assert said in result.stderr


def test_evaluate_scores_every_team_on_fresh_episodes(capsys, run):
    status, output, _ = command(capsys, "evaluate", run, "--episodes", 64, "--json")
    scores = json.loads(output)
    assert status == 0
    assert {score["mainland"] for score in scores} == {"prey", "predators"}
    for score in scores:
        saved = algatross.load_team(run, score["mainland"], team=score["team"]).objectives
        name = "closest_landmark_distance"
        assert (
            0 < abs(score["objectives"][name] - saved[name]) < 10 * score["standard_errors"][name]
        )
    assert (
        "prey, epoch 1, 100 episodes: means and 95% intervals\n"
        in command(capsys, "evaluate", run)[1]
    )


def test_evaluate_takes_selectors_and_opponents(capsys, run):
    def tags(*flags):
        chosen = ["--mainland", "prey", "--prefer", "tag_score=1", "--json"]
        (score,) = json.loads(command(capsys, "evaluate", run, *chosen, *flags)[1])
        assert score["team"] == algatross.load_team(run, "prey", preference={"tag_score": 1}).id
        return score["objectives"]["tag_score"]

    assert tags("--opponent", "adversary=scripted") < tags() - 5
    assert tags("--opponent", "adversary=random") == tags() != tags("--seed", 1)
    rivals = [
        "{mainland: predators}",
        "{island: hunter}",
        f"{{run: {run}, mainland: predators, epoch: 0}}",
    ]
    assert len({tags(), *(tags("--opponent", f"adversary={each}") for each in rivals)}) > 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--opponent", "adversery=random"], "Did you mean 'adversary'"),
        (["--opponent", "adversary={mainland: prey}"], "that team fields agent, not adversary"),
        (["--opponent", "agent=random", "--mainland", "prey"], "that is the whole team"),
        (["--opponent", "scripted"], "expected TYPE=REF"),
        (["--prefer", "tag_score=1"], "several mainlands"),
        (["--mainland", "prey", "--prefer", "tag_score=0,5"], "Write 0.5"),
        (["--mainland", "prey", "--where", "tag_score>=1"], "No team is within the bounds"),
        (["--episodes", "0"], "--episodes"),
    ],
)
def test_evaluate_refuses_bad_flags(capsys, run, flags, message):
    status, output, errors = command(capsys, "evaluate", run, "--episodes", 2, *flags)
    assert (status, output) == (2, "")
    assert message in errors


def test_selector_flags_are_read_in_each_form():
    assert parse_preference(["a=0.8, b=2e-1", "c", "{d: 3}"]) == {
        "a": 0.8,
        "b": 0.2,
        "c": 1,
        "d": 3,
    }
    assert parse_bounds(["a<=5,a >= -1", "info.b.max=2", "{c: {min: 0}}"]) == {
        "a": {"max": 5, "min": -1},
        "info.b": {"max": 2},
        "c": {"min": 0},
    }


def test_check_env_lists_the_task_and_fails_on_a_bad_one(capsys):
    status, output, _ = command(capsys, "check-env", "simple_tag", "--set", "num_good=2")
    assert status == 0
    assert all(word in output for word in ("agent_1", "adversary", "Discrete(5)", "tag_score"))
    status, output, _ = command(
        capsys, "check-env", "tests.support.tasks:Orchard", "--set", "nan_after=3"
    )
    assert (status, "apples" in output) == (1, True)
    assert command(capsys, "check-env", "simple_teg")[0] == 2
    assert "adversary_2" in command(capsys, "check-env", QUICK)[1]


@pytest.mark.slow
def test_the_island_script_writes_a_moving_gif_for_each_unit(tag_config, run):
    script = ROOT / "scripts/visualize/cleanrl/viz_moaim_island.py"
    no_display = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "SDL_VIDEODRIVER")}
    output, errors = launch(script, tag_config, 1, env=no_display).communicate()
    gifs = sorted(run.glob("epoch-0001/*/*/episodes.gif"))
    assert sorted(output.splitlines()) == [str(path) for path in gifs], errors
    assert len(gifs) == len(list(run.glob("epoch-0001/*/*/state.json")))
    with Image.open(gifs[0]) as gif:
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    assert 20 <= len(frames) <= 26
    assert (frames[0] != frames[-1]).any()


def test_a_config_vouches_only_for_the_code_that_it_names(tmp_path):
    file = written(tmp_path / "run.yml", orchard(log_dir=str(tmp_path), epochs=0))
    algatross.train(file)
    folder, _, trust = find_run(str(file))
    loaded_run = LoadedRun.from_folder(folder, None, trust)
    front = loaded_run.load_mainland("harvest")
    edited = [
        replace(
            policy_source,
            policy=PolicySpec(policy_source.policy.text.replace('"mlp"', '"other:Network"')),
        )
        for policy_source in front.sources
    ]
    with pytest.raises(algatross.InputError, match="only the run folder names: 'other:Network'"):
        allow_networks(folder, replace(front, sources=edited), trust)


def test_the_config_reference_is_up_to_date():
    assert (ROOT / "docs/config-reference.md").read_text() == format_reference()


def test_every_public_name_exists():
    assert all(callable(getattr(algatross, name)) for name in algatross.__all__)
