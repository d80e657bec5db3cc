"""Refinement and blends: what they reward, and that they improve a front."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.proposals import ProposalShares
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.sampling import (
    draw_training_preferences,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import ScoreModel
from algatross.algorithms.genetic.mo_aim.mainlands.scalarisers import TchebycheffScalariser
from algatross.algorithms.learners.on_policy.entropy import restore_entropy
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.pareto.indicators import hypervolume
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from tests.support import concave
from tests.support.archipelago import digest, orchard, reports, started

ONLY_TRAINING = ["refinement.imitations=0", "variation.mutation=0", "variation.swap=0"]


def bare(task, **objectives):
    """A file with nothing but the task and its objectives."""
    objectives = objectives or {"first": "max", "second": "max"}
    env = f"tests.support.concave:{task}"
    return {
        "env": env,
        "ray": {"address": "inline"},
        "mainlands": {"m": {"objectives": objectives}},
    }


def test_tchebycheff_weights_shift_to_the_objective_that_lags():
    preferences = np.array([[0.5, 0.5], [0.5, 0.5], [1, 0]])
    scores = np.array([[0.4, 0.4], [0.5, 0.4], [0.9, -0.5]])
    expected = [[0.5, 0.5], [1 / (1 + np.e), np.e / (1 + np.e)], [1, 0]]
    np.testing.assert_allclose(
        TchebycheffScalariser().weigh(preferences, scores), expected, atol=1e-6
    )


def test_the_noisier_end_of_a_front_gets_more_episodes():
    rng, model = np.random.default_rng(0), ScoreModel(np.zeros(2), 0)
    for _ in range(10):
        preferences = draw_training_preferences(model, 0, rng)[:200]
        model.add(preferences, preferences + rng.normal(0, [0.5, 0], preferences.shape))
    np.testing.assert_allclose(model.predict(np.eye(2)), np.eye(2), atol=0.2)
    first, second = (draw_training_preferences(model, 0.8, rng) == 1).mean(0)
    assert first > 0.6
    assert second < 0.2


def test_an_operator_gets_steps_for_the_hypervolume_that_it_adds():
    shares = ProposalShares()
    shares.record("refined", offered=9, gain=0.0, steps=90)
    shares.record("blends", offered=9, gain=0.19, steps=90)
    shares.credit = dict.fromkeys(shares.credit, 0)
    # The usual gain is 0.01 a team, so the rates are 0.001 and 0.02.
    shares.grant(420.1, ["refined", "blends"])
    assert [*map(shares.count_affordable, ["refined", "imitations", "blends"])] == [2, 0, 40]


@pytest.mark.parametrize("share", ["type", "none"])
def test_members_of_one_type_take_different_roles(share):
    """Copies would fill one order a step, which earns at most 12 in an episode."""
    config = bare("", reward="max") | {"env": {"name": "orders", "params": {"products": 2}}}
    changes = [f"policy.share={share}", "policy.hidden=16", "learner.lr=0.01", *ONLY_TRAINING]
    assert reports(config, *changes, "epoch_steps=5000", epochs=5)[-1].metrics["m/best/reward"] > 18


def test_the_front_of_ten_objectives_grows_and_keeps_its_limit():
    objectives = {f"product_{j}": "max" for j in range(10)}
    config = bare("", **objectives) | {"env": {"name": "orders", "params": {"products": 10}}}
    changes = ["policy.hidden=16", "learner.lr=0.01", "front={size: 12, episodes: 4}"]
    first, *_, last = reports(config, *changes, "epoch_steps=8000", epochs=6)
    assert 10 <= last.metrics["m/front_size"] <= 12
    assert last.metrics["m/expected_utility"] > 1.2 * first.metrics["m/expected_utility"]


@pytest.mark.parametrize(
    ("name", "count", "corner", "least"),
    [("deep-sea-treasure-concave-v0", 2, -25, 10), ("fruit-tree-v0", 6, 0, 60)],
)
@pytest.mark.sample(2)
def test_it_finds_the_true_front_of_a_task_from_mo_gymnasium(name, count, corner, least):
    """The treasures have 10 best points, and the fruit tree 64."""
    objectives = {f"reward_{j}": "max" for j in range(count)}
    config = bare("", **objectives) | {"env": {"name": f"mo_gymnasium/{name}", "workers": 1}}
    config["mainlands"]["m"]["reference_point"] = dict.fromkeys(objectives, 0) | {
        "reward_1": corner
    }
    true = np.array(pytest.importorskip("mo_gymnasium").make(name).unwrapped.pareto_front(1))
    trainer, found = started(config, "epoch_steps=3000"), 0
    while found < least and (snapshot := trainer.evolve().snapshot).env_steps <= 20_000 * count:
        scores = Front.from_record(snapshot.mainlands["m"]).scores
        found = (np.abs(scores[:, None] - true).max(2).min(0) < 1e-4).sum()
    assert found >= least


@pytest.mark.parametrize("actor", ["mlp", "gru"])
def test_restoring_entropy_keeps_the_greedy_choice(actor):
    (island, *_) = prepare_job(bare("Votes"), [f"policy.actor={actor}"]).plan.islands
    policy = stacked_policy(island.policy_source.policy)
    ppo = StackedPPO(policy, torch.tensor(island.initial_genome[None]), island.config.learner)
    bias = policy.weights(ppo.genomes[:, : policy.trained_size]).actor["head.bias"]
    bias[0] = torch.tensor([0, 30, 10, 0, 0.0])
    outputs, acting = bias[..., None, None].clone(), torch.ones(1, 1, 1, dtype=torch.bool)
    restore_entropy(ppo, SimpleNamespace(outputs=outputs, mask=None, acting=acting))
    assert bias[0].argmax() == 1
    assert 0.5 <= torch.distributions.Categorical(logits=bias[0]).entropy() / np.log(5) < 0.7


class Unusual(algatross.Network):
    """Its first layer cannot be all zeros, and its last has no bias."""

    def __init__(self, inputs, outputs, last="out"):
        super().__init__()
        self.first = torch.nn.Parameter(torch.randn(inputs, 4))
        self.out, self.last_layer = torch.nn.Linear(4, outputs, bias=False), last

    def forward(self, x):
        return self.out(x @ self.first / self.first.norm())


@pytest.mark.parametrize("last", ["out", "null"])
@pytest.mark.slow
def test_a_users_network_is_refined_and_blended(last):
    actor = f"policy.actor={{name: '{__name__}:Unusual', params: {{last: {last}}}}}"
    metrics = reports(orchard(), actor, "mainlands.harvest.team=[picker, porter]")[-1].metrics
    assert min(metrics["harvest/steps/refinement"], metrics["harvest/steps/proposals"]) > 0


def test_refinement_alone_solves_a_task_that_idle_islands_cannot():
    config = orchard(
        islands={"idle": {"plays": "porter", "learner": {"lr": 0}}},
        mainlands={
            "all": {"team": "porter", "objectives": {"reward": {"goal": "max", "time": "mean"}}}
        },
        emitters={"name": "gaussian", "params": {"sigma": 1e-6}},
    )
    changes = ["learner.gamma=0.3", "refinement.teams=1"]
    few, many = (
        reports(config, *changes, f"refinement.updates={n}", epochs=1)[-1].metrics for n in (1, 80)
    )
    assert few["all/best/reward"] < 0.75
    assert many["all/best/reward"] > 0.9
    assert (many["all/kept/refined"], many["all/steps/refinement"]) == (1, 80 * 4 * 4)


@pytest.mark.parametrize("task", ["Dials", "Votes", "Treasure"])
@pytest.mark.sample(3)
def test_the_defaults_find_a_concave_front_within_300000_steps(task):
    trainer, known, share = started(bare(task)), getattr(concave, task), 0
    while share < 0.95 and (snapshot := trainer.evolve().snapshot).env_steps <= 300_000:
        scores = Front.from_record(snapshot.mainlands["m"]).scores
        share = hypervolume(scores, known.reference, [1, 1]) / known.hypervolume
    assert 0.95 <= share < 1.0001


def test_every_step_is_put_down_to_a_unit_and_a_stage():
    before, report = reports(orchard(), epochs=1)
    units = [report.metrics[f"{unit}/steps"] for unit in ("apple", "pear", "porter", "harvest")]
    stages = [x for name, x in report.metrics.items() if name.startswith("harvest/steps/")]
    assert sum(units) == report.snapshot.env_steps - before.snapshot.env_steps
    assert sum(stages) == units[-1]
    assert len(stages) == 3
    assert min(stages) > 0


def test_a_resume_may_change_the_objectives_and_the_refinement():
    _, middle, last = (report.snapshot for report in reports(orchard()))
    assert digest(started(orchard(), snapshot=middle).evolve().snapshot) == digest(last)
    wider = started(orchard(), "mainlands.harvest.objectives.ripe=max", snapshot=middle)
    assert [wider.evolve().metrics["harvest/steps/refinement"] for _ in "12"] == [64, 64]
    more = started(orchard(), "refinement.teams=4", snapshot=middle)
    assert more.evolve().metrics["harvest/steps/refinement"] > 100


def test_a_resume_that_drops_the_reference_point_gets_the_default():
    given = reports(
        orchard(), "mainlands.harvest.reference_point={apples: 50, pears: 50}", epochs=0
    )
    assert given[0].metrics["harvest/hypervolume"] == 0
    assert (
        started(orchard(), snapshot=given[0].snapshot).evolve().metrics["harvest/hypervolume"] > 0
    )


def test_members_with_no_critics_of_their_own_are_refined_too():
    changes = ["islands.pear.algorithm=mappo", "islands.apple.algorithm=mappo"]
    assert reports(orchard(), *changes, epochs=1)[-1].metrics["harvest/steps/refinement"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            [f"policy.actor={{name: '{__name__}:Unusual', params: {{last: head}}}}"],
            "'head' is none",
        ),
        (
            [
                "mainlands.harvest.learner.minibatches=17",
                "refinement.teams=1",
                "islands.pear.learner.num_envs=9",
                "islands.apple.learner.num_envs=9",
            ],
            "16 samples",
        ),
    ],
)
def test_what_cannot_be_refined_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        prepare_job(orchard(), changes)


def test_alternating_between_two_ends_does_not_pass_for_their_mean():
    model, shares = ScoreModel(np.zeros(2), 0), np.linspace(0.005, 0.995, 200)
    preferences, is_west = np.stack([shares, 1 - shares], 1), (shares * 10).astype(int) % 2
    model.add(preferences, np.eye(2)[is_west])
    (east, west) = model.predict(np.array([[0.45, 0.55], [0.55, 0.45]]))[:, 1]
    assert west - east > 0.6
