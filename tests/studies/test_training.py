"""A study's runs are ordinary runs, so they have the user's hooks, settings and components."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import algatross
from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import MOAIMRayArchipelago
from algatross.config import registry
from algatross.core.errors import Fault
from algatross.distributed.child_processes import ChildProcess
from algatross.runs.folder import RunFolder
from algatross.studies.history import read_history
from algatross.studies.protocol import Scorer
from tests.support.archipelago import saved_bytes
from tests.support.commands import ROOT, command
from tests.support.studies import rows_of, runs_in, scores_of

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def calls(monkeypatch):
    """What the registered components have been called with."""
    calls = []

    class Listener(algatross.Logger, algatross.Callback):
        def __init__(self, stops_at: int | None = None, fails: bool = False):
            self.stops_at, self.fails = stops_at, fails

        def start(self, run, config, history):
            calls.append(("start", config["seed"], len(history)))

        def log(self, metrics):
            calls.append(("log", metrics["epoch"] / (not self.fails)))

        def close(self, status):
            calls.append(("close", status))

        def on_epoch(self, run, metrics):
            calls.append(("on_epoch", metrics["epoch"] / (not self.fails)))
            return metrics["epoch"] == self.stops_at

        def on_end(self, run, status):
            calls.append(("on_end", status))

    class Walk(algatross.MainlandAlgorithm):
        def __init__(self, kept: int = 1, label: str = ""):
            self.kept, self.label = kept, label

        def evolve(self, mainland, population):
            calls.append((self.kept, self.label))
            teams = population.teams
            best = teams[np.argsort(-mainland.evaluate(teams).sum(1))[: self.kept]]
            return algatross.Population(best, mainland.breed(best, best, mainland.next_rng()))

    class LastFirst(algatross.Selection):
        def rank(self, scores, n_elites, rng):
            calls.append("rank")
            return np.arange(len(scores))[::-1]

    monkeypatch.setattr(registry, "_registered", {slot: {} for slot in registry.BUILT_IN})
    algatross.register("logger", "listener", Listener)
    algatross.register("callback", "listener", Listener)
    algatross.register("algorithm", "walk", Walk)
    algatross.register("selection", "last_first", LastFirst)
    return calls


def listener(**params):
    return {"name": "listener", "params": params}


def only_run(tmp_path):
    (run,) = runs_in(tmp_path / "study")
    return RunFolder(run)


def test_the_users_logger_and_callback_are_called_for_each_run(study, tmp_path, calls):
    status, _, errors = study(seeds=[1, 2], config={"loggers": listener(), "callbacks": listener()})
    assert (status, "Unused in" in errors) == (0, False)
    expected = []
    for seed, run in enumerate(runs_in(tmp_path / "study"), 1):
        epochs = [(call, x.epoch) for x in read_history(run) for call in ("log", "on_epoch")]
        expected += [("start", seed, 0), *epochs, ("close", "finished"), ("on_end", "finished")]
    assert calls == expected
    assert ("on_epoch", 2) in calls


def test_a_logger_that_raises_costs_a_warning_and_a_callback_its_run(study, tmp_path, calls):
    settings = {"strict": {"config": {"callbacks": listener(fails=True)}}}
    status, _, errors = study(config={"loggers": listener(fails=True)}, settings=settings)
    assert (status, only_run(tmp_path).status) == (1, "finished")
    assert "orchard, nsga2, seed 1: Warning: Listener.log raised ZeroDivisionError" in errors
    (failure,) = rows_of(tmp_path / "study/failures.csv", setting="strict")
    assert "Listener.on_epoch raised ZeroDivisionError" in failure["cause"]


def test_a_run_that_a_callback_has_ended_stays_so_until_the_callbacks_change(
    study, tmp_path, calls
):
    config = {"callbacks": listener(stops_at=1)}
    assert "stopped early: the callback Listener has asked for that" in study(config=config)[2]
    assert "0 of 1 runs are left" in study(config=config)[2]
    assert rows_of(tmp_path / "study/runs.csv")[0]["epoch"] == "1"
    stopped = only_run(tmp_path).path
    assert study()[0] == 0
    assert (only_run(tmp_path).path, read_history(stopped)[-1].env_steps >= 250) == (stopped, True)


def test_a_learner_that_is_stopped_before_it_has_trained_has_failed(study, tmp_path, calls):
    assert study(algorithms=["ippo"], config={"callbacks": listener(stops_at=0)})[0] == 1
    assert "before it had trained" in rows_of(tmp_path / "study/failures.csv")[0]["cause"]


def test_early_stopping_ends_a_run_and_another_rule_makes_another_run(study, tmp_path):
    rule = {"early_stopping": {"metric": "env_steps", "goal": "max", "target": 300}}
    assert "stopped early: env_steps has reached 300" in study(config=rule, env_steps=9999)[2]
    assert "0 of 1 runs are left" in study(config=rule, env_steps=9999)[2]
    stopped = only_run(tmp_path).path
    *_, before, last = read_history(stopped)
    assert before.env_steps < 300 <= last.env_steps
    assert rows_of(tmp_path / "study/runs.csv")[0]["env_steps"] == str(last.env_steps)
    assert "1 of 1 runs are left" in study()[2]
    assert only_run(tmp_path).path != stopped


@pytest.mark.usefixtures("pictures")
def test_runs_have_tensorboard_events_but_pictures_only_if_they_are_asked_for(
    study, tmp_path, monkeypatch
):
    monkeypatch.setattr(ChildProcess, "call", lambda _, work, *__: {f"{work.__name__}.png": b""})
    asked = {"plot_interval_epochs": 1, "video_interval_epochs": 1}
    assert study(settings={"drawn": {"config": asked}})[0] == 0
    plain, drawn = runs_in(tmp_path / "study")
    assert (list(plain.rglob("*.png")), len(list(plain.glob("tensorboard/*")))) == ([], 1)
    assert sorted(x.stem for x in drawn.glob("*.png")) == ["_draw_plots", "_record_videos"]


def test_retention_keeps_the_epoch_that_is_compared(study, tmp_path):
    assert study(config={"retention": {"last": 1}})[0] == 0
    compared = int(rows_of(tmp_path / "study/runs.csv")[0]["epoch"])
    assert (compared > 0, only_run(tmp_path).epochs()) == (True, [compared, compared + 1])


def test_seconds_count_training_only_and_go_on_after_a_resume(study, tmp_path, monkeypatch):
    ticks = []

    def take(seconds, cls, name):
        method = getattr(cls, name)
        monkeypatch.setattr(cls, name, lambda *given: ticks.append(seconds) or method(*given))

    take(1, MOAIMRayArchipelago, "evolve")
    take(100, Scorer, "score")
    clock = SimpleNamespace(perf_counter=lambda: sum(ticks))
    monkeypatch.setattr("algatross.studies.worker.time", clock)
    assert (study(env_steps=150)[0], study(env_steps=400)[0]) == (0, 0)
    history = read_history(only_run(tmp_path).path)
    assert [each.seconds for each in history] == [each.epoch + 1 for each in history]


def test_an_epoch_whose_scoring_meets_a_fault_is_played_again(study, tmp_path, monkeypatch):
    study(name="calm")
    score, faults = Scorer.score, iter([False, False, True])

    def flaky(*given):
        if next(faults, False):
            raise Fault("It was lost.")
        return score(*given)

    monkeypatch.setattr(Scorer, "score", flaky)
    assert "seed 1: Warning: It was lost. Playing epoch 2 again (1/3)." in study()[2]
    assert scores_of(only_run(tmp_path).path) == scores_of(runs_in(tmp_path / "calm")[0])


def test_a_run_that_was_trained_on_outside_the_study_is_refused(study, tmp_path):
    study(env_steps=150)
    resume = {"checkpoint_folder": only_run(tmp_path).path, "trust_code": True}
    algatross.train(resume | {"max_env_steps": 400})
    assert study(env_steps=500)[0] == 1
    assert "has not scored" in rows_of(tmp_path / "study/failures.csv")[0]["cause"]


def test_a_study_of_the_first_release_is_trained_on(capsys, monkeypatch, tmp_path):
    released = ROOT / "tests/compatibility/c4db8a8/study"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(released / "saved", "experiments/study")
    (run,) = Path("experiments/study").glob("runs/*/*/*/seed-*")
    before, checkpoint = read_history(run), saved_bytes(run, 2)
    assert command(capsys, "study", released / "study.yml", "--set=env_steps=150")[0] == 0
    history = read_history(run)
    assert (runs_in(Path("experiments/study")), saved_bytes(run, 2)) == ([run], checkpoint)
    assert (history[:3], [each.env_steps for each in history[3:]]) == (before, [144, 176])
    assert history[3].seconds >= before[-1].seconds


def test_an_entry_may_name_the_users_algorithm_with_parameters_or_component(study, tmp_path, calls):
    algorithms = {
        "mine": {"algorithm": {"name": "walk", "params": {"kept": 2, "label": "a"}}},
        "walk": None,
        "nsga2": {"config": {"selection": {"name": "last_first"}}},
    }
    ablation = {"algorithms": "mine", "config": {"algorithm": {"params": {"kept": 3}}}}
    status, _, errors = study(algorithms=algorithms, settings={"three": ablation})
    assert status == 0, errors
    assert set(calls) == {(2, "a"), (3, "a"), (1, ""), "rank"}
    saved = yaml.safe_load((runs_in(tmp_path / "study")[0] / "config.yml").read_text())
    assert saved["algorithm"] == algorithms["mine"]["algorithm"]


def test_tuning_may_search_an_algorithms_parameters(study, tmp_path, calls):
    algorithms = {"walk": {"search": {"algorithm.params.kept": {"choice": [2]}}}}
    assert study(algorithms=algorithms, tuning={"seeds": 9, "trials": 2})[0] == 0
    trials = [json.loads(row["values"]) for row in rows_of(tmp_path / "study/tuning.csv")]
    assert (trials, set(calls)) == ([{}, {"algorithm.params.kept": 2}], {(1, ""), (2, "")})


def test_a_wrong_parameter_names_its_line(study, tmp_path, calls):
    algorithms = {"mine": {"algorithm": {"name": "walk", "params": {"kep": 2}}}}
    status, _, errors = study(algorithms=algorithms)
    line = len((tmp_path / "study.yml").read_text().splitlines())
    assert status == 2
    assert f"study.yml:{line}: algorithm.params.kep: " in errors
    assert "Did you mean 'kept'?" in errors
