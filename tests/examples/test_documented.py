"""The classes that the manual and the base classes' docstrings show are run as they are written."""

import inspect
import json
import re
import textwrap

import numpy as np
import pytest
import torch

import algatross
from algatross.config import registry
from tests.support.archipelago import digest, orchard, reports
from tests.support.commands import ROOT, command
from tests.support.search_parts import PARTS, choose


def test_the_page_on_extending_can_be_followed(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/extending.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "my_search.py").write_text(blocks["python"])
    (tmp_path / "run.yml").write_text(blocks["yaml"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for line in blocks["bash"].splitlines():
        status, _, errors = command(capsys, *line.partition("#")[0].split()[1:])
        assert status == 0, errors
        assert "nused" not in errors
    (metrics,) = tmp_path.glob("experiments/*/metrics.jsonl")
    assert json.loads(metrics.read_text().splitlines()[-1])["walkers/hypervolume"] > 0.1


BASES = {key: cls.__bases__[1] for key, cls in PARTS.items()} | {
    "islands.apple.algorithm": algatross.Learner
}


@pytest.fixture(scope="module")
def usual():
    return digest(reports(orchard(), epochs=1)[-1].snapshot, with_state=False)


@pytest.mark.parametrize("key", BASES)
@pytest.mark.sample(3)
def test_the_example_of_a_base_class_fills_its_slot(key, usual, monkeypatch):
    source = textwrap.dedent(inspect.getdoc(BASES[key]).partition("Example:\n")[2])
    names = {"algatross": algatross, "np": np, "torch": torch}
    exec(source, names)
    slot = key.split(".")[-1]
    monkeypatch.setitem(registry._registered, slot, {"shown": list(names.values())[-1]})
    snapshot = reports(orchard(), *choose(key, "shown"), epochs=1)[-1].snapshot
    assert digest(snapshot, with_state=False) != usual
