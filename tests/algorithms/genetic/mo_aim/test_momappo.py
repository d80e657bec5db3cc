import functools
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from algatross.algorithms.catalogue import check_resume
from algatross.algorithms.genetic.mo_aim.mainlands.team_rewards import TeamRewards
from algatross.algorithms.genetic.mo_aim.problem import Problem
from algatross.config.baselines import SweepSettings
from algatross.core.errors import InputError
from algatross.core.rollout import Rollout
from algatross.experiments.jobs import prepare_job
from algatross.policies.front import Front
from tests.support.archipelago import digest, orchard, reports, started
from tests.support.tasks import Orchard

QUICK = ("n_weights=3", "learner.updates_per_epoch=2", "learner.sgd_epochs=1")
OLS = ("weights=ols", "ols_interval_epochs=1")


class LopsidedOrchard(Orchard):
    """Pears are counted in a unit that is about a thousandth of the apples'."""

    def step(self, actions):
        result = super().step(actions)
        result.utilities["pears"] = 1024 * result.utilities["pears"]
        return result


def momappo(**changes):
    return orchard(algorithm="momappo", **changes)


def last(report, mainland="harvest"):
    return report.snapshot.mainlands[mainland]


@functools.cache
def outcome(*changes):
    return reports(momappo(), *QUICK, *changes, epochs=3 if "weights=ols" in changes else 1)


def test_it_finds_the_front_of_apples_against_ripe_fruit():
    """The ends pick only apples, or only what is ripe. Between them a picker never rests."""
    objectives = {"apples": "max", "ripe": "max"}
    config = momappo(mainlands={"harvest": {"team": "picker", "objectives": objectives}})
    settings = ["n_weights=4", "learner.num_envs=16", "learner.updates_per_epoch=10"]
    history = reports(config, *settings, "front.episodes=64", epochs=3)
    scores = Front.from_record(last(history[-1])).scores
    picks = scores[:, 0].max()
    assert picks == pytest.approx((9.5 + 4) / 2, abs=0.3)
    assert scores[:, 1].max() == picks
    assert scores.sum(1) == pytest.approx(1.5 * picks, abs=0.4)
    assert history[0].metrics["harvest/best/ripe"] < 0.8 * picks


def test_a_goal_of_min_and_the_agents_of_an_objective_are_trained_on():
    objectives = {"few": {"utility": "apples", "goal": "min", "of": "picker_0"}}
    objectives |= {"many": {"utility": "apples", "goal": "max", "of": "picker_1"}}
    config = momappo(mainlands={"harvest": {"team": "picker", "objectives": objectives}})
    settings = ["n_weights=3", "learner.num_envs=16", "learner.updates_per_epoch=10"]
    front = last(reports(config, *settings, "policy.share=none", epochs=2)[-1])
    assert front.arrays["front.scores"].tolist() == [[0, 4]]


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ("mean", [[-0.5, -0.5, 0]] * 3),
        ("sum", [[-0.5, -0.5, 0]] * 3),
        ("own", [[-1, 0, 0], [0, -1, 0], [-0.5, -0.5, 0]]),
    ],
)
def test_a_utility_is_shared_out_from_the_agents_that_are_measured(pooling, expected):
    mainlands = {"all": {"objectives": {"apples": {"goal": "min", "of": "picker"}}}}
    (mainland,) = prepare_job(momappo(mainlands=mainlands, team_reward=pooling)).plan.mainlands
    own = mainland.assignment.team_reward == "own"
    rewards = TeamRewards(mainland, Orchard(1).spec, Problem(), own, False)
    # In world b, only agent b picks an apple.
    apples, flags = torch.eye(3)[None, None], torch.ones(1, 3, 3, dtype=torch.bool)
    rollout = Rollout(**dict.fromkeys(x.name for x in fields(Rollout)))
    rollout = replace(rollout, utilities=apples, acting=flags, present=flags, done=flags[:, 0])
    assert rewards(rollout).rewards[0, 0].tolist() == expected


def test_a_thousandfold_unit_changes_nothing_that_is_learnt():
    """Up to rounding: a team's reward is the same multiple of each objective's own range."""
    usual = outcome(*OLS)
    lopsided = reports(momappo(env=f"{__name__}:LopsidedOrchard"), *QUICK, *OLS, epochs=3)
    assert lopsided[-1].metrics["harvest/scale/pears"] == pytest.approx(
        1024 * usual[-1].metrics["harvest/scale/pears"]
    )
    genomes = [last(each[-1]).arrays["teams.genomes"] for each in (usual, lopsided)]
    np.testing.assert_allclose(*genomes, atol=1e-4)


def test_steps_count_over_all_weights():
    """Each of 2 updates takes 4 steps in 4 worlds, for each weight."""

    def steps(*changes):
        return outcome(*changes)[1].snapshot.env_steps

    assert steps("learner.updates_per_epoch=3") - steps() == 3 * 4 * 4
    assert steps("n_weights=4") - steps() > 2 * 4 * 4


