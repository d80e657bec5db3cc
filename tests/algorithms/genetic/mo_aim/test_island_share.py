"""Islands get the steps that they earn, and what they send reaches the teams and refinement."""

from dataclasses import replace

import numpy as np
import pytest

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.credit import IslandCredit
from algatross.algorithms.genetic.mo_aim.mainlands.island_share import Gains
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.migration import Migration, Route
from algatross.config.evolution import MigrationConfig
from algatross.experiments.jobs import prepare_job
from algatross.policies.teams import Teams
from tests.support.archipelago import digest, orchard, reports, started

BUDGETED = {
    "env": "tests.support.tasks:Orchard",
    "ray": {"address": "inline"},
    "device": "cpu",
    "max_env_steps": 60_000,
    "policy": {"hidden": [8]},
    "learner": {"lr": 0.02, "num_envs": 4, "rollout_steps": 4, "sgd_epochs": 1},
    "islands": {"apple": {"plays": "picker", "reward": {"apples": 1}}},
    "mainlands": {"harvest": {"team": "picker", "objectives": {"apples": "max", "pears": "max"}}},
}


def settle(evolution, refinement, is_dense=False):
    gains = Gains()
    for _ in range(20):
        gains.record(evolution, refinement, is_dense)
    return gains.share


def test_the_first_split_is_as_worked_by_hand():
    gains = Gains()
    gains.record(0.006, 1.0, False)  # The second gain counts as 0.02, and each side adds 0.002.
    assert gains.share == pytest.approx(8 / 30)
    assert (gains.island_share, gains.selection_share) == pytest.approx((0.7 * 8 / 30, 0.08))


def test_steps_go_to_the_side_that_adds_hypervolume():
    assert settle(0, 0.05) < 0.16
    assert settle(0.05, 0) > 0.84
    assert settle(0, 0) == pytest.approx(0.5)
    assert settle(0, 0, is_dense=True) < 0.25


def test_islands_win_back_their_share_when_refinement_stalls():
    gains = Gains()
    gains.record(0, 1, False)
    early = gains.share
    for _ in range(10):
        gains.record(0, 0, False)
    assert early < 0.1 < 0.4 < gains.share


def test_a_run_gives_its_islands_the_share_that_the_mainland_asks_for():
    trainer = started(BUDGETED)
    trainer.evolve()
    population, turns = trainer.population, []
    for share in (0.05, 0.6):
        population.mainlands["harvest"] = replace(
            population.mainlands["harvest"], island_share=share
        )
        turns.append(0)
        for population.epoch in range(1, 41):
            turns[-1] += sum(population.schedule_islands().values())
    assert 0 < 5 * turns[0] < turns[1]


def test_the_share_falls_where_refinement_does_the_work_unless_it_is_fixed():
    asked = [each.metrics["harvest/island_share"] for each in reports(BUDGETED, epochs=2)]
    assert asked[-1] < asked[0] / 2
    assert "harvest/island_share" not in reports(BUDGETED, "island_share=0.3", epochs=1)[-1].metrics


@pytest.mark.parametrize(
    ("changes", "is_dense"),
    [
        ([], False),
        (["shaping={picker: {ripe: 1}}"], True),
        (["mainlands.harvest.objectives={apples: null, pears: null, ripe: max}"], True),
    ],
)
def test_refinement_is_favoured_before_it_has_gained_if_its_reward_is_dense(changes, is_dense):
    frozen = "env.params.prize=0", "learner.lr=0", "refinement.imitations=0"
    last = reports(BUDGETED, *frozen, *changes, epochs=1)[-1].metrics
    assert (last["harvest/island_share"] < 0.2) == is_dense


def test_a_run_whose_share_moves_resumes_exactly():
    played = [each.snapshot for each in reports(BUDGETED, epochs=4)]
    trainer = started(BUDGETED, snapshot=played[2])
    assert [digest(trainer.evolve().snapshot) for _ in range(2)] == [*map(digest, played[3:])]


