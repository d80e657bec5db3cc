from algatross.algorithms.genetic.mo_aim.archipelago.balance import evened, share_out
from algatross.algorithms.genetic.mo_aim.islands.ray_islands import IslandServer
from tests.support.archipelago import digest, orchard, reports, started


def test_the_dearest_units_are_spread_first():
    assert share_out({"a": 1, "b": 5, "c": 4, "d": 3}, 2) == [["b", "a"], ["c", "d"]]
    assert share_out({"a": 1}, 4) == [["a"]]


def test_a_swap_mends_what_spreading_leaves_uneven():
    shares = share_out({"a": 3, "b": 3, "c": 2, "d": 2, "e": 2}, 2)
    assert sorted(map(sorted, shares)) == [["a", "b"], ["c", "d", "e"]]


def test_no_unit_moves_for_a_small_gain():
    hosted = [["a", "b"], ["c", "d"]]
    assert evened(hosted, {"a": 1.02, "b": 1.02, "c": 1, "d": 1}) == hosted
    assert evened(hosted, {"a": 1.2, "b": 1.2, "c": 1, "d": 1}) != hosted


def test_units_move_by_the_time_they_took_and_no_result_changes(monkeypatch):
    expected, evolve = digest(reports(orchard())[-1].snapshot), IslandServer.evolve

    def slow_apples(server, iterations):
        return {name: 9 if name == "apple" else 1 for name in evolve(server, iterations)}

    monkeypatch.setattr(IslandServer, "evolve", slow_apples)
    trainer = started(orchard(), "ray.island_servers=2")
    assert ["apple"] not in [list(server._islands) for server in trainer.servers]
    assert digest([trainer.evolve() for _ in range(3)][-1].snapshot) == expected
    assert ["apple"] in [list(server._islands) for server in trainer.servers]
