"""A team's make-up is searched within its bounds, and every use of a team keeps to it."""

import csv
import json

import numpy as np
import onnx
import pytest

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.make_ups import MakeUpModel
from algatross.config.goals import Selector
from algatross.experiments.jobs import prepare_job
from algatross.inference.messages import ActRequest
from algatross.inference.service import InferenceService
from algatross.policies.composition import Composition
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import select_fronts
from tests.support.archipelago import digest, open_island, reports, started
from tests.support.commands import made, printed
from tests.support.haulage import AGENTS, haulage

SIZED = {"reward": "max", "team_size": "min"}
BOUNDS = Composition("abc", np.repeat([0, 1, 2], 4), np.array([0, 0, 1]), np.array([4, 2, 4]), 7)


def last_front(config, epochs=6):
    return Front.from_record(reports(config, epochs=epochs)[-1].snapshot.mainlands["fleet"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return algatross.train(haulage(objectives=SIZED, log_dir=str(tmp_path_factory.mktemp("fleet"))))


def test_every_make_up_that_is_drawn_or_mutated_is_within_the_bounds():
    rng = np.random.default_rng(0)
    counts = BOUNDS.explore(BOUNDS.draw(20, rng), 300, rng)
    assert ((counts >= BOUNDS.least) & (counts <= BOUNDS.most)).all()
    assert counts.sum(1).max() == 7 > counts.sum(1).min()
    assert np.array_equal(BOUNDS.count(BOUNDS.to_flags(counts)), counts)
    assert BOUNDS.even.tolist() == [3, 2, 2]
    assert BOUNDS.to_flags(np.array([1, 0, 2])).nonzero()[0].tolist() == [0, 8, 9]


def test_the_model_of_make_ups_recovers_a_quadratic_from_noisy_episodes():
    rng, model = np.random.default_rng(0), MakeUpModel(BOUNDS, 1, {})
    counts = BOUNDS.explore(BOUNDS.draw(20, rng), 600, rng)
    truth = counts[:, :1] * counts[:, 1:2] - counts[:, 2:]
    model.add(counts, truth + 5 + rng.normal(size=truth.shape))
    assert np.abs(model.predict(counts) - (truth - truth.mean())).mean() < 0.3


@pytest.mark.parametrize(
    ("cls", "algorithm"),
    [("BatchedHaulage", "moaim"), ("Haulage", "moaim"), ("BatchedHaulage", "nsga2")],
)
def test_the_search_finds_the_best_make_up(cls, algorithm):
    front = last_front(haulage(cls, algorithm=algorithm))
    assert (front.scores[0, 0], front.counts["porter"][0], front.counts["guard"][0]) == (4, 4, 2)


def test_team_size_gives_a_front_of_performance_against_size(run):
    (path,) = sorted(run.glob("epoch-*"))[-1].rglob("front.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert list(rows[0]) == ["team", "reward", "team_size", "count/porter", "count/guard"]
    found = [(float(x["reward"]), float(x["team_size"])) for x in rows]
    assert found == [(4, 6), (3, 5), (2, 3), (1, 2), (0, 1)]
    assert all(
        int(x["count/porter"]) + int(x["count/guard"]) == float(x["team_size"]) for x in rows
    )


def test_every_use_of_a_team_has_just_its_members(run, capsys):
    team = algatross.load_team(run, where={"count/guard": {"max": 1}}, preference={"reward": 1})
    members, everyone = ["porter_0", "porter_1", "guard_0"], {agent: [1.0] for agent in AGENTS}
    assert list(team.agents) == members
    assert team.act(everyone) == dict.fromkeys(members, 1)
    model = onnx.load(made(capsys, "export", run, "--team", team.id))
    assert len(model.graph.output) == len(members)
    (score,) = json.loads(
        printed(capsys, "evaluate", run, "--team", team.id, "--json", "--trust-code")
    )
    assert score["objectives"] == {"reward": 2, "team_size": 3}
    service = InferenceService(
        select_fronts(RunFolder(run).checkpoint(), Selector()), 6, Selector()
    )
    (answer,) = service.answer(service.validate(ActRequest(team=team.id, observations=everyone)))
    assert list(answer.actions) == members
    assert members in [each.agents for each in service.describe()["fleet"].teams]


@pytest.mark.system
def test_the_report_shows_the_make_up_over_time(run, capsys, open_page):
    page = open_page(made(capsys, "report", run, "--trust-code"))
    page.locator("#make-up-history").scroll_into_view_if_needed()
    page.wait_for_selector("#make-up-history .bars")
    bars = page.evaluate(
        "document.querySelector('#make-up-history').data.map((x) => [x.name, x.y])"
    )
    assert [(name, len(heights)) for name, heights in bars] == [("porter", 7), ("guard", 7)]
    assert page.locator("#members tr").count() <= 1 + 6


@pytest.mark.parametrize(("least", "counts"), [({}, [3, 3]), ({"porter": 4, "guard": 2}, [4, 2])])
def test_momappo_takes_a_fixed_make_up(least, counts):
    config = haulage(composition={"capacity": 6, "min": least}, algorithm="momappo")
    front = last_front(config, epochs=2)
    assert [int(each[0]) for each in front.counts.values()] == counts
    assert front.scores[0, 0] == counts[0]
    assert any("does not search" in note for note in prepare_job(config).notes) == (not least)


def test_a_resume_is_exact():
    config = haulage(objectives=SIZED)
    played = reports(config, epochs=3)
    resumed = started(config, snapshot=played[2].snapshot).evolve()
    assert digest(resumed.snapshot) == digest(played[3].snapshot)


def test_an_island_trains_in_a_team_of_the_mainlands_size():
    island = open_island(haulage(composition={"capacity": 4}))
    chosen = island._fitness_episodes.choose_agents(island._envs, 1)
    assert chosen[:, 0].nonzero()[:, 0].tolist() == [0, 1, 5, 6]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("env.params.obeys=false", r"fleet.composition: .* 'porter_1' took part.*options"),
        ("mainlands.fleet.composition.min.gaurd=1", r"min.gaurd: .*Did you mean 'guard'"),
        ("mainlands.fleet.composition.min.guard=6", r"min.guard: .*at most 5"),
        ("mainlands.fleet.composition.min={guard: 4, porter: 4}", r"capacity: .*add up to 8"),
        (
            "mainlands.fleet.composition=null",
            r"team_size: .*unless the mainland has a `composition`",
        ),
        ("mainlands.fleet.objectives.team_size.time=last", r"team_size: .*do not apply"),
    ],
)
def test_a_mistake_is_refused_before_training(change, message):
    with pytest.raises(algatross.InputError, match=message):
        prepare_job(haulage("Haulage", SIZED), [change])