def test_a_budget_makes_named_islands_small_but_keeps_what_was_given():
    config = prepare_job(BUDGETED, ["archive_size=9"]).config
    sizes = config.seats, config.archive_size, config.fitness_episodes, config.immigrants
    assert sizes == ("all", 9, 8, 2)
    assert (config.topology.lr, config.migration.join, config.refinement.restart) == (0, 0.75, True)
    asked = prepare_job(BUDGETED, ["mainlands.harvest.topology.entropy=1"]).config.topology
    assert (asked.lr, asked.credit) == (1, "migrants")
    assert not prepare_job(BUDGETED, ["uda=nsga2"]).notes
    partnered = prepare_job(BUDGETED, ["islands.apple.opponents={picker: random}"])
    assert partnered.config.seats is None


@pytest.mark.parametrize("islands", [None, BUDGETED["islands"]], ids=["default", "named"])
def test_the_config_that_a_run_records_is_not_sized_again(islands, tmp_path):
    config = BUDGETED | {"islands": islands, "epoch_steps": 2000, "log_dir": str(tmp_path)}
    run = algatross.train(config, ["epochs=0", "plot_interval_epochs=0", "experiment_name=a"])
    recorded = prepare_job(run / "config.yml", ["experiment_name=b"]).config
    planned = prepare_job(config, ["experiment_name=b"]).config
    assert recorded.dump_for_hash() == planned.dump_for_hash()


def make_teams(*rows):
    genomes = np.array(rows, np.float32)[..., None]
    return Teams(np.arange(len(rows)), np.tile([0, 0, 1], (len(rows), 1)), genomes)


@pytest.mark.parametrize(
    ("join", "expected"), [(1, {(1, 1, 9), (7, 8, 2)}), (0, {(1, 1, 2)})], ids=["all", "none"]
)
def test_migrants_of_one_type_join_the_rest_of_an_elite(join, expected):
    migration, archives = Migration(), [np.full((1, 1), x, np.float32) for x in (1, 2)]
    migration.config = MigrationConfig(fraction=1, join=join)
    by_type, rng = {"a": [0], "b": [1]}, np.random.default_rng(0)
    route = Route(1, ["a", "a", "b"], by_type, np.ones(2), archives, [], [], rng)
    population = Population(make_teams([7, 8, 9]), make_teams(*[[0, 0, 0]] * 20))
    teams = migration.to_mainland(route, population)
    assert {tuple(each) for each in teams.genomes[..., 0].tolist()} == expected


def test_an_island_is_credited_only_for_the_members_that_it_has_just_sent():
    teams = make_teams([7, 8, 9], [5, 5, 5], [1, 1, 9], [7, 8, 2])
    population, scores = Population(teams[:1], teams[1:], 2), np.array([[4.0], [3], [2], [1]])
    credits = []
    for kind in ("rank", "migrants"):
        plan = prepare_job(orchard(), [f"topology.credit={kind}"]).plan.mainlands[0]
        credit = IslandCredit(plan, population)
        credit.add_scores(teams, scores)
        credits.append(credit.total()[:2] * np.std([0, 1, 2, 3]))
    assert np.allclose(credits, [[0, 0], [-0.5, -1.5]])


def test_the_newest_migrants_become_the_elites_while_all_teams_score_alike():
    trainer = started(orchard(uda="nsga2"), "env.params.prize=0", "mainland_iterations=1")
    trainer.evolve()
    newest = trainer.population.mainlands["harvest"].population.offspring.ids[-2:]
    trainer.evolve()
    assert {*trainer.population.mainlands["harvest"].population.elites.ids} == {*newest}


@pytest.mark.parametrize("restart", [True, False])
def test_the_conditioned_team_starts_again_once_evolution_has_overtaken_it(restart):
    config = orchard(
        env={"name": "simple_spread", "params": {"max_cycles": 8}},
        islands={"idle": {"plays": "agent", "reward": {"effort": -1}}},
        mainlands={"harvest": {"objectives": {"coverage": "max"}}},
        # With no learning rate, only mutation can find a better team.
        variation={"sigma": 0.5},
    )
    played = reports(config, f"refinement.restart={restart}", "learner.lr=0", epochs=5)[1:]
    origins = {
        int(each.snapshot.mainlands["harvest"].arrays["conditioned.origin.ids"][0])
        for each in played
    }
    assert (len(origins) > 1) == restart
