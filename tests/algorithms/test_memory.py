import pytest

import algatross
from algatross.algorithms.memory import estimate_peak
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.commands import QUICK, launch

SPREAD = {
    "algorithm": "ippo",
    "env": "simple_spread",
    "device": "cpu",
    "ray": {"address": "inline"},
}


@pytest.mark.parametrize(
    ("config", "setting"),
    [
        (SPREAD, "learner.num_envs=1e12"),
        (SPREAD, "learner.rollout_steps=1e12"),
        (SPREAD, "policy.hidden=[4e6, 4e6]"),
        (SPREAD, "front.episodes=1e12"),
        (SPREAD | {"algorithm": "hasac"}, "learner.buffer_size=1e12"),
        (QUICK, "n_teams=1e12"),
        (QUICK, "archive_size=1e12"),
        (QUICK, "islands.hunter.learner.num_envs=1e12"),
    ],
)
def test_what_cannot_fit_is_refused_by_the_setting_to_lower(config, setting, tmp_path):
    key = setting.partition("=")[0]
    with pytest.raises(InputError, match=rf": {key}: the run needs at least .* GiB .* Lower this"):
        algatross.train(config, [setting, f"log_dir={tmp_path}"])
    assert list(tmp_path.iterdir()) == []


def test_the_limit_can_be_stated():
    with pytest.raises(InputError, match=r"memory_gb has 1\.0"):
        prepare_job(SPREAD, ["learner.num_envs=1e5", "memory_gb=1"])
    assert (
        prepare_job(SPREAD, ["learner.num_envs=1e12", "memory_gb=1e9"]).config.learner.num_envs
        == 1e12
    )


@pytest.mark.system
@pytest.mark.slow
def test_the_estimate_is_below_what_a_run_takes_and_of_its_order(tmp_path):
    learner = {"num_envs": 16_000, "updates_per_epoch": 1, "sgd_epochs": 1}
    config = SPREAD | {"epochs": 1, "log_dir": str(tmp_path), "plot_interval_epochs": 0}
    script = f"""
import algatross
for sets in (["learner.num_envs=16"], []):
    algatross.train({config | {"learner": learner}}, sets)
    # The peak that getrusage gives starts at the parent's.
    print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""
    small, large = map(int, launch("-c", script).communicate()[0].split())
    assert 1 < (large - small) / estimate_peak(prepare_job(config | {"learner": learner}).needs) < 5
