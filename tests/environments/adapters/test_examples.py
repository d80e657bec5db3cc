"""The environments in examples/environments, opened from their own YAML files."""

import json
from pathlib import Path

import pytest
import yaml
from pettingzoo.test import api_test, parallel_api_test
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

import algatross
from algatross.config.environment import EnvConfig
from algatross.environments.adapters.rllib import as_rllib_env
from algatross.environments.checker import check_environment
from examples.environments.foraging import Foraging
from examples.environments.level_based_foraging import LevelBasedForaging
from examples.environments.nim import Nim
from examples.environments.signalling import Signalling
from tests.support.playing import opened

FOLDER = Path(__file__).parents[3] / "examples/environments"
EXAMPLES = sorted(FOLDER.glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_passes_the_checker_and_has_the_utilities_that_it_trains_on(example):
    config = yaml.safe_load(example.with_suffix(".yml").read_text())
    report = check_environment(EnvConfig(**config["env"]))
    assert (report.problems, report.notes) == ((), ())
    assert set(config.get("reward", ["reward"])) <= set(report.spec.utilities)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_examples_pass_their_own_libraries_checks():
    parallel_api_test(Foraging())
    parallel_api_test(LevelBasedForaging())
    api_test(Nim())
    check_multiagent_environments(Signalling())


def test_level_based_foraging_pays_a_hand_worked_episode():
    env, east, load = LevelBasedForaging(), 4, 5
    env.reset(seed=0)
    game, paid = env.game, []
    game.field[:] = 0
    game.field[3, 3] = game.field[6, 6] = sum(player.level for player in game.players)
    game.players[0].position, game.players[1].position = (3, 1), (2, 3)
    game._gen_valid_moves()
    for action in (east, load):
        _, rewards, _, _, infos = env.step({"forager_0": action, "forager_1": load})
        paid.append([sum(rewards.values()), *([*each.values()] for each in infos.values())])
    # After the team's reward come each forager's moves, approach and first tries.
    assert paid == [[0, [1, 1, 0], [0, 0, 1]], [0.5, [0, 0, 1], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("name", "make"),
    [("foraging", Foraging), ("nim", Nim), ("signalling", Signalling), ("rendezvous", None)],
)
def test_an_example_trains_and_its_team_plays_the_bare_environment(name, make, tmp_path):
    short = ["max_env_steps=1", "learner.updates_per_epoch=1", "learner.num_envs=4"]
    settings = [*short, "ray.address=inline", f"log_dir={tmp_path}"]
    run = algatross.train(FOLDER / f"{name}.yml", settings, progress=False)
    assert json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["env_steps"] > 0

    env = make() if make else as_rllib_env(opened("examples.environments.rendezvous:Rendezvous"))
    started = env.reset(seed=0)
    seen = started[0] if started else {env.agent_selection: env.observe(env.agent_selection)}
    actions = algatross.load_team(run).act(seen, started[1] if started else env.infos)
    assert actions.keys() == seen.keys()
    space = env.get_action_space if isinstance(env, MultiAgentEnv) else env.action_space
    assert all(space(agent).contains(action) for agent, action in actions.items())
