"""Each island and mainland may have a task of its own, and teams transfer with frozen weights."""

import json

import numpy as np
import pytest
from PIL import Image

import algatross
from algatross.experiments.jobs import prepare_job
from algatross.policies.stacked import stacked_policy
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, read_island
from tests.support.archipelago import reports
from tests.support.commands import made, printed, refused
from tests.support.haulage import haulage


def two_tasks(cls="BatchedHaulage", **changes):
    config = haulage(cls, **changes)
    fleet = config["mainlands"]["fleet"]
    config["env"]["params"] = {"worth": 10}
    config["mainlands"]["convoy"] = fleet | {"env": {"params": {"ratio": 5, "worth": 100}}}
    return config


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return algatross.train(two_tasks(log_dir=str(tmp_path_factory.mktemp("tasks"))))


def evaluated(capsys, *arguments):
    scores = json.loads(printed(capsys, "evaluate", *arguments, "--json", "--trust-code"))
    return {each["mainland"]: each["objectives"]["reward"] for each in scores}


def test_each_mainland_learns_the_make_up_for_its_own_task(run):
    teams = [algatross.load_team(run, name) for name in ("fleet", "convoy")]
    assert [team.objectives["reward"] for team in teams] == [40, 500]
    assert [sum("guard" in agent for agent in team.agents) for team in teams] == [2, 1]


def test_evaluation_and_videos_use_the_mainlands_own_task(run, capsys):
    assert evaluated(capsys, run) == {"fleet": 40, "convoy": 500}
    assert evaluated(capsys, run, "--set", "env.params.worth=2") == {"fleet": 8, "convoy": 10}
    for name, worth in (("fleet", 10), ("convoy", 100)):
        video = made(capsys, "render", run, "--mainland", name, "--trust-code")
        assert Image.open(video).convert("RGB").getpixel((0, 0))[0] == pytest.approx(worth, abs=2)


def test_an_island_plays_in_its_own_environment_of_another_class():
    own = {"name": "tests.support.haulage:Haulage", "params": {"worth": 1000}}
    islands = {"porters": {"plays": "porter", "env": own}, "guards": {"plays": "guard"}}
    metrics = reports(haulage(islands=islands), epochs=1)[-1].metrics
    assert metrics["porters/best_fitness"] > 100 > metrics["guards/best_fitness"] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "params.inputs=2",
            r"convoy.env: .*type 'porter'.*mainlands.fleet.*mainlands.convoy",
        ),
        ("params.wroth=2", r"convoy.env.params.wroth: .*Did you mean 'worth'"),
    ],
)
def test_a_wrong_task_is_refused_at_its_unit(change, message):
    with pytest.raises(algatross.InputError, match=message):
        prepare_job(two_tasks("Haulage"), [f"mainlands.convoy.env.{change}"])


def test_a_units_environment_needs_trust(tmp_path, capsys):
    own = {"name": "tests.support.haulage:BatchedHaulage"}
    config = haulage(env="orders", algorithm="nsga2", epochs=0, log_dir=str(tmp_path))
    config["mainlands"]["fleet"]["env"] = own
    assert "--trust-code" in refused(capsys, "evaluate", algatross.train(config))


def list_actors(front):
    sizes = [stacked_policy(source.policy).actor_size for source in front.sources]
    pairs = zip(front.teams.source_ids.ravel(), np.concatenate(front.teams.genomes), strict=True)
    return {genome[: sizes[source]].tobytes() for source, genome in pairs}


@pytest.mark.parametrize("algorithm", ["moaim", "nsga2"])
def test_frozen_policies_are_composed_anew_for_an_unseen_task(run, tmp_path, algorithm):
    start = {"run": str(run), "frozen": True}
    config = haulage(algorithm=algorithm, warm_start=start, log_dir=str(tmp_path), epochs=4)
    config["env"]["params"] = {"ratio": 1}
    before, after = (RunFolder(x).checkpoint() for x in (run, algatross.train(config)))
    known = [read_front(before, name) for name in before.units["mainlands"]]
    known += [read_island(before, name) for name in before.units["islands"]]
    front = read_front(after, None)
    assert (front.scores[0, 0], front.counts["guard"][0]) == (3, 3)
    for found in [front, *(read_island(after, name) for name in after.units["islands"])]:
        assert list_actors(found) <= set().union(*map(list_actors, known))


@pytest.mark.parametrize("change", ["algorithm=momappo", "algorithm=ippo", "uda=refined_nsga2"])
def test_frozen_refuses_whatever_would_train(run, change):
    with pytest.raises(algatross.InputError, match="frozen"):
        prepare_job(haulage(warm_start={"run": str(run), "frozen": True}), [change])
