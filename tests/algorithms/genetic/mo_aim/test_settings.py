"""Every setting has an effect, and a resume loses nothing."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pytest

from algatross.config.goals import Constraint, WarmStart
from algatross.config.operations import EarlyStoppingConfig, MonitoringSettings
from algatross.config.reference import iterate_settings
from algatross.config.schema import RunSettings
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, orchard, reports, started

BASE = (
    "variation.sigma=0.3",
    "variation.crossover=0.5",
    "learner.kl_coef=0.1",
    "n_teams=12",
    "islands.apple.reward.push=0.1",
)
CHANGES = [
    "seed=1",
    "env.params={prize: 2}",
    "env.max_steps=7",
    "warmup_iterations=2",
    "island_iterations=2",
    "mainland_iterations=3",
    "policy.hidden=[9]",
    "policy.activation=relu",
    "policy.actor=gru",
    "policy.critic={name: mlp, params: {hidden: [3]}}",
    "policy.normalise_observations=false",
    "policy.log_std_init=0",
    "learner.lr=0.01",
    "learner.critic_lr=0.5",
    "learner.schedule_steps=2000",
    "learner.gamma=0.5",
    "learner.gae_lambda=0.5",
    "learner.clip=0.001",
    "learner.entropy_coef=0.5",
    "learner.kl_coef=5",
    "learner.kl_target=1e-6",
    "learner.max_grad_norm=0.001",
    "learner.num_envs=5",
    "learner.rollout_steps=5",
    "learner.sgd_epochs=1",
    "learner.minibatches=1",
    "opponents={porter: scripted}",
    "eval_opponents={porter: scripted}",
    "archive={name: proximity, params: {novelty_threshold: 9}}",
    "archive_size=2",
    "immigrants=1",
    "emitters=iso_line",
    "parent_tournament=1",
    "descriptor={name: pca, params: {dimensions: 2}}",
    "candidate_updates=3",
    "fitness_episodes=5",
    "seats=all",
    "n_teams=9",
    "selection.elite_fraction=0.5",
    "selection.episodes=5",
    "selection.tournament=5",
    "variation.swap=0.9",
    "variation.crossover=1",
    "variation.eta=1",
    "variation.mutation=1",
    "variation.sigma=0.1",
    "front.size=1",
    "front.episodes=9",
    "refinement.teams=1",
    "refinement.blends=1",
    "refinement.updates=3",
    "refinement.imitations=0",
    "front.steps=20",
    "epoch_steps=3000",
    "shaping={picker: {ripe: 1}}",
    "policy.share=none",
    "team_reward=own",
    "uda=nsga2",
    "migration.fraction=1",
    "migration.tournament=1",
    "migration.alike=0",
    "migration.return_elites=false",
    "topology.lr=3",
    "topology.entropy=3",
    "topology.softmax_reset_interval=1",
    "topology.credit=conspecific",
    "topology.credit=migrants",
    "islands.pear.plays=porter",
    "islands.pear.algorithm=happo",
    "islands.pear.reward={pears: 1, ripe: 1}",
    "mainlands.harvest.team=[picker, porter]",
    "mainlands.harvest.objectives.push.goal=min",
    "mainlands.harvest.objectives.push.utility=ripe",
    "mainlands.harvest.objectives.push.time=last",
    "mainlands.harvest.objectives.apples.agents=max",
    "mainlands.harvest.objectives.apples.of=picker_1",
    "mainlands.harvest.objectives.apples.discount=0.5",
    "mainlands.harvest.reference_point={apples: -5, pears: -5, push: -99}",
]
# These are tested with experiments, environments, single-team learners, the slots and migration.
ELSEWHERE = {
    "mainlands.<name>.preference",
    *("refinement.restart", "migration.join", "env.wrappers"),
    *("udp", "scalariser", "composition", "islands.<name>.env", "mainlands.<name>.env"),
    *(f"mainlands.<name>.constraints.<name>.{key}" for key in Constraint.model_fields),
    *(
        f"{slot}.{key}"
        for slot in ("selection", "variation", "migration", "topology")
        for key in ("name", "params")
    ),
    *("algorithm", "epochs", "max_env_steps", "ckpt_interval_epochs", "log_dir", "device"),
    *("experiment_name", "threads", "plugins", "ray.address", "ray.island_servers"),
    *("env.name", "env.types", "env.agent_groups", "env.info_keys", "env.workers"),
    *("learner.final_lr_share", "learner.final_entropy_coef", "learner.precision"),
    *("ray.cpus_per_unit", "ray.gpus_per_unit", "ray.units.<name>.cpus", "ray.units.<name>.gpus"),
    *(
        "ray.files",
        "ray.max_cpus",
        "faults.retries",
        "faults.env_timeout",
        "faults.start_timeout",
        "memory_gb",
    ),
    *(f"warm_start.{key}" for key in WarmStart.model_fields),
    *(f"early_stopping.{key}" for key in EarlyStoppingConfig.model_fields),
    *("loggers", "callbacks", "retention.last", "retention.every_epochs"),
    *("plot_interval_epochs", "video_interval_epochs", "video_format"),
}
CONFIG = orchard(
    mainlands={
        "harvest": {
            "team": "picker",
            "objectives": {"apples": "max", "pears": "max", "push": "max"},
        }
    }
)


@functools.cache
def outcome(*changes):
    shows_late = {"topology.entropy=3", "refinement.blends=1"}.intersection(changes)
    last = reports(CONFIG, *BASE, *changes, epochs=2 if shows_late or not changes else 1)
    return [(digest(each.snapshot, with_state=False), each.metrics) for each in last]


def test_the_same_settings_give_the_same_outcome():
    assert outcome("seed=1000") == outcome()[:2]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.sample(10)
def test_a_setting_changes_the_outcome(change):
    changed = outcome(change)
    assert changed != outcome()[: len(changed)]


def test_no_setting_is_left_untested():
    keys = [change.partition("=")[0].split(".") for change in CHANGES]
    for key in keys:
        if key[0] in ("islands", "mainlands"):
            key[1] = "<name>"
        if "objectives" in key:
            key[3] = "<name>"
    used = prepare_job(CONFIG).plan.used_settings | RunSettings.model_fields.keys()
    used |= MonitoringSettings.model_fields.keys()
    read = {
        setting.key
        for setting in iterate_settings()
        if not setting.is_block and used & {setting.key, setting.key.split(".")[0]}
    }
    assert read == {".".join(key) for key in keys} | ELSEWHERE


def test_a_unit_overrides_the_top_level_key_by_key():
    plan = prepare_job(
        orchard(),
        [
            "islands.pear={learner: {gamma: 0.5}, archive_size: 2}",
            "mainlands.harvest={learner: {clip: 0.1}, selection: {tournament: 4}}",
        ],
    ).plan
    learners = [
        (x.config.learner.gamma, x.config.learner.clip, x.config.learner.lr) for x in plan.islands
    ]
    assert learners == [(0.97, 0.1, 0.02), (0.5, 0.1, 0.02), (0.97, 0.2, 0.02)]
    assert [island.config.archive_size for island in plan.islands] == [5, 2, 5]
    selection = plan.mainlands[0].config.selection
    assert (selection.tournament, selection.episodes) == (4, 4)


def test_the_upstream_preset_runs():
    config = {key: orchard()[key] for key in ("env", "ray", "islands", "mainlands")}
    small = [
        "candidate_updates=1",
        "warmup_iterations=1",
        "mainland_iterations=1",
        "policy.hidden=4",
    ]
    snapshot = reports({"extends": "preset:upstream", **config}, *small, epochs=1)[-1].snapshot
    assert len(snapshot.mainlands["harvest"].arrays["teams.ids"]) == 50
    assert snapshot.islands["apple"].arrays["members.descriptors"].shape[1] == 20


def without_immigrants(state, arrays):
    assert len(arrays["immigrants.ids"])
    arrays |= {name: array[:0] for name, array in arrays.items() if name.startswith("immigrants")}


def flipped_encoder(state, arrays):
    arrays["descriptor.components"] = -arrays["descriptor.components"]


LOSSES = {
    "logits": ("mainlands", lambda state, arrays: state.update(logits=[0, 0, 0])),
    "mainland's seed stream": ("mainlands", lambda state, arrays: state.update(position=0)),
    "island's seed stream": ("islands", lambda state, arrays: state.update(position=0)),
    "emitters' generators": ("islands", lambda state, arrays: state["emitters"].update(settings=0)),
    "parents' generator": ("islands", lambda state, arrays: state["parents"].update(settings=0)),
    "archive": (
        "islands",
        lambda state, arrays: arrays.update(
            {"members.genomes": np.flip(arrays["members.genomes"], 0)}
        ),
    ),
    "encoder": ("islands", flipped_encoder),
    "queued migrants": ("islands", without_immigrants),
    "conditioned team": ("mainlands", lambda state, _: state["refinement"].update(conditions=0)),
}


@functools.cache
def straight():
    return [report.snapshot for report in reports(CONFIG, *BASE, epochs=2)]


def test_going_on_from_a_snapshot_gives_the_same_epoch():
    assert digest(started(CONFIG, *BASE, snapshot=straight()[1]).evolve().snapshot) == digest(
        straight()[2]
    )


@pytest.mark.parametrize("part", LOSSES)
@pytest.mark.sample(3)
def test_each_part_of_a_snapshot_is_read_on_resume(part):
    kind, lose = LOSSES[part]
    records = copy.deepcopy(getattr(straight()[1], kind))
    name = max(records, key=lambda each: len(records[each].arrays.get("immigrants.ids", ())))
    lose(records[name].state, records[name].arrays)
    resumed = started(CONFIG, *BASE, snapshot=replace(straight()[1], **{kind: records}))
    after, expected = resumed.evolve().snapshot, straight()[2]
    assert (digest(after, False), after.env_steps) != (digest(expected, False), expected.env_steps)
