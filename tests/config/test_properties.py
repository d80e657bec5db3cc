"""The loader, on configs that nobody wrote."""

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from algatross.config import reference
from algatross.config.loader import MAX_FILES
from algatross.config.yaml_io import dump_yaml
from algatross.core.errors import InputError
from tests.support.configs import ENV, SAMPLE, in_scratch_folder, load, refusal, write  # noqa: F401

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
keys = st.sampled_from(
    [each.key.replace("<name>", "prey") for each in reference.iterate_settings()]
)
scalars = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=5))
values = st.recursive(
    scalars | st.sampled_from([1, 0.5, "max", "random", "gru"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "goal", "a"]), inner)
    ),
    max_leaves=4,
)
sound = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 2**63),
        "learner.lr": st.floats(0, 1),
        "learner.num_envs": st.integers(1, 10**6),
        "policy.hidden": st.lists(st.integers(1, 999), max_size=3),
        "policy.normalise_observations": st.booleans(),
        "log_dir": st.text(st.characters(categories=["L", "N", "Po", "Sm"]), min_size=1),
        "islands.evader.reward.effort": st.floats(-1e9, 1e9),
        "env.params.anything": values.filter(lambda x: x is not None and "nan" not in repr(x)),
    },
)


def flow(value):
    return yaml.safe_dump([value], default_flow_style=True, width=10**6).strip()[1:-1]


def nested(settings):
    tree = {}
    for dotted, value in settings.items():
        *blocks, name = dotted.split(".")
        inner = tree
        for block in blocks:
            inner = inner.setdefault(block, {})
        inner[name] = value
    return tree


@settings(in_one_folder, max_examples=300)
@given(keys, values)
def test_any_value_at_any_key_is_taken_or_refused_in_one_line_that_says_where(key, value):
    try:
        config, message = load(SAMPLE, f"{key}={flow(value)}"), None
    except InputError as error:
        message = str(error)
    if message is None:
        assert load(dump_yaml(config.model_dump())).model_dump_json() == config.model_dump_json()
    else:
        assert message.startswith((f"--set {key}=", "c.yml"))
        assert "\n" not in message


@in_one_folder
@given(sound)
def test_a_file_a_dict_and_overrides_give_one_config(changes):
    write("base.yml", SAMPLE)
    tree = {"extends": "base.yml", **nested(changes)}
    assert (
        load(dump_yaml(tree))
        == load(tree)
        == load(SAMPLE, *(f"{k}={flow(x)}" for k, x in changes.items()))
    )


def test_bases_that_multiply_are_refused_before_they_are_all_read():
    write("b0.yml", ENV)
    for level in range(1, 12):
        write(f"b{level}.yml", f"extends: [{', '.join([f'b{level - 1}.yml'] * 9)}]")
    assert f"over {MAX_FILES} files" in refusal("extends: b11.yml")


@pytest.mark.parametrize("name", ["example:simple_tag/moaim", "preset:upstream"])
def test_a_shipped_file_is_found_from_any_folder(name):
    assert load(f"extends: {name}\n{ENV}") != load(ENV)
