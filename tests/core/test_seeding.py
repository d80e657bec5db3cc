import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algatross.core.entities import EntityId
from algatross.core.seeding import derive, generator

addresses = st.lists(st.integers(-5, 2**70) | st.text('1,"a ', max_size=3), max_size=3)


def test_addresses_with_equal_sums_get_different_seeds():
    assert len({derive(*address) for address in product(range(12), repeat=3)}) == 12**3


@given(addresses, addresses)
def test_seeds_fit_63_bits_and_are_equal_only_for_equal_addresses(first, second):
    assert 0 <= derive(*first) < 2**63
    assert (derive(*first) == derive(*second)) == (first == second)


def test_a_seed_depends_on_values_and_not_on_their_containers():
    assert derive(np.int64(3), EntityId("a_1"), np.arange(2)) == derive(3, "a_1", (0, 1))
    assert derive({"a": 1, "b": 2}) == derive({"b": 2, "a": 1})
    assert derive(np.int64(3)) != derive("3")


def test_an_object_that_differs_between_processes_is_refused():
    with pytest.raises(TypeError, match="text, numbers"):
        derive(object())


def test_another_process_derives_the_same_seed():
    code = "from algatross.core.seeding import derive; print(derive(0, 'prey', 4))"
    environment = {**os.environ, "PYTHONHASHSEED": "99"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert int(printed) == derive(0, "prey", 4)


def test_each_purpose_has_its_own_repeatable_generator():
    assert generator(1, "mate").random() == generator(1, "mate").random()
    assert generator(1, "mate").random() != generator(1, "mutate").random()
