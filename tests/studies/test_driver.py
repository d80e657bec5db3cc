import json
import socket
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

import algatross
from algatross.studies.history import read_history
from algatross.studies.worker import StudyServer
from tests.support.archipelago import saved_bytes
from tests.support.studies import orchard_task, rows_of, runs_in

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def played(monkeypatch):
    """The epochs that are played. One that is put in `played.stop` is interrupted."""

    class Played(list):
        stop = None

    epochs, evolve = Played(), StudyServer.evolve

    def counted(self, seconds):
        report, scored = evolve(self, seconds)
        if scored.epoch == epochs.stop:
            raise KeyboardInterrupt
        epochs.append(scored.epoch)
        return report, scored

    monkeypatch.setattr(StudyServer, "evolve", counted)
    return epochs


def test_a_run_is_that_of_train_and_counts_at_its_last_epoch_within_the_budget(study, tmp_path):
    status, output, _ = study(config={"ckpt_interval_epochs": 50})
    assert (status, output.splitlines()[-1]) == (0, str(tmp_path / "study"))
    (row,) = rows_of(tmp_path / "study/runs.csv")
    run, epoch = Path(row["run"]), int(row["epoch"])
    steps = [each.env_steps for each in read_history(run)]
    assert epoch > 0
    assert steps[epoch] == int(row["env_steps"]) <= 250 < steps[epoch + 1]
    alone = orchard_task(algorithm="nsga2", seed=1, epochs=epoch, log_dir=str(tmp_path))["config"]
    trained = algatross.train(alone, ["ray.address=inline"])
    assert saved_bytes(run, epoch) == saved_bytes(trained, epoch)

    assert study(env_steps=steps[epoch + 1])[0] == 0
    assert rows_of(tmp_path / "study/runs.csv")[0]["epoch"] == str(epoch + 1)


@pytest.mark.slow
def test_it_goes_on_from_the_middle_of_a_run_and_trains_only_what_is_new(study, tmp_path, played):
    def scores(name):
        return [(x.teams, x.scores) for x in read_history(runs_in(tmp_path / name)[0])]

    study(name="straight")
    whole = played.copy()
    played.clear()
    played.stop = 2
    assert study(config={"ckpt_interval_epochs": 50})[0] == 130
    played.stop = None
    assert study()[0] == 0
    assert (played, scores("study")) == (whole, scores("straight"))

    assert "0 of 1 runs are left" in study()[2]
    assert played == whole
    assert "3 of 4 runs are left" in study(seeds=[1, 2], settings={"a": {}}, env_steps=150)[2]
    before = len(played)
    assert study(env_steps=300)[0] == 0
    assert played[before] == whole[-1] + 1
    for change in ({"config": {"n_teams": 3}}, {"episodes": 2}):
        before = len(played)
        study(**change, env_steps=150)
        assert played[before] == 0


def test_failed_runs_are_reported_and_the_others_go_on(study, tmp_path):
    broken = {"name": "tests.support.tasks:Orchard", "params": {"nan_after": 14}}
    tasks = {
        "broken": orchard_task(env=broken),
        "poor": orchard_task() | {"env_steps": 5},
        "sound": orchard_task(),
    }
    status, output, errors = study(tasks=tasks)
    assert status == 1
    assert "Failed runs: 2" in errors
    assert "Traceback" not in errors
    first, second = rows_of(tmp_path / "study/failures.csv")
    assert "is nan" in first["cause"]
    assert first["cause"] in output
    assert "the budget is 5" in second["cause"]
    assert json.loads((Path(first["run"]) / "run.json").read_text())["status"] == "failed"
    assert [row["task"] for row in rows_of(tmp_path / "study/runs.csv")] == ["sound"]


def test_the_task_alone_decides_the_episodes_and_opponents_that_score(study, tmp_path):
    objectives = {"apples": "max", "paid": {"utility": "reward", "goal": "max", "of": "porter"}}
    mainlands = {"harvest": {"team": "picker", "objectives": objectives}}
    task = orchard_task(mainlands=mainlands, eval_opponents={"porter": "scripted"})
    easier = {"eval_opponents": {"porter": "random"}, "front": {"episodes": 3}}
    changes = {"algorithms": ["nsga2", "ippo"], "settings": {"own": {"config": easier}}}
    changes["settings"]["own"]["algorithms"] = "nsga2"
    assert study(tasks={"t": task}, seeds=[1, 2], env_steps=150, **changes)[0] == 0
    rows = rows_of(tmp_path / "study/tasks/t/fronts.csv")
    assert len({(row["algorithm"], row["setting"], row["seed"]) for row in rows}) == 6
    # The scripted porter earns 1 a step, so this is the mean length of the study's episodes.
    (paid,) = {float(row["paid"]) for row in rows}
    assert 6 <= paid <= 13


def test_tuning_picks_the_best_trial_on_its_own_seeds_and_opens_no_socket(
    study, tmp_path, monkeypatch
):
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("A connection."))
    # Two teams find less than four, and an epoch of 200 is over the budget.
    nsga2 = {"config": {"n_teams": 2}, "search": {"n_teams": {"choice": [4, 200]}}}
    tuning, folder = {"seeds": [8], "trials": 3, "env_steps": 220}, tmp_path / "study"
    settings = {"gentle": {"config": {"variation": {"sigma": 0}}}}
    status, output, _ = study(algorithms={"nsga2": nsga2}, tuning=tuning, settings=settings)
    assert (status, [row["seed"] for row in rows_of(folder / "failures.csv")]) == (1, ["8"])
    assert "3 trials of tuning on each task, on seeds 8, at 220 steps" in output
    trials = {row["values"]: row for row in rows_of(folder / "tuning.csv")}
    two, four, many = (trials[x] for x in ("{}", '{"n_teams": 4}', '{"n_teams": 200}'))
    assert float(two["hypervolume"]) < float(four["hypervolume"])
    assert [row["chosen"] for row in (two, four, many)] == ["False", "True", "False"]
    configs = [yaml.safe_load((run / "config.yml").read_text()) for run in runs_in(folder)]
    assert [(each["seed"], each["n_teams"]) for each in configs] == [(1, 4)] * 2
    kinds = {path.suffix for path in folder.rglob("*.*")} - {".tex"}
    assert kinds <= {"", ".algatross", ".csv", ".json", ".jsonl", ".md", ".yml", ".safetensors"}


def test_a_study_has_one_writer(study, tmp_path):
    with FileLock(tmp_path / "study/.lock"):
        status, _, errors = study()
    assert status == 2
    assert "another process is writing" in errors


def test_a_plain_learner_that_has_not_trained_within_the_budget_has_failed(study, tmp_path):
    task = orchard_task(reward={"apples": 1})
    status, _, _ = study(algorithms=["ippo"], tasks={"orchard": task}, env_steps=5)
    assert status == 1
    assert "first epoch takes 32 steps" in rows_of(tmp_path / "study/failures.csv")[0]["cause"]
