import sys
from pathlib import Path
from typing import Literal

import pytest

from algatross.config import registry
from algatross.config.base import Count
from algatross.core.errors import ConfigError
from algatross.policies.networks import GRU, Network
from tests.support.configs import ENV, in_scratch_folder, load, write  # noqa: F401

KEY = ("policy", "actor")
PLUGIN = """
from pathlib import Path
from algatross.config.registry import register
from algatross.policies.networks import Network

class Wide(Network):
    pass

class Stranger:
    def __init__(self):
        Path("called").touch()

def function():
    Path("called").touch()

register("network", "wide", Wide)
register("network", "stranger", Stranger)
"""


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch, in_scratch_folder):  # noqa: F811
    monkeypatch.setattr(registry, "_registered", {slot: {} for slot in registry.BUILT_IN})
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    write("my_plugin.py", PLUGIN)
    yield
    sys.modules.pop("my_plugin", None)


def network(name):
    return registry.find_class("network", name, Network, KEY)


def test_a_built_in_name_is_found_in_any_case():
    assert network("GRU") is GRU


def test_a_plugin_in_the_working_directory_registers_names_in_its_own_slot():
    with pytest.raises(ConfigError, match="unknown network 'wide'"):
        network("wide")
    registry.load_plugins(load(ENV + "plugins: my_plugin").plugins)
    assert network("wide") is network("my_plugin:Wide")
    with pytest.raises(ConfigError, match="Did you mean 'wide'"):
        network("wied")
    with pytest.raises(ConfigError, match="unknown env 'wide'"):
        registry.find("env", "wide", ())


@pytest.mark.parametrize("name", ["my_plugin:Stranger", "my_plugin:function", "stranger"])
def test_what_is_no_subclass_is_refused_without_being_called(name):
    registry.load_plugins(["my_plugin"])
    with pytest.raises(ConfigError, match=r"must be a subclass of algatross\.Network"):
        network(name)
    assert not Path("called").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("my_plugin:Wied", "Did you mean 'Wide'"),
        ("my_plugin.Wide", "package.module:Class"),
        ("my_plugin.py:Wide", "is not a module"),
        ("./my_plugin:Wide", "is not a module"),
        ("no_such_plugin:Wide", "Install it, or put it in the working directory"),
    ],
)
def test_a_name_that_leads_nowhere_gets_a_cure(name, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        network(name)
    assert caught.value.key == KEY


@pytest.mark.parametrize(
    ("code", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("def", "SyntaxError"), ("raise SystemExit(0)", "SystemExit")],
)
def test_a_plugin_that_fails_is_named_by_its_position(code, cause):
    write("broken_plugin.py", code)
    with pytest.raises(ConfigError, match=f"importing 'broken_plugin' raised {cause}") as caught:
        registry.load_plugins(["my_plugin", "broken_plugin"])
    assert caught.value.key == ("plugins", 1)


@pytest.mark.parametrize(("slot", "name"), [("network", "MLP"), ("env", "a/b"), ("netwrok", "a")])
def test_a_name_that_could_never_be_found_cannot_be_registered(slot, name):
    with pytest.raises(ConfigError):
        registry.register(slot, name, GRU)


def task(
    worlds,
    size: Count,
    sides: Literal[4, 6] = 4,
    label: str = "",
    shape: tuple[int, ...] = (),
    limit: int = None,  # noqa: RUF013
    speed=1.0,
):
    """A signature as environments have them."""


def checked(target=task, **params):
    return registry.check_params(target, params, ("params",), supplied=["worlds"])


def test_parameters_are_converted_to_their_annotations():
    found = checked(size=2.0, shape=[1, 2], limit=None, speed="fast")
    assert found == {"size": 2, "shape": (1, 2), "limit": None, "speed": "fast"}
    assert type(found["size"]) is int


def test_open_ended_signatures_take_any_parameter():
    assert checked(lambda **options: None, colour="red") == {"colour": "red"}


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"sped": 1}, "Did you mean 'speed'"),
        ({"worlds": 1}, "unknown parameter 'worlds'"),
        ({"size": 0}, "greater than or equal to 1"),
        ({"sides": 5}, "Valid: 4, 6"),
        ({"label": 7}, "Put it in quotes"),
        ({"shape": "3, 4"}, r"Write \[3, 4\]"),
        ({"speed": "0,5"}, "Write 0.5"),
    ],
)
def test_a_bad_parameter_is_refused_by_its_key(params, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        checked(**{"size": 1, **params})
    assert caught.value.key == ("params", *params)


def test_a_missing_parameter_is_asked_for():
    with pytest.raises(ConfigError, match="'size' is required"):
        checked()