def test_ols_moves_a_weight_vector_to_the_tie_between_two_teams_and_starts_it_from_one():
    """With no learning after the first epoch, a team's networks show where it came from."""
    mainlands = {"carry": {"team": "porter", "objectives": {"reward": "max", "push": "max"}}}
    config, settings = momappo(mainlands=mainlands), [*QUICK, *OLS, "n_weights=5"]
    before = reports(config, *settings, "learner.updates_per_epoch=12", epochs=1)[-1]
    after = started(config, *settings, "learner.lr=0", snapshot=before.snapshot).evolve()
    old, new = (last(each, "carry").arrays for each in (before, after))
    moved = np.flatnonzero((old["search.weights"] != new["search.weights"]).any(1))
    assert len(moved) == min(after.metrics["carry/corners"], 3) > 0
    assert moved.min() >= 2
    for row in moved:
        second, best = np.sort(new["search.values"] @ new["search.rates"][row])[-2:]
        assert second == pytest.approx(best, abs=1e-4)
    actors = [each["teams.genomes"][:, 0, :20].tolist() for each in (old, new)]
    assert all(actor in actors[0] for actor in actors[1])
    assert actors[0] != actors[1]


CHANGES = [
    "n_weights=4",
    "sweep_algorithm=ippo",
    "sweep_algorithm=hatrpo",
    "team_reward=own",
    "selection.episodes=9",
    "policy.share=none",
    "mainlands.harvest.policy.hidden=[5]",
    "mainlands.harvest.policy.actor=gru",
    "mainlands.harvest.learner.lr=0.001",
    "learner.schedule_steps=100",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_setting_changes_what_is_learnt(change):
    genomes = [last(each[1]).arrays["teams.genomes"] for each in (outcome(), outcome(change))]
    assert not np.array_equal(*genomes)


def test_the_choice_of_weights_and_its_interval_change_what_is_learnt():
    tested = {"sweep_algorithm", "weights", "n_weights", "ols_interval_epochs"}
    assert SweepSettings.model_fields.keys() == tested
    mainlands = {"carry": {"team": "porter", "objectives": {"reward": "max", "push": "max"}}}
    config = momappo(mainlands=mainlands, refinement={"blends": 0})
    ends = [
        last(reports(config, *QUICK, *each, epochs=3)[-1], "carry")
        for each in ([], ["weights=ols"], OLS)
    ]
    assert len({each.arrays["teams.genomes"].tobytes() for each in ends}) == 3


def test_ols_goes_on_from_a_snapshot_exactly():
    history = outcome(*OLS)
    resumed = started(momappo(), *QUICK, *OLS, snapshot=history[2].snapshot).evolve()
    assert digest(resumed.snapshot) == digest(history[3].snapshot)
    assert len(last(resumed).arrays["search.tried"]) == 6


def test_a_sweep_of_ippo_has_local_critics_and_goes_on_from_a_snapshot_exactly():
    changes = (*OLS, "sweep_algorithm=ippo")
    (mainland,) = prepare_job(momappo(), changes).plan.mainlands
    assert mainland.assignment.team_reward == "own"
    history = outcome(*changes)
    widths = [last(each[1]).arrays["teams.genomes"].shape[2] for each in (history, outcome())]
    assert widths[0] > widths[1]
    resumed = started(momappo(), *QUICK, *changes, snapshot=history[2].snapshot).evolve()
    assert digest(resumed.snapshot) == digest(history[3].snapshot)


def test_a_resume_cannot_change_the_learner():
    before, after = (prepare_job(momappo(), [*QUICK, *x]) for x in ([], ["sweep_algorithm=ippo"]))
    with pytest.raises(InputError, match="the run's is mappo"):
        check_resume(after.plan, before.config, outcome()[1].snapshot)


def test_three_objectives_get_nine_weights_and_one_objective_gets_one():
    three = {"objectives": {"apples": "max", "pears": "max", "push": "min"}}
    config = momappo(mainlands={"three": three, "one": {"objectives": {"ripe": "max"}}})
    report = reports(config, *QUICK[1:], *OLS, epochs=2)[-1]
    assert last(report, "three").arrays["search.weights"].shape == (9, 3)
    assert last(report, "one").arrays["search.weights"].tolist() == [[1]]


def test_weights_are_reported_as_unused_where_they_cannot_matter():
    assert "ols_interval_epochs" in prepare_job(momappo(), ["ols_interval_epochs=3"]).notes[0]
    alone = prepare_job(momappo(), ["mainlands.harvest.objectives.pears=null", "n_weights=4"])
    assert "n_weights" in alone.notes[0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["n_weights=1"], "n_weights: 'harvest' has 2 objectives, .* at least 2"),
        (["n_weights=2", "weights=ols"], "`weights: ols` needs at least 3"),
        (["sweep_algorithm=hasac"], "sweep_algorithm: this must be on-policy"),
        (["weights=osl"], "weights: .*ols"),
        (["mainlands.harvest.learner.minibatches=99"], "harvest.learner.minibatches: a rollout"),
    ],
)
def test_mistakes_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        prepare_job(momappo(), overrides)
