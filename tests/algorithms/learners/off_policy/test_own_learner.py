"""A user's off-policy learner, built on the public replay buffer."""

import ast
import json
from pathlib import Path

import pytest
import torch

import algatross
from algatross import learning
from algatross.experiments.jobs import prepare_job
from tests.support import q_learner
from tests.support.archipelago import saved_bytes
from tests.support.off_policy import Doors, managed
from tests.support.toy_worlds import Echo, source_of

ALGORITHM = "tests.support.q_learner:IndependentQ"
# An epoch has 192 steps, so the ring first wraps after a resume from epoch 2. Rollouts of three
# steps end in the middle of an episode.
LEARNER = {"num_envs": 16, "rollout_steps": 3, "updates_per_epoch": 4, "buffer_size": 480}
LEARNER |= {"batch_size": 64, "n_step": 1, "lr": 0.01, "tau": 0.3}


def train(folder, epochs, **learner):
    config = {
        "algorithm": ALGORITHM,
        "env": "tests.support.off_policy:Doors",
        "ray": {"address": "inline"},
        "device": "cpu",
        "log_dir": str(folder),
        "policy": {"hidden": [16]},
        "learner": LEARNER | learner,
        "front": {"episodes": 64},
        "epochs": epochs,
    }
    return algatross.train(config)


def resume(run, epochs, **changes):
    config = {"checkpoint_folder": str(run), "trust_code": True, "epochs": epochs}
    return algatross.train(config | changes)


def replay_files(run):
    return {path.name: path.read_bytes() for path in (run / "replay").iterdir()}


def test_the_learner_uses_only_public_names():
    nodes = list(ast.walk(ast.parse(Path(q_learner.__file__).read_text())))
    imports = {ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)}
    assert imports == {"import torch", "import algatross", "from algatross import learning"}
    attributes = [n for n in nodes if isinstance(n, ast.Attribute)]
    assert {n.attr for n in attributes if n.attr.startswith("_")} == {"__init__"}
    for module, name in ((algatross, "algatross"), (learning, "learning")):
        assert {n.attr for n in attributes if ast.unparse(n.value) == name} <= set(module.__all__)


def test_it_learns_a_choice_whose_reward_comes_later(tmp_path):
    """Random play earns 1/3, and the best play 1."""
    run = train(tmp_path, 5, num_envs=64, buffer_size=4096, batch_size=256)
    lines = (run / "metrics.jsonl").read_text().splitlines()
    rewards = [json.loads(line)["team/best/reward"] for line in lines]
    assert rewards[0] < 0.7
    assert rewards[-1] == 1


@pytest.mark.parametrize("stop", [0, 2])
def test_it_resumes_to_the_same_bytes(stop, tmp_path):
    straight, halted = train(tmp_path, 4, n_step=2), train(tmp_path, stop, n_step=2)
    assert resume(halted, 4) == halted
    assert saved_bytes(halted, 4) == saved_bytes(straight, 4)
    assert replay_files(halted) == replay_files(straight) != {}


def test_a_fork_with_other_rewards_starts_with_an_empty_buffer(tmp_path, monkeypatch):
    run, sizes, add = train(tmp_path, 1), [], learning.ReplayBuffer.add
    monkeypatch.setattr(
        learning.ReplayBuffer, "add", lambda self, *a: sizes.append(len(self)) or add(self, *a)
    )
    resume(run, 2, reward={"reward": -1})
    assert sizes == [0, 48, 96, 144]


def test_the_buffer_counts_the_steps_that_it_holds_and_those_that_were_added():
    manager, learner = managed(ALGORITHM, source_of(Doors), {"buffer_size": 96})
    for _ in range(2):
        rollout = manager.collect()
        learner.buffer.add(rollout, manager.rewards(rollout))
    assert (len(learner.buffer), learner.buffer.steps_added) == (96, 128)


def test_a_misused_buffer_says_what_is_wrong():
    manager, learner = managed(ALGORITHM, source_of(Doors))
    with pytest.raises(algatross.InputError, match="is empty"):
        learner.buffer.sample(torch.Generator())
    rollout = manager.collect()
    with pytest.raises(algatross.InputError, match=r"\(T, 2 agents, 32 worlds\).*\(2, 1, 32\)"):
        learner.buffer.add(rollout, manager.rewards(rollout)[:, :1])
    _, other = managed("ippo", source_of(Echo))
    with pytest.raises(algatross.InputError, match="'agent_0' are unbounded"):
        learning.ReplayBuffer(other.assignment, other.spec, other.device)


def test_a_buffer_that_is_too_small_is_refused_before_training():
    config = {"algorithm": ALGORITHM, "env": "simple_spread", "learner": {"buffer_size": 8}}
    with pytest.raises(algatross.InputError, match=r"buffer_size.*whole rollout"):
        prepare_job(config | {"ray": {"address": "inline"}})
