"""A run's environment, as RLlib sees it."""

from contextlib import closing

import pytest

from algatross.core.errors import ConfigError
from algatross.environments.adapters.rllib_registry import find_creator
from algatross.experiments.ray_experiment import RayExperiment
from tests.support.archipelago import orchard, plain, started


def test_an_experiment_registers_its_environment_with_its_parameters():
    env = {"name": "algatross.environments.native.spread:SimpleSpread", "params": {"N": 2}}
    with pytest.raises(ConfigError, match="unknown RLlib environment"):
        find_creator(env["name"])
    RayExperiment(plain(env=env)).register_environments()
    assert find_creator(env["name"])({}).possible_agents == ["agent_0", "agent_1"]


def test_an_island_server_gives_its_environment_with_the_chosen_reward():
    islands = {"lazy": {"plays": "agent", "reward": {"effort": -1}}}
    mainlands = {"pair": {"objectives": {"coverage": "max", "effort": "min"}}}
    env = {"name": "simple_spread", "params": {"N": 2}}
    with closing(started(orchard(env=env, islands=islands, mainlands=mainlands))) as archipelago:
        env = archipelago.servers[0].rllib_env({"effort": -2})
        env.reset(seed=0)
        assert env.step({"agent_0": 1, "agent_1": 0})[1] == {"agent_0": -2, "agent_1": 0}
