"""Every format version that has been written must open, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import algatross
from algatross.core import attributes
from algatross.core.errors import InputError
from algatross.runs import checkpoints
from algatross.runs.folder import FORMAT_VERSION, RunFolder

FIXTURES = Path(__file__).with_name("fixtures")
RUNS = sorted(path.parent for path in FIXTURES.glob("v*/*/run.json"))


def test_each_format_version_has_a_fixture():
    assert {RunFolder(run).info["format_version"] for run in RUNS} == set(
        range(1, FORMAT_VERSION + 1)
    )


@pytest.mark.parametrize(
    "fixture", [x for x in RUNS if x.name != "sides"], ids=lambda x: f"{x.parent.name}/{x.name}"
)
def test_a_saved_run_acts_as_it_did_and_trains_on(fixture, tmp_path):
    run = shutil.copytree(fixture, tmp_path / "run")
    recorded = json.loads((fixture.parent / "actions.json").read_text())
    actions = algatross.load_team(run).act(recorded["observations"])
    assert actions.keys() == recorded[fixture.name].keys()
    for agent, action in actions.items():
        assert action == pytest.approx(recorded[fixture.name][agent], abs=1e-5)
    assert algatross.train({"checkpoint_folder": run, "epochs": 2}) == run
    assert [line["epoch"] for line in RunFolder(run).metrics()] == [0, 1, 2]
    assert RunFolder(run).info["format_version"] == FORMAT_VERSION


def test_saved_sides_keep_their_equilibrium_and_train_on(tmp_path):
    run = shutil.copytree(FIXTURES / "v2/sides", tmp_path / "run")
    hall = np.genfromtxt(run / "epoch-0001/mainlands/prey/hall_of_fame.csv", delimiter=",")[1:]
    mixture = algatross.load_team(run, "prey", team="equilibrium")
    saved = {team: chance for team, _, chance, _ in hall.tolist() if chance}
    assert dict(zip([team.id for team in mixture.teams], mixture.chances, strict=True)) == saved
    algatross.train({"checkpoint_folder": run, "epochs": 2})
    assert RunFolder(run).metrics()[-1]["prey/hall_size"] >= len(hall)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade Algatross"):
        algatross.load_team(tmp_path)


def test_a_write_that_fails_midway_leaves_no_epoch_folder(tmp_path, monkeypatch):
    snapshot, write, done = RunFolder(RUNS[0]).checkpoint().snapshot(), checkpoints.write_synced, []

    def until_the_disk_is_full(path, data):
        if len(done) == 3:
            raise OSError("No space left on device")
        done.append(write(path, data))

    monkeypatch.setattr(checkpoints, "write_synced", until_the_disk_is_full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.write_checkpoint(tmp_path / "epoch-0001", snapshot)
    assert list(tmp_path.iterdir()) == []


class Thing:
    def __init__(self):
        self.rng, self.mean, self.best, self.step = np.random.default_rng(0), None, 0.0, len
        self.me, self.history = self, {}


def test_an_objects_state_survives_json_and_arrays():
    used, arrays = Thing(), {}
    used.rng.random(3)
    used.mean, used.best, used.history = (
        np.ones(2, np.float32),
        -np.inf,
        {1: (np.float32(0.1), "a")},
    )
    saved = json.dumps(attributes.capture(used, "thing", arrays), allow_nan=False)
    fresh = attributes.restore(Thing(), json.loads(saved), arrays)
    assert fresh.rng.random() == used.rng.random()
    assert (fresh.mean.dtype, fresh.mean.tolist(), fresh.best) == (np.float32, [1, 1], -np.inf)
    assert repr(fresh.history) == repr(used.history)
    assert (fresh.me, fresh.step) == (fresh, len)
