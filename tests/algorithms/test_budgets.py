"""`max_env_steps` sizes a run's epochs, so that every algorithm ends close to it."""

import pytest
import yaml

import algatross
from algatross.experiments.jobs import prepare_job
from algatross.runs.folder import RunFolder
from tests.support.archipelago import digest, reports, started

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
