"""Mistakes that only the environment can show are refused with their line, cause and cure."""

import re

import pytest

from algatross.algorithms.genetic.mo_aim.islands.evaluator import PolicyEvaluator
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import ORCHARD, orchard, started


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "{apples: 1}",
            "{aples: 1}",
            "islands.apple.reward.aples: unknown utility 'aples'. Did you mean 'apples'?",
        ),
        (
            "pears: max",
            "pear: max",
            "objectives.pear: unknown utility 'pear'. Did you mean 'pears'?",
        ),
        ("{apples: 1}", "{apples: 0}", "every weight is 0"),
        ("plays: porter", "plays: porters", "Did you mean 'porter'?"),
        ("plays: porter", "plays: picker_1", "one agent of the type 'picker'"),
        ("team: [picker]", "team: [pickers]", "Did you mean 'picker'?"),
        ("  porter: {", "  Apple: {", "too like that of islands.apple"),
        ("  harvest:", "  pear:", "too like that of islands.pear"),
        ("sigma: 0.2", "sigm: 0.2", "unknown parameter 'sigm'. Did you mean 'sigma'?"),
        ("name: gaussian", "name: gausian", "Did you mean 'gaussian'?"),
        ("name: gaussian", "name: 'os:system'", "must be a subclass of algatross.Emitter"),
        ("archive_size: 5", "archive: {name: grid, params: {bins: 50}}", "6,250,000 cells"),
        ("archive_size: 5", "archive: {name: cvt, params: {ranges: [[0, 1]]}}", "expected 4 pairs"),
        (
            "archive_size: 5",
            "descriptor: {name: utilities, params: {utilities: [pairs]}}",
            "'pears'?",
        ),
        ("[8]}", "[8], critic: gru}", "a critic cannot be"),
        ("[8]}", "[8], actor: 'torch.nn:Linear'}", "must be a subclass of algatross.Network"),
        ("minibatches: 2", "minibatches: 17", "has 16 samples"),
        ("[picker], ", "[picker], reference_point: {apples: 0}, ", "Add pears."),
        ("[picker], ", "[picker], opponents: {picker: random}, ", "the team itself plays 'picker'"),
        ("[picker], ", "[picker], opponents: {porter: {island: pear}}, ", "'pear' has no 'porter'"),
        (
            "[picker], ",
            "[picker], opponents: {porter: {island: portr}}, ",
            "Did you mean 'porter'?",
        ),
        ("[picker], ", "[picker], eval_opponents: {porter: {island: porter}}, ", "must stay fixed"),
        ("[picker], ", "[picker], opponents: {porter: {run: nowhere}}, ", "is not a run folder"),
        ("plays: porter", "plays: porter, opponents: {porter: random}", "play every 'porter'"),
        ("pears: max", "team: {utility: pears, goal: max}", "first column of front.csv"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    text = ORCHARD.replace(old, new)
    (tmp_path / "run.yml").write_text(text)
    line = text[: ORCHARD.index(old) + 1].count("\n") + 1
    with pytest.raises(InputError, match=rf"run\.yml:{line}: .*{re.escape(message)}"):
        prepare_job(tmp_path / "run.yml")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["mainlands={harvest: null}"], "needs a mainland"),
        (["islands.porter=null", "mainlands.harvest.team=porter"], "no island plays 'porter'"),
        (
            ["mainlands.harvest.learner.lr=1", "islands.pear.learner.lr=2"],
            "passes to the island 'pear'",
        ),
        (
            ["env.types={hand: [picker_0, porter_0]}", "islands.apple.plays=hand"],
            "different spaces",
        ),
    ],
)
def test_settings_that_contradict_each_other_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        prepare_job(orchard(), overrides)


def test_default_opponents_are_a_mainland_then_an_island_then_random():
    def opponents(*overrides):
        plan = prepare_job(orchard(), overrides).plan
        return [each.model_dump() for each in plan.islands[0].opponents.values()]

    elites = {"mainland": "harvest"}
    assert opponents() == [elites, elites, {"island": "porter"}]
    assert opponents("islands.porter=null") == [elites, elites, "random"]
    assert opponents("opponents={porter: scripted, picker: random}") == [elites, elites, "scripted"]
    assert opponents("islands.apple.opponents.picker_1=random")[:2] == [elites, "random"]


@pytest.mark.parametrize(
    ("override", "agents"),
    [
        ("seats=one", [[0, 1, 0, 1]]),
        ("seats=all", [[0, 1, 0, 1], [1, 0, 1, 0]]),
        ("islands.apple.opponents.picker_0=random", [[1] * 4]),
    ],
)
def test_a_candidate_takes_each_seat_of_its_type_in_turn(override, agents, monkeypatch):
    trainer = started(orchard(), override)
    (server,), rollouts, assess = trainer.servers, [], PolicyEvaluator.assess
    monkeypatch.setattr(PolicyEvaluator, "assess", lambda *a: rollouts.append(a[-1]) or assess(*a))
    server.evolve("apple", trainer.population.make_task("apple", 1))
    cells = rollouts[0].assign_cells(server.open_envs(), 2)
    assert (cells[list(rollouts[0].seats), 1] // 8).tolist() == agents
    assert (cells % 8 == cells[2] % 8).all()


@pytest.mark.parametrize(("algorithm", "size"), [("moaim", 0), ("nsga2", 0), ("momappo", 54)])
def test_the_global_state_is_computed_only_for_a_centralised_critic(algorithm, size):
    mainlands = {"teams": {"objectives": {"reward": "max"}}}
    config = {"env": "pettingzoo/mpe2.simple_spread", "algorithm": algorithm}
    trainer = started(config | {"mainlands": mainlands, "ray": {"address": "inline"}})
    assert trainer.servers[0].open_envs().spec.state_size == size
    trainer.close()
