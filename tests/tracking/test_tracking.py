import csv
import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import algatross
from algatross.config.operations import EarlyStoppingConfig
from algatross.core.errors import InputError, RunError
from algatross.runs.folder import RunFolder
from algatross.tracking.early_stopping import EarlyStopping
from tests.support.archipelago import plain
from tests.support.commands import ROOT

calls = []


class Listener(algatross.Logger, algatross.Callback):
    def __init__(self, fails_at: int | None = None, stops_at: int | None = None):
        self.fails_at, self.stops_at = fails_at, stops_at

    def on_start(self, run, config, history):
        calls.append(("start", config["algorithm"], len(history)))

    def log(self, metrics):
        calls.append(1 / (metrics["epoch"] != self.fails_at) * metrics["epoch"])

    def on_epoch(self, run, metrics):
        self.log(metrics)
        assert RunFolder(run).epochs()[-1] == metrics["epoch"]
        return metrics["epoch"] == self.stops_at

    def on_end(self, run, status):
        calls.append(status)


@pytest.fixture
def train(tmp_path):
    calls.clear()
    for slot in ("logger", "callback"):
        algatross.register(slot, "listener", Listener)
    config = plain(log_dir=str(tmp_path), experiment_name="run", epochs=3)
    return lambda *sets: algatross.train(
        config, ["learner.updates_per_epoch=1", *sets], resume=True
    )


def test_tensorboard_reads_each_epoch_once_after_a_resume(train):
    train("epochs=1")
    run = train()
    events, lines = EventAccumulator(str(run / "tensorboard")).Reload(), RunFolder(run).metrics()
    read = events.Scalars("team/best/reward")
    assert [x.step for x in read] == [line["env_steps"] for line in lines]
    assert [x.value for x in read] == pytest.approx([line["team/best/reward"] for line in lines])
    assert len(events.Scalars("picker_0/entropy")) == 3


def test_no_loggers_leave_no_events(train):
    assert not (train("loggers=[]", "epochs=0") / "tensorboard").exists()


def test_a_callback_is_called_for_each_saved_epoch_and_can_end_the_run(train):
    run = RunFolder(train("callbacks={name: listener, params: {stops_at: 1}}"))
    assert (run.status, run.epochs()) == ("finished", [0, 1])
    assert "Listener has asked" in run.info["reason"]
    train("callbacks=listener")
    assert calls == [("start", "ippo", 0), 0, 1, "finished", ("start", "ippo", 2), 2, 3, "finished"]


def test_a_logger_that_raises_is_dropped_and_a_callback_fails_the_run(train, capsys):
    run = train("loggers={name: listener, params: {fails_at: 2}}")
    assert (calls, RunFolder(run).epochs()) == ([0, 1], [0, 1, 2, 3])
    assert capsys.readouterr().err.count("Warning: Listener.log raised ZeroDivisionError") == 1
    with pytest.raises(RunError, match=r"Listener\.on_epoch raised ZeroDivisionError"):
        train("callbacks={name: listener, params: {fails_at: 4}}", "epochs=5")
    assert (calls[-1], RunFolder(run).status, RunFolder(run).epochs()[-1]) == (
        "failed",
        "failed",
        4,
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("loggers=tensorbord", "Did you mean 'tensorboard'"),
        ("callbacks=pathlib:Path", "subclass of algatross.Callback"),
        ("loggers={name: wandb, params: {mode: ofline}}", "loggers.0.params.mode"),
        ("early_stopping.metric=team/best/rewad", "Did you mean 'team/best/reward'"),
        ("early_stopping.patience=3", "this needs a metric"),
    ],
)
def test_a_bad_setting_is_refused_before_training(train, tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        train(setting)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "values", "epoch"),
    [
        ({"patience": 2}, [1, 3, 2, 4, 4, 4, 9], 5),
        ({"patience": 2, "min_delta": 1}, [1, 3, 3.5, 4, 9], 3),
        ({"patience": 1, "goal": "min"}, [5, 4, 3, 3.5, 0], 3),
        ({"target": 4}, [3, 1, 1, 1, 1, 1, 1, 4, 5], 7),
    ],
)
def test_early_stopping_comes_at_the_hand_worked_epoch(settings, values, epoch):
    config = EarlyStoppingConfig(metric="a/score", **settings)
    history = [{"epoch": n, "a/score": x} for n, x in enumerate(values)]
    stops = [
        EarlyStopping(config, {"a/score": 1}, history[: n + 1]).reason for n in range(epoch + 1)
    ]
    assert [bool(each) for each in stops] == [False] * epoch + [True]


def test_a_run_that_stopped_early_stays_stopped_until_the_rule_changes(train, capsys):
    rule = "early_stopping={metric: team/best/reward, patience: 2, min_delta: 100}"
    run = train(rule, "epochs=9", "ckpt_interval_epochs=5")
    assert RunFolder(run).epochs() == [0, 2]
    train(rule, "epochs=9")
    assert "already finished, at epoch 2" in capsys.readouterr().err
    assert RunFolder(train(rule, "epochs=9", "early_stopping.patience=3")).epochs() == [0, 2, 3]


def test_the_example_logs_a_spreadsheet_and_stops_when_the_disk_is_low(tmp_path):
    sets = [f"log_dir={tmp_path}", "learner.updates_per_epoch=1", "epochs=1"]
    run = algatross.train(ROOT / "examples/tracking/hooks.yml", sets)
    more = {"checkpoint_folder": run, "trust_code": True, "epochs": 9}
    assert algatross.train(more, "callbacks.params.gigabytes=1e9") == run
    with (run / "metrics.csv").open() as file:
        rows = [float(row["team/best/reward"]) for row in csv.DictReader(file)]
    assert rows == [line["team/best/reward"] for line in RunFolder(run).metrics()]
    assert len(rows) == 3


def test_a_missing_wandb_names_its_install_command(train, monkeypatch):
    monkeypatch.setattr("algatross.tracking.wandb.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r'Run: pip install "wandb>='):
        train("loggers=wandb")


@pytest.mark.system
def test_wandb_records_every_epoch_offline(train, tmp_path, monkeypatch):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    run = train("loggers={name: wandb, params: {mode: offline, project: trial}}")

    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    wandb.teardown()
    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    # LevelDB's log: after a header of 7 bytes, each record has a checksum, a length and a kind.
    data, start, logged = file.read_bytes()[: 2**15], 7, []
    while data[start + 6 : start + 7] == b"\1":
        end = start + 7 + int.from_bytes(data[start + 4 : start + 6], "little")
        items, start = Record.FromString(data[start + 7 : end]).history.item, end
        logged += [{x.key or x.nested_key[0]: json.loads(x.value_json) for x in items}] * bool(
            items
        )
    lines = RunFolder(run).metrics()
    assert [x["team/best/reward"] for x in logged] == [x["team/best/reward"] for x in lines]
