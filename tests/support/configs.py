"""Loads configs as the commands do."""

from pathlib import Path

import pytest

from algatross.config.loader import apply_overrides, read_tree, to_config
from algatross.core.errors import InputError

ENV = "env: simple_tag\n"
SAMPLE = """\
# Two mainlands, fed by two islands.
seed: 7
log_dir: mes expériences/été 2
env:
  name: simple_tag
  params: {num_good: 2, continuous_actions: true}
learner:
  lr: 3e-4
islands:
  evader: {plays: agent, reward: {tag_score: 1, boundary_penalty: 0.1}, learner: {gamma: 0.5}}
  hunter: {plays: adversary, opponents: {agent: {mainland: prey}}}
mainlands:
  prey: {team: [agent], objectives: {tag_score: max, closest_landmark_distance: min}}
  predators:
    team: adversary
    objectives:
      worst: {utility: effort, goal: min, agents: max}
    eval_opponents: {agent: scripted}
"""


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(source, *overrides):
    """From a path, a dict, or the content of a file `c.yml` in the working directory."""
    source = write("c.yml", source) if isinstance(source, str | bytes) else source
    return to_config(apply_overrides(read_tree(source), overrides))


def refusal(source, *overrides):
    with pytest.raises(InputError) as caught:
        load(source, *overrides)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
