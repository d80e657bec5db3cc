"""Refinement and blends: what they reward, and that they improve a front."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.interpolation import (
    WeightInterpolation,
)

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.team_ppo import restore_entropy
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.algorithms.learners.training import TrainTask
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.pareto.indicators import hypervolume
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Teams
from tests.support import concave
from tests.support.archipelago import digest, open_mainland, orchard, reports, started


def bare(task, **objectives):
    """A file with nothing but the task and its objectives."""
    objectives = objectives or {"first": "max", "second": "max"}
    env = f"tests.support.concave:{task}"
    return {
        "env": env,
        "ray": {"address": "inline"},
        "mainlands": {"m": {"objectives": objectives}},
    }


def scalarise(config, targets, pooling, *rollouts, low_noise=True):
    """Return the (T, A) rewards on which `Mainland.train` would train a team in one world.

    Each rollout is a pair of (T, M, A) utilities and (T,) flags for the ends of episodes.
    """
    mainland = open_mainland(config, f"team_reward={pooling}", "learner.num_envs=1")
    team = Teams.of([mainland.plan.islands[0].initial_genome[None]] * 2, [0, 0])
    weights, targets = np.array([[1.0, 2]]), np.array([targets], float)
    intercept = mock.patch.object(TrainTask, "run", autospec=True, side_effect=InterruptedError)
    with intercept as run, pytest.raises(InterruptedError):
        mainland.train(team, weights, targets, low_noise=low_noise)
    (task, _), rewards = run.call_args.args, []
    for utilities, done in rollouts:
        values, done = torch.tensor(utilities).float()[..., None], torch.tensor(done)[:, None]
        present = torch.ones_like(values[:, 0], dtype=torch.bool)
        rollout = SimpleNamespace(utilities=values, present=present, acting=present, done=done)
        rewards += task.rewards(rollout)[..., 0].tolist()
    return rewards


@pytest.mark.parametrize(("pooling", "expected"), [("mean", [-2, -2]), ("own", [1, -5])])
def test_a_team_with_no_target_is_paid_its_weighted_sum(pooling, expected):
    config = bare("ZDT2", first="max", second="min")
    assert scalarise(config, [np.nan] * 2, pooling, ([[[1, 3], [0, 4]]], [True])) == [expected]


def test_an_episodes_rewards_add_up_to_its_chebyshev_value_across_rollouts():
    config = bare("ZDT2", first="max", second={"goal": "max", "time": "last"})
    steps = [[[first] * 2, [second] * 2] for first, second in [(1, 8), (2, 4), (1, 1), (9, 0)]]
    rewards = scalarise(
        config, [1, 1], "own", (steps[:1], [False]), (steps[1:], [True, False, True])
    )
    first, second = np.array(rewards)[:, 0].reshape(2, 2)
    assert first[0] == 1 + 2 * 8 / 4
    assert first.sum() == 2 * min(3 - 1, 2 * (4 - 1))
    assert second.sum() == 2 * min(10 - 1, 2 * (0 - 1))


def test_where_episodes_vary_the_weight_goes_to_the_objective_that_lags():
    ahead, behind = ([[[x, x], [y, y]]] * 2 for x, y in [(2, 0.5), (0, 2)])
    rollouts = [(each, [True, True]) for each in (ahead, behind, behind)]
    rewards = np.array(scalarise(bare("ZDT2"), [1, 1], "mean", *rollouts, low_noise=False))[::2, 0]
    # First all of the weight is on the second objective, and in the end none is.
    assert rewards[[0, 2]] == pytest.approx([2 * 2 * 0.5, 0], abs=0.01)


def test_a_blend_takes_each_type_from_the_parent_that_depends_on_it():
    config = bare("Votes") | {"env": "harvest"}
    config["mainlands"]["m"]["objectives"] = {"ore": "max", "timber": "max"}
    plan = prepare_job(config).plan
    genomes = np.stack(
        [np.full((3, len(plan.islands[0].initial_genome)), x, np.float32) for x in (1, 2)]
    )
    parents = Teams(np.arange(2), np.array([[0, 2, 4]] * 2), genomes)

    def quick_evaluate(teams, episodes):
        """The first team gathers ore and the second timber, if its scout and collector act."""
        scout, miner, logger = teams.genomes[..., 0].T
        return np.stack([(scout == 1) & (miner == 1), (scout == 2) & (logger == 2)], 1) * 10.0

    front = SimpleNamespace(teams=parents, scores=10 * np.eye(2), quick_evaluate=quick_evaluate)
    interpolation = WeightInterpolation(plan.mainlands[0], front)
    blends = interpolation.interpolate(np.array([[0, 1]] * 2), np.full((2, 1), 0.5))
    assert blends.genomes[..., 0].ravel() == pytest.approx([1.5, 1, 2, 1.5, 1.5, 1.5], abs=0.02)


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
    assert min(metrics["harvest/steps/refinement"], metrics["harvest/steps/blends"]) > 0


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
        reports(config, *changes, f"refinement.updates={n}", epochs=1)[-1].metrics for n in (1, 40)
    )
    assert few["all/best/reward"] < 0.75
    assert many["all/best/reward"] > 0.9
    assert (many["all/kept/refined"], many["all/steps/refinement"]) == (1, 40 * 4 * 4)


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
    assert len(stages) == 4
    assert min(stages) > 0


def test_a_resume_may_change_the_objectives_and_the_refinement():
    _, middle, last = (report.snapshot for report in reports(orchard()))
    assert digest(started(orchard(), snapshot=middle).evolve().snapshot) == digest(last)
    wider = started(orchard(), "mainlands.harvest.objectives.ripe=max", snapshot=middle)
    assert [wider.evolve().metrics["harvest/steps/refinement"] for _ in "12"] == [0, 64]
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


def test_members_with_no_critics_of_their_own_are_not_refined_by_default():
    change = "islands.pear.algorithm=mappo"
    assert reports(orchard(), change, epochs=1)[-1].metrics["harvest/steps/refinement"] == 0
    assert prepare_job(orchard(), change).notes == ("Unused by moaim: refinement.updates.",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["refinement.teams=1", "islands.pear.algorithm=mappo"], "those of 'pear' have none"),
        (
            [f"policy.actor={{name: '{__name__}:Unusual', params: {{last: head}}}}"],
            "'head' is none",
        ),
        (["seats=all", "islands.porter=null", "learner.minibatches=17"], "16 samples"),
    ],
)
def test_what_cannot_be_refined_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        prepare_job(orchard(), changes)
