"""What moves between islands and mainlands, and who may sit where."""

from dataclasses import replace

import numpy as np
import pytest

from algatross.algorithms.genetic.mo_aim.epoch_task import EpochTask
from algatross.algorithms.genetic.mo_aim.topology import Links, SoftmaxTopology
from algatross.config.evolution import TopologyConfig
from algatross.experiments.jobs import prepare_job
from algatross.policies.teams import PolicyPool, Teams
from tests.support.archipelago import open_mainland, orchard, reports, started

NO_VARIATION = "variation={swap: 0, crossover: 0, mutation: 0}"


def test_migrants_trained_after_epoch_one_reach_the_mainland_and_become_elites():
    config = orchard(refinement={"teams": 0, "blends": 0})
    trainer = started(config, NO_VARIATION, "learner.lr=0.003", "emitters.params.sigma=0.01")
    born = {}
    for _ in range(6):
        snapshot = trainer.evolve().snapshot
        for island in ("apple", "pear"):
            arrays = snapshot.islands[island].arrays
            for genome, epoch in zip(
                arrays["members.genomes"], arrays["members.born"], strict=True
            ):
                born.setdefault(genome.tobytes(), epoch)
    population = trainer.population.mainlands["harvest"].population
    newest = [born[genome.tobytes()] for genome in population.teams.genomes[-3:].reshape(6, -1)]
    assert max(newest) >= 2
    elites = population.elites.genomes.reshape(4, -1)
    assert max(born[genome.tobytes()] for genome in elites) >= 2


@pytest.mark.parametrize("returning", [True, False])
@pytest.mark.slow
def test_returning_elites_enter_their_source_archive_under_its_own_reward(returning):
    # Islands that cannot learn, so that only the mainland's mutation can find the apples.
    history = reports(
        orchard(),
        "learner.lr=0",
        "emitters.params.sigma=0",
        "variation={mutation: 1, sigma: 1}",
        f"migration.return_elites={returning}",
        epochs=4,
    )
    tables = [history[-1].snapshot.islands[name].table for name in ("apple", "pear")]
    origins = {row[table.columns.index("mainland")] for table in tables for row in table.rows}
    assert ("harvest" in origins) == returning
    arrived = sum(
        r.metrics[f"{name}/immigrants_admitted"] for r in history for name in ("apple", "pear")
    )
    assert (arrived > 0) == returning
    assert not any(report.metrics["porter/immigrants_admitted"] for report in history)
    assert all(0 <= row[1] <= 13 for table in tables for row in table.rows)


@pytest.mark.parametrize(("rate", "low", "high"), [(1, 0.0, 0.2), (0, 0.5, 0.5)])
@pytest.mark.slow
def test_an_island_of_useless_members_loses_its_share(rate, low, high):
    config = orchard(mainlands={"harvest": {"team": "picker", "objectives": {"apples": "max"}}})
    history = reports(config, f"topology.lr={rate}", "candidate_updates=6", "n_teams=16", epochs=5)
    table = history[-1].snapshot.topology
    shares = {row[1]: row[table.columns.index("probability")] for row in table.rows}
    assert low <= shares["pear"] <= high
    assert shares["apple"] == pytest.approx(1 - shares["pear"])


def test_migrants_are_drawn_by_the_topology():
    trainer = started(orchard(), "topology.lr=0", "migration.fraction=1")
    trainer.evolve()
    mainlands = trainer.population.mainlands
    mainlands["harvest"] = replace(mainlands["harvest"], migration_state={"logits": [-30, 30, 0]})
    assert [row[-1] for row in trainer.evolve().snapshot.topology.rows] == [0, 12]
    assert (mainlands["harvest"].population.offspring.source_ids == 1).all()


def test_the_topology_takes_a_hand_worked_step_and_resets_on_time():
    logits, credit = np.log([0.75, 0.25]), np.array([[1.0, 3.0]])

    def update(epoch):
        topology = SoftmaxTopology()
        topology.config = TopologyConfig(lr=2, entropy=0.5, softmax_reset_interval=4)
        topology.logits = logits.copy()
        topology.update(Links(epoch, 0, ["m"], ["a", "b"], {"agent": [0, 1]}), credit)
        return topology.logits

    gain = [1 - 0.5 * np.log(0.75), 3 - 0.5 * np.log(0.25)]
    step = 2 * 0.75 * 0.25 * (gain[0] - gain[1])
    assert update(3) - logits == pytest.approx([step, -step])
    assert update(8).tolist() == [0, 0]


def test_conspecific_credit_is_the_members_reward_per_step_under_their_islands_weights():
    mainland = open_mainland(
        orchard(), "topology.credit=conspecific", "islands.pear.reward={apples: 2, pears: 2}"
    )
    # With equal logits a picker takes the first choice, apples, every time.
    genome = np.zeros_like(mainland.plan.islands[0].initial_genome[None])
    mainland.evaluate(Teams.of([genome, genome], [0, 1]))
    assert mainland.credit.total().tolist() == [1, 2, 0]


def test_a_genome_only_ever_plays_its_own_type(monkeypatch):
    config = orchard(
        env={"name": "simple_tag", "params": {"num_good": 2, "max_cycles": 5}},
        islands={
            "hunter": {"plays": "adversary"},
            "evader": {"plays": "agent"},
            "lurker": {"plays": "adversary", "opponents": {"agent": {"island": "evader"}}},
        },
        mainlands={
            "prey": {"team": "agent", "objectives": {"reward": "max"}},
            "everyone": {"objectives": {"effort": "min", "tag_score": "max"}},
        },
    )
    plays, policy_pools = np.array(["adversary", "agent", "adversary"]), []
    resolve_opponents = EpochTask.resolve_opponents

    def record_opponents(*arguments):
        opponents = resolve_opponents(*arguments)
        policy_pools.extend((a, x) for a, x in opponents.items() if isinstance(x, PolicyPool))
        return opponents

    monkeypatch.setattr(EpochTask, "resolve_opponents", record_opponents)
    for report in reports(config, "variation.swap=0.5", epochs=3):
        for record in report.snapshot.mainlands.values():
            types = [slot["type"] for slot in record.state["slots"]]
            assert (plays[record.arrays["teams.homes"]] == types).all()
            assert (plays[record.arrays["front.homes"]] == types).all()
    assert {a for a, _ in policy_pools} == {0, 1, 2, 3, 4}
    # The two types observe different things, so a network shows which of them it was bred for.
    type_of = {x.policy_source.policy: x.type for x in prepare_job(config).plan.islands}
    assert set(type_of.values()) == {"adversary", "agent"}
    for agent, policy_pool in policy_pools:
        bred_for = np.array([type_of[policy] for policy in policy_pool.policies])
        assert ("adversary" if agent < 3 else "agent") in policy_pool.types
        assert (bred_for[policy_pool.teams.source_ids] == policy_pool.types).all()
