"""A config that names no islands."""

import pytest

import algatross
from algatross.config.reference import format_reference
from algatross.experiments.jobs import prepare_job
from algatross.runs.folder import RunFolder
from tests.support.archipelago import orchard, reports

OBJECTIVES = {"apples": "max", "ripe": "min"}


def bare(**changes):
    mainlands = {"harvest": {"team": "picker", "objectives": OBJECTIVES}}
    return orchard(islands={}, mainlands=mainlands) | changes


def test_each_type_gets_an_island_for_each_objective_weighted_by_random_play():
    config = {"env": "simple_tag", "mainlands": {"all": {"objectives": {"effort": "min"}}}}
    islands = prepare_job(config).config.islands
    assert {name: x.plays for name, x in islands.items()} == {
        "adversary_effort": "adversary",
        "agent_effort": "agent",
    }
    # Four of five random moves cost 1, for 25 steps.
    assert islands["agent_effort"].reward == {"effort": pytest.approx(-1 / 20, rel=0.05)}


def test_they_have_the_sizes_that_the_reference_gives():
    config = {"env": "simple_tag", "mainlands": {"all": {"objectives": {"effort": "min"}}}}
    own = prepare_job(config).plan.islands[0].config
    sizes = {key: getattr(own, key) for key in ("archive_size", "fitness_episodes", "seats")}
    sizes |= {"batch_size": sum(emitter.params["batch_size"] for emitter in own.emitters)}
    reference = format_reference()
    assert [key for key, size in sizes.items() if f"`{key}: {size}`" not in reference] == []


def test_an_objective_a_thousand_times_as_large_gives_the_same_front():
    small, large = (
        reports(bare(), f"env.params.prize={prize}", "candidate_updates=8", epochs=1)[-1].metrics
        for prize in (1, 1000)
    )
    assert small["harvest/best/apples"] > 6
    assert small["harvest/best/ripe"] < 0.5
    assert large["harvest/best/apples"] == pytest.approx(1000 * small["harvest/best/apples"])
    assert large["harvest/best/ripe"] == pytest.approx(small["harvest/best/ripe"])


def test_they_are_recorded_and_a_requeued_job_goes_on(tmp_path):
    config = bare(log_dir=str(tmp_path), experiment_name="run", epochs=0)
    run = RunFolder(algatross.train(config))
    assert list(run.config_tree().to_python()["islands"]) == ["picker_apples", "picker_ripe"]
    assert prepare_job(config | {"epochs": 1}, requeued=True).snapshot.epoch == 0
    larger = prepare_job(
        {"checkpoint_folder": run.path, "trust_code": True, "epochs": 1, "archive_size": 12}
    )
    assert [island.config.archive_size for island in larger.plan.islands] == [12, 12]
