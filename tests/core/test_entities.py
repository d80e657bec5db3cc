import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algatross.core.entities import EntityId, EntityIndex

types = st.from_regex(r"[a-z]{1,4}(_[a-z0-9]{1,3})?", fullmatch=True)
numbers = st.integers(0, 10**6)
names = st.text(max_size=8) | st.text("ab_01", max_size=6)


@pytest.mark.parametrize(
    ("name", "type_name", "number"),
    [
        ("adversary_1", "adversary", 1),
        ("lead_adversary_10", "lead_adversary", 10),
        ("agent_007", "agent", 7),
        ("team_1_scout_2", "team_1_scout", 2),
        ("alice", "alice", None),
        ("agent_", "agent_", None),
        ("r2d2", "r2d2", None),
        ("agent_²", "agent_²", None),
        (3, "agent", 3),
        (np.int64(3), "agent", 3),
    ],
)
def test_a_name_is_read_as_a_type_and_a_number(name, type_name, number):
    entity = EntityId(name)
    assert (entity.type, entity.number, str(entity)) == (type_name, number, str(name))


@given(names)
def test_an_id_and_its_string_index_the_same_dict(name):
    entity = EntityId(name)
    assert {name: 1}[entity] == {entity: 1}[name] == 1
    assert type(str(entity)) is str
    assert json.loads(json.dumps({entity: entity})) == {name: name}


@given(types, numbers)
def test_a_type_and_a_number_survive_the_round_trip(type_name, number):
    entity = EntityId(str(EntityId.of(type_name, number)))
    assert (entity.type, entity.number) == (type_name, number)


@given(names)
def test_copies_and_pickles_keep_everything(name):
    entity = EntityId(name)
    for other in (copy.copy(entity), copy.deepcopy(entity), pickle.loads(pickle.dumps(entity))):
        assert type(other) is EntityId
        assert (other, other.type, other.number) == (name, entity.type, entity.number)


def test_ids_sort_by_type_then_by_number():
    ordered = ["adversary_11", "agent", "agent_2", "agent_007", "agent_10", "alice"]
    assert sorted(map(EntityId, reversed(ordered))) == ordered
    assert EntityId("agent_2") < "agent_10"
    assert max("agent_10", EntityId("agent_2")) == "agent_10"


@given(names, names)
def test_the_order_is_total_and_agrees_with_equality(first, second):
    a, b = EntityId(first), EntityId(second)
    assert [a < b, a == b, a > b].count(True) == 1
    assert (a <= b, a >= b) == (not a > b, not a < b)


@given(st.lists(names, unique=True))
def test_an_index_maps_agents_to_positions_and_back(agents):
    index = EntityIndex(agents)
    assert index.positions(agents) == list(range(len(index)))
    assert [index[index.position(agent)] for agent in agents] == list(index) == agents


def test_an_index_finds_integer_ids_in_either_form():
    index = EntityIndex([5, 7])
    assert index.positions([7, "7", EntityId(5)]) == [1, 1, 0]
    assert 5 in index
    assert 0 not in index


def test_ids_that_are_equal_as_text_are_refused():
    with pytest.raises(ValueError, match="must differ as text"):
        EntityIndex([1, "1"])
