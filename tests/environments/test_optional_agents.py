"""An agent that is left out has no effect, in every native task that supports `composition`."""

import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.environments.checker import check_environment
from tests.support.commands import command, written
from tests.support.haulage import haulage
from tests.support.playing import opened

TASKS = {
    "simple_spread": {"N": 4},
    "simple_tag": {"num_good": 2},
    "harvest": {"num_scouts": 2, "num_miners": 2},
    "orders": {"N": 3},
    "inspection": {"num_deputies": 3, "time_step": 50},
    "habitat": {"num_rovers": 4, "num_excavators": 3, "num_drones": 2},
}


def play(source, chosen, absent_move):
    """Return all that the chosen agents observe and earn, while the others make `absent_move`."""
    env, seen = source.make(chosen.shape[1], torch.device("cpu"), False), []
    env.choose_agents(chosen)
    env.reset(torch.arange(env.num_worlds))
    for step in range(10):
        own = torch.full((source.spec.action_size, *chosen.shape), float(step % 3))
        result = env.step(own.where(chosen, absent_move))
        assert torch.equal(result.observation.alive, chosen)
        seen += [result.observation.features, torch.stack([*result.utilities.values()])]
    return torch.cat(seen)[:, chosen]


@pytest.mark.parametrize("task", TASKS)
def test_what_an_absent_agent_is_told_to_do_changes_nothing(task):
    source = opened(task, TASKS[task])
    count = len(source.spec.agents)
    chosen = ~torch.eye(count, dtype=torch.bool)
    assert torch.equal(play(source, chosen, 1), play(source, chosen, 3))
    assert play(source, chosen, 1).abs().max() < 1e5


def test_an_absent_particle_covers_no_landmark_and_is_observed_as_zeros():
    env = opened("simple_spread", {"N": 2}).make(1, torch.device("cpu"), False)
    env.choose_agents(torch.tensor([[True], [False]]))
    env.reset(torch.tensor([0]))
    positions = torch.tensor([[0.0, 0.1, 0.3, 0], [0, 0, 0, 0.4]])[..., None]
    env.place(positions, torch.zeros(2, 2, 1))
    result = env.step(torch.zeros(1, 2, 1))
    assert float(result.utilities["coverage"][0, 0]) == pytest.approx(-0.7)
    assert result.utilities["collisions"][0, 0] == 0
    assert not result.observation.features[8:, 0].any()


@pytest.mark.parametrize(
    ("name", "params", "composes"),
    [
        ("tests.support.haulage:Haulage", {}, True),
        ("tests.support.haulage:Haulage", {"obeys": False}, False),
        ("tests.support.haulage:BatchedHaulage", {}, True),
        ("concave", {}, False),
    ],
)
def test_check_env_says_whether_agents_can_be_left_out(name, params, composes):
    report = check_environment(EnvConfig(name=name, params=params))
    assert (report.ok, report.composes) == (True, composes)


def test_check_env_fails_a_file_whose_composition_would_be_ignored(capsys, tmp_path):
    config = haulage("Haulage")
    config["mainlands"]["other"] = config["mainlands"]["fleet"] | {
        "env": {"params": {"obeys": False}}
    }
    status, output, _ = command(capsys, "check-env", written(tmp_path / "a.yml", config))
    first, second = output.split("For mainlands.other")
    assert status == 1
    assert "No problems" in first
    assert "Problem (composition)" in second
