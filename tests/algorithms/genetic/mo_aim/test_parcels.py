import numpy as np
import pytest

from algatross.algorithms.genetic.mo_aim.parcels import Depot
from algatross.experiments.jobs import prepare
from tests.support.apart import Apart
from tests.support.archipelago import digest, orchard, reports

# Two sizes of genome, so that teams pad theirs, and an island that meets another's archive.
CONFIG = orchard(ray={"address": "inline", "island_servers": 3})
CONFIG["islands"]["pear"]["policy"] = {"hidden": [5]}
CONFIG["islands"]["apple"]["opponents"] = {"porter": {"island": "porter"}}


def genomes_of(snapshot):
    records = [*snapshot.islands.values(), *snapshot.mainlands.values()]
    arrays = [x for r in records for name, x in r.arrays.items() if name.endswith(".genomes")]
    return [row.tobytes().rstrip(b"\0") for x in arrays for row in x.reshape(-1, x.shape[-1])]


def apart(epochs, snapshot=None):
    trainer = prepare(CONFIG).plan.start(executor := Apart())
    trainer.restore(snapshot)
    return executor, [trainer.evolve().snapshot for _ in range(epochs)]


@pytest.fixture(scope="module")
def run():
    return apart(epochs=4)


@pytest.mark.parametrize("resumed", [False, True])
def test_no_genome_passes_twice_between_two_processes(run, resumed):
    executor, snapshots = apart(2, run[1][1]) if resumed else run
    known = {genome for snapshot in snapshots for genome in genomes_of(snapshot)}
    for ends, messages in executor.traffic.items():
        sent = b"".join(messages)
        counts = {sent.count(genome) for genome in known}
        if ends == ("driver", executor.servers[0]):
            assert counts == {1}
        else:
            assert counts <= ({0, 1} if ends[1] is executor.servers[0] else {0})
    assert sum(len(genomes_of(each)) for each in snapshots) > 1.5 * len(known)
    assert digest(snapshots[-1]) == digest(run[1][-1])


def test_parcels_change_no_result(run):
    assert digest(run[1][-1]) == digest(reports(CONFIG, epochs=3)[-1].snapshot)


def test_a_genome_is_forgotten_when_it_is_no_longer_in_use(run):
    executor, snapshots = run
    population, *islands, _ = executor.servers
    # Island servers hear of it in the next epoch.
    ends = [([population._depot], -1), ([each.population._depot for each in islands], -2)]
    for depots, epoch in ends:
        first, last = set(genomes_of(snapshots[0])), set(genomes_of(snapshots[epoch]))
        held = {genes for depot in depots for genes in depot._genomes.values()}
        assert first - last
        assert held & last
        assert not held & (first - last)


def test_every_bit_arrives_and_other_arrays_are_left_alone():
    here, there = Depot({3, 4}), Depot({3, 4})
    odd = np.array([[1, -0.0, 0], [0, 0, 0], [np.nan, 1e-45, 0]], np.float32)
    padded = np.pad(odd, ((0, 0), (0, 1)))
    message = [
        odd,
        padded[None],
        odd.T,
        odd[:0],
        odd.astype(float),
        odd[0, :2],
        np.array(odd[0, 0]),
    ]
    parcel = here.pack(message, "there")
    for sent, got in zip(message, there.unpack(parcel, "here"), strict=True):
        assert (got.shape, got.dtype, got.tobytes()) == (sent.shape, sent.dtype, sent.tobytes())
    assert len(parcel.fresh) == 5
    assert there.pack(message, "here").genes.size == 0
