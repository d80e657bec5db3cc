"""A user's class needs trust in whichever slot a run folder names it."""

import contextlib
import re
import shutil
import sys

import pytest
import yaml

import algatross
from algatross.config import keys
from algatross.config.base import Component, ComponentSettings
from algatross.config.loader import apply_overrides, read_tree, to_config
from algatross.config.schema import Config
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.runs.trust import list_code
from tests.support.archipelago import orchard
from tests.support.commands import written

STRANGER = "stranger:Part"
NETWORKS = ["policy.actor", "policy.critic"]
OF_ISLANDS = [
    *NETWORKS,
    "env",
    "env.wrappers",
    "algorithm",
    "uda",
    "udp",
    "archive",
    "emitters",
    "descriptor",
]
OF_MAINLANDS = [*NETWORKS, "env", "env.wrappers", "uda", "udp", "scalariser"]
OF_MAINLANDS += ["selection", "variation", "migration", "topology"]
SLOTS = [
    *dict.fromkeys(["loggers", "callbacks", "sweep_algorithm", *OF_ISLANDS, *OF_MAINLANDS]),
    *(f"islands.pear.{slot}" for slot in OF_ISLANDS),
    *(f"mainlands.harvest.{slot}" for slot in OF_MAINLANDS),
    *(f"learners.porter.{slot}" for slot in [*NETWORKS, "algorithm"]),
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return algatross.train(orchard(epochs=0, log_dir=str(tmp_path_factory.mktemp("runs"))))


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    """A copy of the run, with a module `stranger` that can be imported but has not been."""
    (tmp_path / "stranger.py").write_text("class Part: ...")
    monkeypatch.syspath_prepend(tmp_path)
    yield shutil.copytree(trained, tmp_path / "run")
    sys.modules.pop("stranger", None)


def name_stranger(config, slot):
    return apply_overrides(read_tree(config), [f"{slot}={STRANGER}"])


def test_the_list_of_slots_has_every_key_that_takes_a_class():
    def takes_a_class(key):
        return keys.is_model(
            keys.get_item_type(keys.get_type_at(Config, key)), Component | ComponentSettings
        )

    found = {".".join(key) for key in keys._list_keys(Config) if takes_a_class(key)}
    assert found == {re.sub("pear|harvest|porter", keys.ANY_NAME, slot) for slot in SLOTS}


@pytest.mark.parametrize("slot", SLOTS)
def test_a_class_in_any_slot_counts_as_code(slot):
    assert list_code(to_config(name_stranger(orchard(env="harvest"), slot))) == [STRANGER]


@pytest.mark.parametrize("slot", SLOTS)
def test_a_resume_imports_no_class_that_only_the_run_folder_names(run, slot):
    path = run / "config.yml"
    written(path, name_stranger(yaml.safe_load(path.read_text()), slot).to_python())
    resume = {"checkpoint_folder": run, "epochs": 1}
    with pytest.raises(InputError, match=f"only the run folder names: .*'{STRANGER}'"):
        prepare_job(resume)
    assert "stranger" not in sys.modules


@pytest.mark.parametrize("slot", ["uda", "selection", "islands.pear.udp", "algorithm"])
def test_a_resume_that_replaces_the_class_does_not_import_the_old_one(run, slot):
    path = run / "config.yml"
    written(path, name_stranger(yaml.safe_load(path.read_text()), slot).to_python())
    with contextlib.suppress(InputError):
        prepare_job({"checkpoint_folder": run}, [f"{slot}=null", f"env={orchard()['env']}"])
    assert "stranger" not in sys.modules


def test_with_trust_the_class_is_imported_and_then_checked(run):
    path = run / "config.yml"
    written(path, name_stranger(yaml.safe_load(path.read_text()), "selection").to_python())
    with pytest.raises(InputError, match=r"must be a subclass of algatross\.Selection"):
        prepare_job({"checkpoint_folder": run, "epochs": 1, "trust_code": True})
    assert "stranger" in sys.modules
