import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from algatross.core.spaces import ActionCodec, ObservationCodec, space_from_json, space_to_json

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
counts = st.integers(1, 4)
plain_spaces = st.one_of(
    st.builds(Box, st.sampled_from([-np.inf, -2.5, 0]), st.sampled_from([0.5, np.inf]), shapes),
    st.builds(Box, st.just(0), st.sampled_from([7, 255]), shapes, st.sampled_from([np.uint8, int])),
    st.builds(Discrete, counts, start=st.integers(-3, 3)),
    st.builds(MultiDiscrete, st.lists(counts, min_size=1, max_size=3)),
    st.builds(MultiBinary, counts),
)
any_spaces = st.recursive(
    plain_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(Dict)
    ),
    max_leaves=4,
)


@given(any_spaces)
def test_a_member_survives_both_codecs(space):
    space.seed(0)
    member = space.sample()
    for codec in (ObservationCodec(space), ActionCodec(space)):
        flat = codec.encode(member)
        assert (flat.shape, flat.dtype) == ((codec.size,), np.float32)
        back = codec.decode(flat)
        assert space.contains(back)
        np.testing.assert_array_equal(spaces.flatten(space, back), spaces.flatten(space, member))


@given(any_spaces)
def test_a_space_survives_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@given(any_spaces)
def test_a_sampled_action_lies_in_its_space(space):
    codec = ActionCodec(space)
    assert space.contains(codec.decode(codec.sample(np.random.default_rng(0))))


def test_dict_keys_in_another_order_give_the_same_vector_also_after_a_reload():
    parts = [("speed", Box(0, 9, (2,))), ("gear", Discrete(3, start=1))]
    for space in (Dict(parts), Dict(parts[::-1]), space_from_json(space_to_json(Dict(parts)))):
        for seen in ({"speed": [4, 5], "gear": 2}, {"gear": 2, "speed": [4, 5]}):
            assert ObservationCodec(space).encode(seen).tolist() == [0, 1, 0, 4, 5]


def test_a_hybrid_action_is_continuous_values_then_choices():
    codec = ActionCodec(Dict(a=Discrete(3, start=5), b=Box(10, 20, (2,)), c=MultiBinary(2)))
    assert (codec.continuous, codec.choices, codec.mask_size) == (2, (3, 2, 2), 7)
    action = codec.decode(np.array([12, 99, 2, 0, 1], np.float32))
    assert (action["a"], action["b"].tolist(), action["c"].tolist()) == (7, [12, 20], [0, 1])


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (Box(10, 20), 25, 20),
        (Box(0, 255, (1,), np.uint8), 300, 255),
        (Box(0, 9, (1,), np.int64), 3.6, 4),
        (Box(0, 0.1, (1,), np.float64), 0.1, 0.1),
    ],
)
def test_an_action_is_kept_within_its_bounds(space, value, expected):
    action = ActionCodec(space).decode(np.array([value], np.float32))
    assert (action.tolist(), action.dtype) == ([expected], space.dtype)


def test_the_largest_float_is_no_bound():
    largest = np.finfo(np.float32).max
    assert ActionCodec(Box(-largest, largest)).high.tolist() == [np.inf]


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Box(0, 255, (10, 12, 3), np.uint8), [((10, 12, 3), True)]),
        (Box(0, 1, (4, 16, 16)), [((4, 16, 16), False)]),
        (Box(0, 255, (9, 9), np.uint8), [((9, 9, 1), True)]),
        (Box(0, 1, (3, 3, 2)), []),
        (Box(0, 1, (20, 20)), []),
    ],
)
def test_images_are_told_from_boards_and_tables(space, expected):
    images = ObservationCodec(Dict(a=Discrete(5), b=space)).images
    assert [(image.shape, image.channels_last) for image in images] == expected
    assert all(image.offset == 5 for image in images)


@pytest.mark.parametrize(
    ("observation", "info"),
    [
        ({"action_mask": np.array([1, 0, 0, 1, 1])}, {"action_mask": [1] * 5}),
        ({"own": {"action_mask": ([1, 0], [0, 1, 1])}}, None),
        (np.zeros(2), {"action_mask": [True, False, False, True, True]}),
    ],
)
def test_a_mask_is_read_flat_or_by_entry_and_sampling_obeys_it(observation, info):
    codec, generator = ActionCodec(MultiDiscrete([2, 3])), np.random.default_rng(0)
    mask = codec.mask(observation, info)
    assert mask.tolist() == [True, False, False, True, True]
    assert {tuple(codec.sample(generator, mask)) for _ in range(30)} == {(0, 1), (0, 2)}
    assert codec.leaves_a_choice(mask)
    assert not codec.leaves_a_choice(np.array([1, 1, 0, 0, 0], bool))


def test_members_of_a_group_bring_their_own_masks():
    codec = ActionCodec(Tuple([Discrete(2)] * 3))
    seen = ({"action_mask": [0, 1]}, np.zeros(1), np.zeros(1))
    mask = codec.mask(seen, {"_group_info": [{}, {}, {"action_mask": [1, 0]}]})
    assert mask.astype(int).tolist() == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"gear": 1}, r"\['speed'\] is missing"),
        ({"gear": 3, "speed": [0, 0]}, r"\['gear'\] is \[3\], outside Discrete\(3\)"),
        ({"gear": 1, "speed": [0]}, r"\['speed'\] has shape \(1,\), but its space has \(2,\)"),
    ],
)
def test_an_observation_that_does_not_fit_names_its_entry(observation, message):
    with pytest.raises(ValueError, match=message):
        ObservationCodec(Dict(gear=Discrete(3), speed=Box(0, 9, (2,)))).encode(observation)
