"""The paper's allocation, its descriptor and its preset."""

import numpy as np
import pytest

import algatross
from algatross.algorithms.genetic.mo_aim.islands.descriptors import StepPCADescriptor
from algatross.algorithms.genetic.mo_aim.topology import Allocation
from algatross.config.evolution import TopologyConfig
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, open_island, reports, started
from tests.support.haulage import haulage


def paper(**changes):
    config = haulage(**changes)
    del config["refinement"]
    return {"extends": "preset:paper"} | config


def test_the_allocation_takes_the_papers_step():
    topology, feeds = Allocation(), np.array([[True, True], [True, False]])
    topology.config = TopologyConfig(lr=2, entropy=0.5)
    links = algatross.Links(1, 0, ["m", "n"], ["i", "j"], {"a": [0], "b": [1]}, feeds)
    topology.update(links, np.array([[3.0, 7], [1, 0]]))
    # Island i has even shares, so its logits move by 2 × 0.5 × (±1). Island j has no choice.
    share = 1 / (1 + np.exp(-2))
    np.testing.assert_allclose(topology.allot(links), [share, 1])
    topology.update(links, np.zeros((2, 2)))
    # With no credit, the gains differ by −ν × 2, and the entropy draws the logits together.
    assert topology.matrix[0, 0] == pytest.approx(1 - 2 * share * (1 - share))


def test_a_class_goes_to_the_mainland_where_it_earns_most():
    config = paper(topology={"lr": 0.01}, seats="all")
    fleet = config["mainlands"]["fleet"]
    config["mainlands"]["rich"] = fleet | {"env": {"params": {"worth": 20}}}
    config["islands"] = {
        "porters": {"plays": "porter"},
        "guards": {"plays": "guard", "reward": {"reward": -1}},
    }
    config["islands"]["guards"]["env"] = {"params": {"worth": -1}}  # So they still learn to work.
    played = reports(config, epochs=3)
    table = played[-1].snapshot.topology
    rows = {(x[0], x[1]): dict(zip(table.columns, x, strict=True)) for x in table.rows}
    assert (
        rows["rich", "porters"]["probability"] > 0.9 > 0.1 > rows["rich", "guards"]["probability"]
    )
    assert rows["rich", "porters"]["migrants"] > 2 * rows["rich", "guards"]["migrants"]
    assert rows["fleet", "guards"]["migrants"] > 2 * rows["fleet", "porters"]["migrants"]
    resumed = started(config, snapshot=played[2].snapshot).evolve()
    assert digest(resumed.snapshot) == digest(played[3].snapshot)


def test_the_preset_learns_and_takes_no_gradient_on_a_mainland():
    assert not prepare_job(paper(max_env_steps=10**5, epochs=None, candidate_updates=None)).notes
    metrics = reports(paper(), epochs=4)[-1].metrics
    assert metrics["fleet/best/reward"] == 4
    assert "fleet/steps/refinement" not in metrics


def test_the_descriptor_tells_apart_policies_whose_totals_are_equal():
    early, late = np.array([[1.0, 1, 0, 0]]), np.array([[0.0, 0, 1, 1]])
    behaviours = algatross.Behaviours(None, {}, {"distance": np.stack([early, early, late])})
    first, second, third = StepPCADescriptor(("distance",), 1).describe(behaviours)[:, 0]
    assert first == pytest.approx(second)
    assert abs(first - third) > 1


def test_on_habitat_the_descriptor_reads_both_distances_in_every_step():
    mainlands = {"teams": {"objectives": {"coarse": "max"}}}
    env = {"name": "habitat", "params": {"num_rovers": 2, "num_excavators": 1, "num_drones": 1}}
    island = open_island(paper(env=env, mainlands=mainlands, fitness_episodes=2))
    behaviours = island.evaluate(island.initial_genome[None]).behaviours
    assert list(behaviours.step_utilities) == ["agent_distance", "site_distance"]
    for name, values in behaviours.step_utilities.items():
        assert values.shape == (1, 2, 60)
        np.testing.assert_allclose(values.sum(2), behaviours.utilities[name], 1e-5)
