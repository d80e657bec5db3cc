from itertools import combinations, pairwise

import numpy as np
import pytest

from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive, thin_out
from algatross.algorithms.genetic.mo_aim.islands.descriptors import Behaviours, PCADescriptor
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.algorithms.genetic.mo_aim.islands.state import IslandState
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, orchard, reports, started

BY_APPLES = "descriptor={name: utilities, params: {utilities: apples, standardise: false}}"
PLUGIN = "plugins=tests.support.components"


def archive_of(*overrides):
    plan = prepare_job(orchard(), [BY_APPLES, *overrides]).plan.islands[0]
    archive = IslandArchive(plan, seed=0)
    archive.load(IslandState.create(plan))
    return archive


def tell(archive, places, fitness):
    behaviours = Behaviours(
        np.zeros((4, 1, 1, 1), np.float32), {"apples": np.array(places, float)[:, None]}
    )
    archive.tell(archive.ask(), Assessment(np.array(fitness, float), behaviours), epoch=0)
    return list(zip(archive.measures[:, 0].tolist(), archive.fitness.tolist(), strict=True))


def test_a_candidate_gets_in_if_it_is_novel_or_beats_its_nearest_neighbour():
    archive = archive_of("archive.params={k_neighbors: 1, novelty_threshold: 1}")
    assert tell(archive, [0, 0.1, 5, 5.1], [1, 2, 4, 3]) == [(5, 4), (0.1, 2)]
    assert tell(archive, [9, 0.2, 5.2, 5.2], [-7, 0, 5, 5]) == [(5.2, 5), (0.1, 2), (9, -7)]


def test_the_cap_evicts_the_less_fit_of_the_closest_pair():
    assert thin_out(np.array([[0.0], [10], [0.5], [4], [9]]), 3).tolist() == [0, 1, 3]
    archive = archive_of("archive_size=2", "archive.params.novelty_threshold=0")
    assert tell(archive, [0, 1, 2, 50], [1, 9, 2, 0]) == [(1, 9), (50, 0)]


@pytest.mark.parametrize("size", [1, 7, 29])
def test_thinning_is_that_of_a_search_of_every_pair_at_each_step(size):
    places, rows = np.random.default_rng(size).integers(6, size=(30, 2)), list(range(30))
    while len(rows) > size:
        pairs = [(((places[a] - places[b]) ** 2).sum(), a, b) for a, b in combinations(rows, 2)]
        rows.remove(min(pairs)[2])
    assert thin_out(places.astype(float), size).tolist() == rows


def test_the_archive_respects_its_cap_and_pca_keeps_updating():
    history = reports(orchard(), "archive_size=3", "archive.params.novelty_threshold=0", epochs=3)
    records = [report.snapshot.islands["porter"] for report in history]
    assert [len(record.table.rows) for record in records] == [3] * 4
    components = [record.arrays["descriptor.components"] for record in records]
    assert len({each.tobytes() for each in components}) == 4
    places = [
        dict(zip(r.arrays["members.ids"], r.arrays["members.descriptors"], strict=True))
        for r in records
    ]
    stayed = [(old[i], new[i]) for old, new in pairwise(places) for i in old if i in new]
    assert stayed
    assert all((old != new).any() for old, new in stayed)


def test_pca_finds_what_sets_policies_apart_at_any_scale():
    rng = np.random.default_rng(0)
    style = np.array([-1.0, -1, 1, 1])[:, None, None, None] * [1, 1, 0]
    episodes = 50 * rng.normal(size=(1, 6, 8, 3))
    trajectories = (episodes + style + 0.01 * rng.normal(size=(4, 6, 8, 3))).astype(np.float32)
    for scale in (1, [1000, 0.001, 1]):
        places = PCADescriptor(1).describe(Behaviours(trajectories * scale, {}))[:, 0]
        assert places * np.sign(places[-1]) == pytest.approx([-1, -1, 1, 1], abs=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1)])
def test_pca_copes_with_fewer_rows_than_components(shape):
    trajectories = np.random.default_rng(0).normal(size=(*shape, 8, 2)).astype(np.float32)
    places = PCADescriptor(20).describe(Behaviours(trajectories, {}))
    assert places.shape == (shape[0], 20)
    assert np.abs(places).sum(1) == pytest.approx([shape[0] - 1] * shape[0])


def test_candidates_are_the_emitters_proposals_with_their_parents_critic():
    archive = archive_of("emitters.params.sigma=0.05", "parent_tournament=50")
    tell(archive, [0, 3, 6, 9], [0, 1, 0, 0])
    size = archive.plan.actor_size
    archive.members.genomes[:, size:] = np.arange(4)[:, None]
    candidates = archive.ask()
    assert (candidates[:, size:] == 0).all()
    assert (candidates - archive.members.genomes[0])[:, :size].std() == pytest.approx(0.05, rel=0.2)


def test_each_emitter_is_told_the_results_of_its_own_proposals():
    archive = archive_of(PLUGIN, "emitters=[{name: wobble, params: {batch_size: 1}}, wobble]")
    tell(archive, [0, 0, 5, 9], [7, 1, 3, 2])
    assert [emitter.told for emitter in archive.emitters] == [[(7, 2)], [(3, 4)]]


@pytest.mark.parametrize(
    "overrides",
    [
        ["archive=grid", "emitters=iso_line"],
        ["archive=cvt", "emitters=[openai_es, gaussian]"],
        ["emitters=[sep_cma_es, lm_ma_es]"],
        [
            PLUGIN,
            "emitters=wobble",
            "descriptor=tests.support.components:Appetite",
            "archive={name: 'tests.support.components:Shelves', params: {shelves: 6}}",
            "policy={actor: tiny}",
        ],
        ["policy.actor=gru", "seats=all", "islands.pear.policy={hidden: [5, 3], actor: mlp}"],
    ],
)
@pytest.mark.sample(5)
def test_an_epoch_is_a_function_of_the_snapshot_with_any_components(overrides, monkeypatch):
    from ribs.emitters import opt

    # pyribs would compile these strategies' helpers, which takes far longer than the test.
    for cls in (opt.SeparableCMAEvolutionStrategy, opt.LMMAEvolutionStrategy):
        for name in list(vars(cls)):
            if uncompiled := getattr(getattr(cls, name, None), "py_func", None):
                monkeypatch.setattr(cls, name, staticmethod(uncompiled))
    history = reports(orchard(), *overrides, epochs=3)
    assert history[-1].metrics["porter/best_fitness"] != history[0].metrics["porter/best_fitness"]
    again = started(orchard(), *overrides, snapshot=history[1].snapshot)
    assert [digest(again.evolve().snapshot) for _ in range(2)] == [
        digest(r.snapshot) for r in history[2:]
    ]
