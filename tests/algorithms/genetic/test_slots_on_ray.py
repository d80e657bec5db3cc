"""Users' components give the same bytes on Ray as inline."""

import pytest
import ray

import algatross
from algatross.config import registry
from algatross.distributed.cluster import embedded_ray
from tests.support.archipelago import orchard, saved_bytes
from tests.support.commands import ROOT
from tests.support.search_parts import PARTS, choose


@pytest.fixture(scope="module")
def address():
    with embedded_ray(gpus=0, cpus=2):
        yield ray.get_runtime_context().gcs_address


def train_both_ways(config, settings, address, folder):
    settings = [*settings, "epochs=2", f"log_dir={folder}", "loggers=[]"]
    runs = [
        algatross.train(config, [*settings, f"ray.address='{each}'"], progress=False)
        for each in ("inline", address)
    ]
    return [saved_bytes(run, 2) for run in runs]


@pytest.mark.system
def test_every_slot_at_once_with_a_class_that_only_the_driver_has(address, tmp_path, monkeypatch):
    class Local(PARTS["selection"]):
        pass

    monkeypatch.setitem(registry._registered, "selection", {})
    algatross.register("selection", "local", Local)
    config = orchard()
    config["mainlands"]["second"] = dict(config["mainlands"]["harvest"])
    config["islands"]["porter"]["algorithm"] = "examples.algorithms.reinforce:Reinforce"
    parts = PARTS | {"selection": "local"}
    settings = [x for key, cls in parts.items() for x in choose(key, cls, step=2)]
    inline, on_ray = train_both_ways(config, settings, address, tmp_path)
    assert on_ray == inline


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/search/*.yml")), ids=lambda x: x.stem)
def test_an_example(path, address, tmp_path):
    inline, on_ray = train_both_ways(path, [], address, tmp_path)
    assert on_ray == inline
