"""`max_env_steps` sizes a run's epochs, so that every algorithm ends close to it."""

from dataclasses import replace

import pytest
import torch
import yaml

import algatross
from algatross.environments.randomness import uniform
from algatross.experiments.jobs import prepare_job
from algatross.runs.folder import RunFolder
from tests.support.archipelago import digest, reports, started
from tests.support.concave import Treasure

BUDGET = 45_000


def spread(algorithm, **changes):
    config = {"algorithm": algorithm, "env": "simple_spread", "max_env_steps": BUDGET}
    config |= {"ray": {"address": "inline"}, "device": "cpu", "policy": {"hidden": [8]}}
    config |= {"ckpt_interval_epochs": 100, "plot_interval_epochs": 0}
    if algorithm in ("moaim", "momappo", "nsga2"):
        config["mainlands"] = {"m": {"objectives": {"coverage": "max", "effort": "min"}}}
    return config | changes


@pytest.mark.parametrize(
    "config",
    [
        *map(spread, ["moaim", "nsga2", "ippo"]),
        spread("momappo", max_env_steps=200_000),
        spread("moaim", max_env_steps=200_000, islands={"own": {"plays": "agent"}}),
        pytest.param(spread("hasac"), marks=pytest.mark.slow),
        pytest.param(spread("rllib_ppo"), marks=pytest.mark.slow),
    ],
    ids=lambda config: config["algorithm"],
)
def test_a_run_has_ten_epochs_or_more_and_ends_within_5_percent(config, tmp_path):
    run, budget = algatross.train(config | {"log_dir": str(tmp_path)}), config["max_env_steps"]
    last = RunFolder(run).metrics()[-1]
    assert last["epoch"] >= 10
    assert budget <= last["env_steps"] <= 1.05 * budget
    assert yaml.safe_load((run / "config.yml").read_text())["epoch_steps"] == -(-budget // 30)


@pytest.mark.parametrize("setting", ["epochs=3", "learner.updates_per_epoch=2"])
def test_a_config_that_sizes_its_own_epochs_keeps_them(setting):
    assert prepare_job(spread("ippo"), [setting]).config.epoch_steps is None


def test_a_number_of_episodes_that_is_given_is_not_cut():
    assert prepare_job(spread("moaim")).config.front.steps == 94
    assert prepare_job(spread("moaim"), ["front.episodes=64"]).config.front.steps is None


class Loiter(Treasure):
    """An episode takes one step if the agent digs at once, and 200 if it never does."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.spec, self.draws = replace(self.spec, max_steps=200), torch.zeros(num_worlds)

    def reset(self, seeds, where=None):
        draws = uniform(seeds, 1)[0]
        self.draws = draws if where is None else draws.where(where, self.draws)
        return super().reset(seeds, where)

    def pay(self, actions):
        digs = (actions[0, 0] == 1) & (self.clock == 0)
        return digs + self.draws / 100, ~digs / 200, digs


def test_teams_whose_episodes_are_far_longer_than_expected_keep_to_the_budget():
    mainlands = {"m": {"objectives": {"first": "max", "second": "max"}}}
    config = spread("moaim", env=f"{__name__}:Loiter", mainlands=mainlands, max_env_steps=None)
    played = reports(config, "epoch_steps=6000", "learner.num_envs=8", "learner.lr=0.02", epochs=8)
    assert max(each.metrics["m/steps/proposals"] for each in played) < 3000


def test_islands_take_turns_to_keep_to_their_share():
    def measure_share(share):
        first, *later = reports(
            spread("moaim", max_env_steps=200_000), f"island_share={share}", epochs=8
        )
        total = later[-1].snapshot.env_steps - first.snapshot.env_steps
        return 1 - sum(each.metrics["m/steps"] for each in later) / total

    assert 0 < measure_share(0.15) < 0.25 < measure_share(0.6)


def test_a_run_that_is_sized_by_its_budget_resumes_exactly():
    *_, middle, last = (each.snapshot for each in reports(spread("moaim"), epochs=3))
    assert digest(started(spread("moaim"), snapshot=middle).evolve().snapshot) == digest(last)
