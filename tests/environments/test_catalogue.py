import subprocess
import sys

import pytest
from gymnasium import spaces

from algatross.core.errors import ConfigError
from algatross.environments.adapters import factories
from algatross.environments.catalogue import needs_trust
from tests.support.playing import opened, random_rollout

NAME = ("env", "name")
TEXT = {"a": spaces.Text(5)}


def test_opening_a_native_task_imports_no_other_library():
    script = (
        "import sys\n"
        "from algatross.environments.catalogue import EnvConfig, open_environment\n"
        "open_environment(EnvConfig(name='simple_tag'))\n"
        "print(sorted({'ray', 'pettingzoo', 'mpe2', 'pygame', 'vmas'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    "name",
    [
        "pettingzoo/classic.tictactoe_v3",
        "pettingzoo/classic/tictactoe-v3",
        "pettingzoo/tictactoe_v3",
        "pettingzoo/tictactoe",
        "pettingzoo.classic.tictactoe_v3:env",
    ],
)
def test_spellings_of_one_environment(name):
    assert opened(name).spec.agents == ("player_1", "player_2")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("simple_tga", "Did you mean 'simple_tag'"),
        ("petingzoo/classic.rps_v2", "Did you mean 'pettingzoo'"),
        ("pettingzoo/classic.tictactoe_v2", "Did you mean 'classic.tictactoe_v3'"),
        ("pettingzoo/mpe.simple_tag_v3", "Did you mean 'mpe2.simple_tag_v4'"),
        ("pettingzoo/utils.env", "unknown pettingzoo environment"),
        ("rllib/nowhere", "Call ray.tune.register_env in a module that `plugins` lists"),
        ("my/envs.py:Mine", "Write a module as in an import"),
        ("no_such_module:Env", "put it in the working directory or on PYTHONPATH"),
        ("Clok", "Did you mean 'Clock'"),
        ("collections:OrderedDict", "must be a subclass of PettingZoo's"),
        ("tests.support.playing:started", "factory called `parallel_env` or `env`"),
    ],
)
def test_a_bad_name_is_refused_with_its_cure(name, message):
    with pytest.raises(ConfigError, match=message) as caught:
        opened(name)
    assert caught.value.key == NAME


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("simple_spread", {"locl_ratio": 1}, "Did you mean 'local_ratio'"),
        ("simple_spread", {"N": 0}, "1"),
        ("Clock", {"lenth": 2}, "Did you mean 'length'"),
        ("tests.support.pettingzoo_envs:parallel_env", {"length": "long"}, "number|integer"),
        ("pettingzoo/mpe2.simple_tag_v4", {"max_cycle": 2}, "Did you mean 'max_cycles'"),
        ("pettingzoo/mpe2.simple_tag_v4", {"num_good": "two"}, "number|integer"),
        ("pettingzoo/classic.tictactoe_v3", {"render_mod": None}, "Did you mean 'render_mode'"),
    ],
)
def test_a_bad_parameter_is_refused_with_its_key(name, params, message):
    with pytest.raises(ConfigError, match=message) as caught:
        opened(name, params)
    assert caught.value.key == ("env", "params", *params)


@pytest.mark.parametrize(
    ("name", "settings", "message", "key"),
    [
        ("Lives", {}, "'steps' is required", ("params",)),
        ("Lives", {"params": {"steps": 3}}, "raised TypeError.* Check env.params", ()),
        ("Named", {"params": {"ids": []}}, "`possible_agents` is missing or empty", ("name",)),
        ("Named", {"params": {"ids": [0, "0"]}}, "must differ as text", ("name",)),
        ("Echo", {"params": {"observations": TEXT, "actions": TEXT}}, "Use Box", ("name",)),
        ("simple_tag", {"workers": 2}, "has no use for it", ("workers",)),
        ("simple_tag", {"info_keys": ["load"]}, "has no use for it", ("info_keys",)),
        ("simple_tag", {"max_steps": 26}, "after 25 steps", ("max_steps",)),
        ("pettingzoo/mpe2.simple_v3", {"max_steps": 26}, "after 25 steps", ("max_steps",)),
        ("Clock", {"types": {"x": ["a_2"]}}, "unknown agent 'a_2'", ("types", "x", 0)),
        ("Clock", {"types": {"x": ["a_0"], "y": ["a_0"]}}, "one type", ("types", "y", 0)),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(name, settings, message, key):
    with pytest.raises(ConfigError, match=message) as caught:
        opened(name, **settings)
    assert caught.value.key == ("env", *key)


def test_a_missing_library_is_named_with_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo.classic.rps_v2", None)
    with pytest.raises(ConfigError, match=r'pip install "pettingzoo\[classic\]"'):
        opened("pettingzoo/classic.rps_v2")
    monkeypatch.setattr(factories, "_environment_modules", lambda *_: [])
    with pytest.raises(ConfigError, match=r"needs momaland, which is not installed"):
        opened("momaland/mobeach")


def test_declared_types_override_names():
    spec = opened("Named", {"ids": [0, 1, 2]}, types={"picker": [0, 2]}).spec
    assert spec.types == {"picker": (0, 2), "agent": (1,)}


@pytest.mark.parametrize("name", ["simple_spread", "pettingzoo/mpe2.simple_spread_v4"])
def test_max_steps_shortens_episodes(name):
    rollout = random_rollout(opened(name, max_steps=2), 5, worlds=2)
    assert rollout.truncated.all((1, 2)).tolist() == [False, True, False, True, False]
    assert rollout.done.equal(rollout.truncated[:, 0])


def test_only_a_module_of_the_users_choosing_needs_trust():
    safe = ["simple_tag", "vmas/balance", "pettingzoo/classic.rps_v2", "momaland/mobeach"]
    assert not any(map(needs_trust, safe))
    assert all(map(needs_trust, ["mine:Env", "from_a_plugin", "other/env", "vmas/mine:Scenario"]))
