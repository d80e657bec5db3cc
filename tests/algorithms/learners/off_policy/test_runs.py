"""Whole runs: resuming with replay, and using the team."""

import shutil

import numpy as np
import pytest

import algatross
from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.inference.evaluate import Evaluation
from algatross.inference.loaded_run import LoadedRun
from algatross.runs import replay
from algatross.runs.folder import RunFolder
from tests.support.archipelago import saved_bytes

# An epoch has 32 steps, so the ring first wraps after the resume, and a warm-up spans epochs.
LEARNER = {"num_envs": 4, "rollout_steps": 4, "updates_per_epoch": 2, "buffer_size": 80}
LEARNER |= {"warmup_steps": 40, "batch_size": 8, "gradient_steps": 3, "schedule_steps": 200}
MIXED = {"algorithm": "had3qn", "learners": {"porter": {"algorithm": "matd3"}}}


def orchard(folder, **changes):
    return {
        "algorithm": "hasac",
        "env": "tests.support.tasks:Orchard",
        "ray": {"address": "inline"},
        "device": "cpu",
        "log_dir": str(folder),
        "policy": {"hidden": [8]},
        "learner": LEARNER,
        "front": {"episodes": 2},
        "epochs": 3,
    } | changes


def resume(run, **changes):
    return {"checkpoint_folder": str(run), "trust_code": True, "epochs": 4, **changes}


def pieces(run):
    return {path.name: path.read_bytes() for path in (run / "replay").iterdir()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return algatross.train(orchard(tmp_path_factory.mktemp("runs")))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


@pytest.mark.parametrize("changes", [{"policy": {"hidden": [8], "share": "type"}}, MIXED])
def test_two_epochs_a_resume_and_two_more_are_the_bytes_of_four(changes, tmp_path):
    straight = algatross.train(orchard(tmp_path, epochs=4, **changes))
    halted = algatross.train(orchard(tmp_path, epochs=2, **changes))
    assert algatross.train(resume(halted)) == halted
    assert saved_bytes(halted, 4) == saved_bytes(straight, 4)
    assert pieces(halted) == pieces(straight)


def test_a_run_goes_on_from_its_empty_first_replay(original, tmp_path):
    halted = algatross.train(orchard(tmp_path, epochs=0))
    assert saved_bytes(algatross.train(resume(halted, epochs=2)), 2) == saved_bytes(original, 2)


def test_a_requeued_job_gets_its_replay_back(run):
    job = prepare_job(orchard(run.parent, experiment_name=run.name, epochs=4), requeued=True)
    assert job.snapshot.replay["picker_0.written"].tolist() == [24]


def test_only_the_last_two_checkpoints_keep_their_replay(run):
    listed = [RunFolder(run).checkpoint(epoch).replay.values() for epoch in (2, 3)]
    assert pieces(run).keys() == {f"{x}.safetensors" for e in listed for own in e for x in own}
    with pytest.raises(InputError, match=r"epoch 1.*last two checkpoints.*epoch 2 or 3"):
        prepare_job(resume(run, resume_epoch=1))


def test_a_fork_repeats_its_parent_and_outlives_it(run):
    expected, before = saved_bytes(run, 3), pieces(run)
    fork = algatross.train(resume(run, resume_epoch=2, epochs=3))
    assert saved_bytes(fork, 3) == expected
    assert pieces(run) == before
    shutil.rmtree(run)
    assert prepare_job(resume(fork, resume_epoch=2)).snapshot.replay["picker_0.written"] == 16


@pytest.mark.parametrize(
    ("changes", "rows"),
    [({"reward": {"pears": 1}}, 8), ({"learner": {"num_envs": 2}}, 40 + 8)],
)
def test_a_fork_keeps_replay_unless_its_rewards_are_of_another_task(run, changes, rows):
    notes = prepare_job(resume(run, **changes)).notes
    assert any("Replay starts empty" in note for note in notes) == ("reward" in changes)
    fork = algatross.train(resume(run, **changes))
    assert RunFolder(fork).replay(RunFolder(fork).checkpoint(4))["picker_0.written"] == rows


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.unlink(), "missing or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "missing or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4] + b"edit"), "checksum"),
    ],
)
def test_damaged_replay_stops_only_further_training(run, harm, message):
    (name,) = RunFolder(run).checkpoint().replay["picker_0.after"]
    harm(run / "replay" / f"{name}.safetensors")
    with pytest.raises(InputError, match=message):
        prepare_job(resume(run))
    assert prepare_job(resume(run, epochs=3)).finished
    assert len(algatross.load_team(run).agents) == 3


def test_only_the_pieces_that_changed_are_written(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_PIECE_BYTES", 64)
    rows = np.arange(40.0).reshape(10, 4)
    replay.write_replay(tmp_path, {"rows": rows})
    written, write = [], replay.replace_file
    monkeypatch.setattr(replay, "replace_file", lambda *given: written.append(write(*given)))
    rows[5] = -1
    listed = replay.write_replay(tmp_path, {"rows": rows})
    assert (len(listed["rows"]), len(written)) == (5, 1)
    assert np.array_equal(replay.read_replay(tmp_path, listed)["rows"], rows)


@pytest.mark.parametrize("changes", [{}, MIXED])
def test_a_saved_team_acts_greedily_or_samples_within_masks_and_bounds(changes, tmp_path):
    run = algatross.train(orchard(tmp_path, epochs=2, **changes))
    team = algatross.load_team(run)
    team.reset(seed=0)
    seen = {"picker_0": np.ones(3, np.float32), "porter_0": np.ones(2, np.float32)}
    infos = {"picker_0": {"action_mask": np.array([1, 0, 1])}}
    assert team.act(seen, infos) == team.act(seen, infos)
    sampled = [team.act(seen, infos, deterministic=False) for _ in range(150)]
    assert {each["picker_0"] for each in sampled} == {0, 2}
    pushes = np.array([each["porter_0"] for each in sampled])
    assert 0.2 < pushes.std() < np.abs(pushes).max() <= 1
    (score,) = Evaluation(
        LoadedRun.from_folder(RunFolder(run), None, True), Selector(), 4, {}
    ).scores()
    assert np.isfinite(score.objectives["reward"])
