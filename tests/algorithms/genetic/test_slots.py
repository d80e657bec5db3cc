"""Every slot of the search, filled from YAML with a user's class."""

import pickle
from collections import deque

import numpy as np
import pytest
import torch

import algatross
from algatross.algorithms.learners.training import TrainTask
from algatross.config import registry
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.task import EvalTask
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, orchard, reports, saved_bytes, started
from tests.support.search_parts import PARTS, Counting, choose

each_slot = pytest.mark.parametrize("key", PARTS)


def play(key, cls, epochs=2, **params):
    return reports(orchard(), *choose(key, cls, **params), epochs=epochs)


@each_slot
@pytest.mark.sample(8)
def test_a_parameter_steers_the_search_and_the_state_outlasts_an_epoch(key, monkeypatch):
    def outcome(**params):
        snapshot = play(key, PARTS[key], **params)[-1].snapshot
        return digest(snapshot, with_state=False)

    usual = outcome()
    assert outcome(step=2) != usual
    monkeypatch.setattr(PARTS[key], "load_state", lambda self, state: None)
    monkeypatch.setattr(PARTS[key], "state", lambda self: {})
    assert outcome() != usual


def test_a_run_with_every_slot_filled_resumes_exactly_and_its_team_needs_none_of_them(tmp_path):
    second = {"team": ["picker"], "objectives": {"apples": "max", "pears": "max"}}
    config = orchard(log_dir=str(tmp_path), epochs=3)
    config["mainlands"]["second"] = second  # Its built-in algorithm uses selection and variation.
    settings = [x for key, cls in PARTS.items() for x in choose(key, cls, step=2)]
    whole = algatross.train(config, settings, progress=False)
    resume = {"checkpoint_folder": whole, "resume_epoch": 1}
    with pytest.raises(algatross.InputError, match="search_parts"):
        algatross.train(resume)
    resumed = algatross.train(resume | {"trust_code": True}, progress=False)
    assert resumed != whole
    assert saved_bytes(resumed, 3) == saved_bytes(whole, 3)
    assert algatross.load_team(whole, "harvest").act({"picker_0": [1, 0, 0]})["picker_0"] in (
        0,
        1,
        2,
    )


def test_a_component_whose_parameters_change_on_a_resume_starts_afresh():
    key = "islands.apple.uda"
    before = play(key, PARTS[key], step=1)[-1]
    calls = [
        started(orchard(epochs=3), *choose(key, PARTS[key], step=step), snapshot=before.snapshot)
        .evolve()
        .metrics["apple/calls"]
        for step in (1, 10)
    ]
    assert calls == [4, 10]


@each_slot
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"step": 0}, r"params\.step: .*1"),
        ({"step": "often"}, r"params\.step: .*whole number"),
        ({"stepp": 1}, r"params\.stepp: .*'step'"),
    ],
)
def test_a_bad_parameter_is_refused_before_training(key, params, message):
    with pytest.raises(algatross.InputError, match=rf"{key.split('.')[-1]}\.{message}"):
        prepare_job(orchard(), choose(key, PARTS[key], **params))


@each_slot
def test_a_class_of_another_kind_is_refused_with_the_base_that_is_needed(key):
    base = PARTS[key].__bases__[1]
    with pytest.raises(algatross.InputError, match=rf"subclass of algatross\.{base.__name__}"):
        prepare_job(orchard(), choose(key, Counting))


@each_slot
@pytest.mark.sample(8)
def test_a_registered_name_fills_a_slot(key, monkeypatch):
    slot = key.split(".")[-1]
    monkeypatch.setitem(registry._registered, slot, {})
    with pytest.raises(algatross.InputError, match=r"unknown .*'mine'"):
        prepare_job(orchard(), choose(key, "mine"))
    algatross.register(slot, "mine", PARTS[key])
    by_name, by_path = (play(key, each, epochs=1)[-1].snapshot for each in ("mine", PARTS[key]))
    assert digest(by_name, with_state=False) == digest(by_path, with_state=False)


class Unfinished(algatross.Selection):
    pass


def test_a_class_that_lacks_a_method_is_told_which():
    with pytest.raises(algatross.InputError, match="'Unfinished' must define rank"):
        prepare_job(
            orchard(), choose("selection", "tests.algorithms.genetic.test_slots:Unfinished")
        )


def nan_teams(self, parents, *_):
    return algatross.Teams(parents.ids, parents.source_ids, parents.genomes * np.nan)


def keep_a_deque(self, scores, *_):
    self.history = deque([1])
    return np.arange(len(scores))


@pytest.mark.parametrize(
    ("key", "method", "body", "message"),
    [
        ("selection", "rank", lambda *_: [0, 0], "Rotates.rank must return each of the 8 row"),
        ("selection", "choose_parents", lambda *_: ([0], [0]), "two arrays of 6 row numbers"),
        ("selection", "rank", keep_a_deque, "attribute 'history' that cannot be saved"),
        ("selection", "state", lambda _: {"seen": {1}}, "returned a set as 'seen'"),
        ("selection", "state", lambda _: {"position": 1}, "already saves an entry 'position'"),
        ("variation", "vary", lambda *_: None, "NoneType in place of algatross.Teams"),
        ("variation", "vary", nan_teams, "weights that are not finite"),
        ("variation", "vary", lambda _, x, *__: x[:1], "a child for each parent"),
        ("topology", "weigh", lambda *_: np.zeros(3), "Leans.weigh"),
        ("topology", "weigh", lambda *_: np.ones(2), "Leans.weigh"),
        ("migration", "choose_members", lambda *_: [99], "choose_members must return"),
        ("migration", "to_mainland", lambda *_: [], "list in place of algatross.Teams"),
        ("scalariser", "weigh", lambda *_: np.zeros(1), "Tilts.weigh must return"),
        ("udp", "shape_rewards", lambda *_: {"x": torch.zeros(1)}, "shape_rewards must return"),
        ("udp", "evaluate_teams", lambda *_: np.zeros(1), "finite scores of shape"),
        ("udp", "evaluate_policies", lambda *_: None, "must return an Assessment"),
        ("islands.apple.uda", "evolve", lambda *_: None, "left the archive of 'apple' empty"),
        ("islands.apple.uda", "evolve", lambda _, x: x.evaluate([[0]]), "needs finite genomes"),
        ("mainlands.harvest.uda", "evolve", lambda *_: None, "must return an algatross.Population"),
    ],
)
def test_a_component_that_returns_the_wrong_thing_is_named(key, method, body, message, monkeypatch):
    monkeypatch.setattr(PARTS[key], method, body)
    with pytest.raises(algatross.RunError, match=message):
        play(key, PARTS[key], epochs=1)


@pytest.mark.parametrize("task", [TrainTask, EvalTask])
def test_a_task_and_its_result_can_be_sent_to_another_process(task, monkeypatch):
    """Each task is run from a pickled copy, in environments that have played nothing before."""
    usual, run, sent = reports(orchard(), epochs=1)[-1], task.run, []

    def run_elsewhere(self, envs):
        sent.append(pickle.dumps(self))
        result = run(pickle.loads(sent[-1]), VecEnvCache(envs.source, envs.device))
        return pickle.loads(pickle.dumps(result))

    monkeypatch.setattr(task, "run", run_elsewhere)
    assert digest(reports(orchard(), epochs=1)[-1].snapshot) == digest(usual.snapshot)
    assert len(sent) > 3
