"""What momappo and nsga2 have in common with each other, and with MO-AIM."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import algatross
from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.inference.evaluate import Evaluation
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.viz.episodes import record_unit_videos
from tests.support.archipelago import open_mainland, orchard, reports, saved_bytes, started

BOTH = pytest.mark.parametrize("algorithm", ["momappo", "nsga2"])
TAG = "config/simple_tag/test_algatross.yml"
SMALL = [
    "ray.address=inline",
    "device=cpu",
    "env.params.max_cycles=4",
    "policy.hidden=[4]",
    "learner={num_envs: 4, rollout_steps: 4, updates_per_epoch: 2, sgd_epochs: 1}",
    "n_weights=3",
    "n_teams=6",
    "mainland_iterations=2",
    "selection.episodes=4",
    "front.episodes=4",
]
CHASE = "mainlands.predators.objectives={tag_score: null, closest_adversary_distance: min}"


@pytest.fixture(scope="module", params=["momappo", "nsga2"])
def runs(request, tmp_path_factory):
    """Three epochs of two mainlands: straight, and with a halt after the first."""
    settings = [*SMALL, f"algorithm={request.param}", "weights=ols", "ols_interval_epochs=1"]
    settings.append(f"log_dir={tmp_path_factory.mktemp('runs')}")
    straight = algatross.train(TAG, [*settings, "epochs=3"])
    halted = algatross.train(TAG, [*settings, "epochs=1"])
    assert algatross.train({"checkpoint_folder": halted, "epochs": 3}) == halted
    return straight, halted


def test_a_resumed_run_has_the_bytes_of_one_that_never_stopped(runs):
    assert saved_bytes(runs[0], 3) == saved_bytes(runs[1], 3)


def test_its_teams_can_be_loaded_evaluated_and_recorded(runs):
    run = runs[0]
    with (run / "epoch-0003/mainlands/prey/front.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:-1] == ["team", "tag_score", "closest_landmark_distance"]
    team = algatross.load_team(run, mainland="prey", team=rows[0]["team"])
    assert team.act({"agent_1": np.ones(18, np.float32)})["agent_1"].shape == (5,)
    loaded = LoadedRun.from_folder(RunFolder(run), None, False, render=True)
    scores = Evaluation(loaded, Selector(mainland="prey"), 2, {}).scores()
    assert [str(score.team) for score in scores] == [row["team"] for row in rows]
    gifs = record_unit_videos(loaded, 1, "gif")
    assert [path.split("/")[1] for path, gif in gifs.items() if gif] == ["prey", "predators"]
    assert {"prey/hypervolume", "predators/front_size", "prey/best/tag_score"} <= set(
        RunFolder(run).metrics()[-1]
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("mainlands.prey=null", "mainlands: the run's are prey, predators"),
        ("mainlands.prey.team=[agent, adversary]", "team: the teams of 'prey' are agent_0"),
        ("policy.share=none", "policy.share: the teams of 'prey' have the policies agent"),
        ("mainlands.prey.policy.hidden=[5]", r"prey.policy.hidden: the networks .* have \[4\]"),
    ],
)
def test_a_resume_with_other_teams_is_refused(runs, override, message):
    with pytest.raises(InputError, match=message):
        prepare_job({"checkpoint_folder": runs[0], "epochs": 4}, [override])


@pytest.mark.parametrize(
    ("override", "message"),
    [("n_weights=4", "n_weights: 'prey' trains 3"), (CHASE, "objectives: each team has been")],
)
def test_only_a_sweep_must_keep_its_weights_and_objectives(runs, override, message):
    request = {"checkpoint_folder": runs[0], "epochs": 4}
    if prepare_job(request).config.algorithm.name == "momappo":
        with pytest.raises(InputError, match=message):
            prepare_job(request, [override])
    else:
        job = prepare_job(request, [override])
        snapshot = started(request, override, snapshot=job.snapshot).evolve().snapshot
        objectives = job.config.mainlands["predators"].objectives
        assert snapshot.mainlands["predators"].table.columns[:-1] == ["team", *objectives]


@BOTH
def test_moaim_would_give_its_front_the_same_scores(algorithm):
    record = reports(orchard(algorithm=algorithm), epochs=0)[0].snapshot.mainlands["harvest"]
    front, evaluator = Front.from_record(record), open_mainland(orchard()).front._evaluator
    pareto_archive, _ = evaluator.add(None, front.scored(0 * front.scores))
    assert pareto_archive.to_record().table == record.table


@BOTH
@pytest.mark.parametrize(("opponents", "coevolves"), [("{}", True), ("{agent: random}", False)])
def test_a_mainland_trains_against_the_other_unless_told_otherwise(algorithm, opponents, coevolves):
    settings = [*SMALL, f"algorithm={algorithm}", CHASE, f"opponents={opponents}"]
    settings += ["env.params.max_cycles=12", "n_teams=16"]
    start = reports(TAG, *settings, epochs=0)[0].snapshot
    prey = start.mainlands["prey"]
    hall = "coevolution.hall.genomes"
    genomes = np.random.default_rng(0).random(prey.arrays[hall].shape, np.float32)
    other = replace(prey, arrays={**prey.arrays, hall: genomes})
    ends = [
        started(TAG, *settings, snapshot=each).evolve().snapshot.mainlands["predators"]
        for each in (start, replace(start, mainlands={**start.mainlands, "prey": other}))
    ]
    assert np.array_equal(*(end.arrays["teams.genomes"] for end in ends)) != coevolves


@BOTH
def test_the_front_follows_its_own_settings(algorithm):
    def front(*changes):
        config = orchard(algorithm=algorithm, mainlands={"harvest": {"team": "picker"}})
        settings = ["mainlands.harvest.objectives={apples: max, push: max}", *changes]
        return reports(config, *settings, epochs=0)[0].metrics

    corner = "mainlands.harvest.reference_point={apples: -100, push: -100}"
    assert front(corner)["harvest/hypervolume"] > 90**2 > front()["harvest/hypervolume"]
    for change in ("eval_opponents={porter: scripted}", "front.episodes=9"):
        assert front(change)["harvest/best/push"] != front()["harvest/best/push"]


@pytest.mark.parametrize(
    ("algorithm", "unused"),
    [
        ("momappo", ["migration", "n_teams", "selection.tournament"]),
        ("nsga2", ["learner", "migration", "policy.log_std_init"]),
        ("moaim", ["learner.updates_per_epoch"]),
    ],
)
def test_settings_that_are_not_read_are_reported_once(algorithm, unused):
    own = {"n_teams": 4, "migration": {"fraction": 1}, "policy": {"log_std_init": 0, "hidden": 3}}
    own |= {"selection": {"episodes": 3, "tournament": 3}, "learner": {"updates_per_epoch": 3}}
    config = orchard(algorithm=algorithm)
    config["mainlands"]["harvest"] |= own
    (note,) = prepare_job(config).notes
    keys = note.removeprefix(f"Unused by {algorithm}: ").removesuffix(".").split(", ")
    assert [key.split(".", 2)[2] for key in keys if key.startswith("mainlands")] == unused
    assert ("islands" in keys) == (algorithm != "moaim")


@BOTH
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("mainlands=null", "mainlands: (momappo|nsga2) needs a mainland"),
        ("opponents={porter: {island: porter}}", "opponents.porter: this run has no islands"),
        ("opponents={porter: {earlier: picker}}", "for single-team learners. Use {mainland: name}"),
        ("opponents={porter: {mainland: harvest}}", "'harvest' has no 'porter'"),
        ("mainlands.harvest.objectives.pear=max", "Did you mean 'pears'"),
        ("mainlands.harvest.reference_point={apples: 0}", "Add pears"),
        ("mainlands.harvest={team: [], policy: {share: all}}", "harvest.policy.share: 'picker_0'"),
        ("mainlands.harvest.policy.actor=mpl", "harvest.policy.actor.name: "),
    ],
)
def test_mistakes_are_refused(algorithm, override, message):
    with pytest.raises(InputError, match=message):
        prepare_job(orchard(algorithm=algorithm), [override])


@BOTH
def test_the_shipped_config_has_the_mainland_of_moaim(algorithm):
    own, theirs = (
        prepare_job(f"config/simple_spread/{x}.yml").config for x in (algorithm, "moaim")
    )
    assert (own.algorithm.name, own.env, own.front) == (algorithm, theirs.env, theirs.front)
    assert own.mainlands["teams"].objectives == theirs.mainlands["teams"].objectives
