"""How units are spread over servers, and that the spread changes no result."""

from collections import defaultdict
from dataclasses import replace

import pytest

from algatross.algorithms.catalogue import start_trainer
from algatross.algorithms.genetic.mo_aim.islands.ray_islands import IslandServer
from algatross.experiments.jobs import prepare_job
from tests.support.apart import Apart
from tests.support.archipelago import digest, orchard, reports

# Genomes have two sizes, so that teams pad theirs, and one island plays with another's archive.
CONFIG = orchard()
CONFIG["islands"]["pear"]["policy"] = {"hidden": [5]}
CONFIG["islands"]["apple"]["opponents"] = {"porter": {"island": "porter"}}
COMPONENTS = "tests.support.components"


def play_apart(*overrides, servers=3, epochs=3, snapshot=None):
    """Return the digest of each epoch, and a (unit, server) pair for each task in its order."""
    executor = Apart(seed=servers)
    plan = prepare_job(CONFIG, [f"ray.island_servers={servers}", *overrides]).plan
    trainer = start_trainer(plan, executor)
    trainer.restore(snapshot)
    digests = [digest(trainer.evolve().snapshot) for _ in range(epochs)]
    return digests, [(job[0], server) for server, call, job in executor.calls if call == "evolve"]


def count_servers(tasks):
    """Return the most servers that any one unit has played on."""
    servers = defaultdict(set)
    for unit, server in tasks:
        servers[unit].add(server)
    return max(map(len, servers.values()))


@pytest.fixture(scope="module")
def inline():
    return [report.snapshot for report in reports(CONFIG)]


@pytest.mark.parametrize("servers", [1, 2, 4])
def test_the_bytes_are_the_same_however_units_are_spread(inline, servers):
    digests, tasks = play_apart(servers=servers)
    assert digests == [*map(digest, inline)]
    assert (count_servers(tasks) > 1) == (servers > 1)


def test_a_resume_on_other_servers_gives_the_same_bytes(inline):
    assert play_apart(epochs=2, snapshot=inline[0])[0] == [*map(digest, inline[1:])]


def test_the_longest_task_goes_first_and_no_result_changes(inline, monkeypatch):
    seconds, evolve = {"apple": 1, "pear": 9, "porter": 4, "harvest": 2}, IslandServer.evolve

    def report_other_times(server, name, task):
        return replace(evolve(server, name, task), seconds=seconds[name])

    monkeypatch.setattr(IslandServer, "evolve", report_other_times)
    digests, tasks = play_apart()
    _, untimed, timed = ([unit for unit, _ in tasks[i : i + 4]] for i in (0, 4, 8))
    assert untimed == ["harvest", "apple", "pear", "porter"]
    assert timed == ["pear", "porter", "harvest", "apple"]
    assert digests == [*map(digest, inline)]


@pytest.mark.parametrize(
    "override",
    [
        f"islands.pear.descriptor={COMPONENTS}:Appetite",
        f"islands.pear.emitters={COMPONENTS}:Wobble",
        f"islands.pear={{archive: {{name: '{COMPONENTS}:Shelves', params: {{shelves: 6}}}},"
        " descriptor: {name: utilities, params: {utilities: pears}}}",
    ],
    ids=["descriptor", "emitter", "archive"],
)
@pytest.mark.slow
def test_a_unit_with_a_users_archive_or_its_parts_stays_on_one_server(override):
    digests, tasks = play_apart(override)
    assert count_servers(tasks) == 1
    assert len({server for _, server in tasks}) == 3
    assert digests == [digest(report.snapshot) for report in reports(CONFIG, override)]
