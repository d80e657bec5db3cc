import functools

import numpy as np
import pytest

from algatross.config.evolution import VariationConfig
from algatross.experiments.jobs import prepare_job
from algatross.policies.front import Front
from tests.support.archipelago import orchard, reports


def nsga2(**changes):
    return orchard(algorithm="nsga2", **changes)


@functools.cache
def teams(*changes):
    snapshot = reports(nsga2(), *changes, epochs=1)[-1].snapshot
    return snapshot.mainlands["harvest"].arrays["teams.genomes"]


def test_it_finds_the_front_of_apples_against_pears():
    """On the front no picker ever rests, so the two add up to all picks."""
    history = reports(nsga2(), "n_teams=24", "front.episodes=64", epochs=5)
    scores = Front.from_record(history[-1].snapshot.mainlands["harvest"]).scores
    picks = scores.max()
    assert picks == pytest.approx((9.5 + 4) / 2, abs=0.3)
    assert scores.max(0).tolist() == [picks, picks]
    assert (scores.sum(1) == picks).sum() >= 5
    assert history[-1].metrics["harvest/hypervolume"] > history[0].metrics["harvest/hypervolume"]


def test_its_defaults_learn_a_continuous_action_from_random_weights():
    """A porter that does nothing earns half of the best, which is 9.5."""
    config = {key: nsga2()[key] for key in ("algorithm", "env", "ray", "device")}
    config["mainlands"] = {"carry": {"team": "porter", "objectives": {"reward": "max"}}}
    history = reports(config, epochs=2)
    assert history[0].metrics["carry/best/reward"] < 5.5
    assert history[-1].metrics["carry/best/reward"] > 8.5


def test_its_own_defaults_give_way_to_the_user_and_leave_moaim_alone():
    own = prepare_job(nsga2(), ["variation.sigma=0.2"]).config.variation
    assert (own.mutation, own.sigma) == (1, 0.2)
    assert prepare_job(orchard()).config.variation == VariationConfig()


@pytest.mark.parametrize(("share", "alike"), [("type", True), ("none", False)])
def test_agents_of_a_type_stay_copies_unless_sharing_is_off(share, alike):
    record = reports(nsga2(), f"policy.share={share}", epochs=1)[-1].snapshot.mainlands["harvest"]
    genomes = record.arrays["front.genomes"]
    assert np.array_equal(genomes[:, 0], genomes[:, 1]) == alike


def test_every_team_scales_observations_as_random_play_saw_them():
    """The porter sees ±1 and a clock, which runs to 12/13 at most."""
    config = nsga2(mainlands={"carry": {"team": "porter", "objectives": {"reward": "max"}}})
    record = reports(config, "selection.episodes=64", epochs=0)[0].snapshot.mainlands["carry"]
    statistics = record.arrays["teams.genomes"][:, 0, -8:-4]
    assert (statistics == statistics[0]).all()
    assert statistics[0] == pytest.approx([0, 0.35, 1, 0.055], abs=0.1)


def test_an_observation_that_random_play_never_changes_keeps_its_scale():
    config = nsga2(env="simple_spread", mainlands={"all": {"objectives": {"coverage": "max"}}})
    genome = reports(config, epochs=0)[0].snapshot.mainlands["all"].arrays["teams.genomes"][0, 0]
    variances = genome[-22:-4]
    assert variances[-4:].tolist() == [1] * 4
    assert 1 not in variances[:-4]


@pytest.mark.parametrize(
    "change",
    [
        "mainland_iterations=3",
        "n_teams=9",
        "selection.tournament=5",
        "selection.elite_fraction=0.5",
        "mainlands.harvest.selection.episodes=9",
        "variation.sigma=0.3",
        "variation.swap=1",
        "policy.normalise_observations=false",
        "mainlands.harvest.policy.actor=gru",
    ],
)
def test_a_setting_changes_the_teams(change):
    assert not np.array_equal(teams(change), teams())
