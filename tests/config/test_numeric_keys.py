"""Whatever number a key is given, the run either works or is refused under that key's name."""

import typing

import pytest

import algatross
from algatross.config.off_policy import OffPolicySettings
from algatross.config.reference import iterate_settings
from algatross.core.errors import InputError, RunError
from algatross.experiments.jobs import prepare_job
from tests.support.configs import in_scratch_folder  # noqa: F401
from tests.support.games import duel

# A run takes time in proportion to each of these, so a huge value is only planned.
LENGTHS = (
    *("epochs", "max_env_steps", "epoch_steps", "_iterations", "updates", "updates_per_epoch"),
    *("gradient_steps", "rollout_steps"),
)
NAMES = {"islands": "one", "mainlands": "rows", "units": "rows", "objectives": "reward"}
BY_LEARNER = {
    "qmix": ("epsilon", "sequence_steps", "td_lambda"),
    "hatrpo": ("max_kl",),
    "hatd3": ("noise", "policy_delay"),
    "hasac": tuple(OffPolicySettings.model_fields),
}


def is_numeric(annotation):
    return annotation in (int, float) or (
        typing.get_origin(annotation) in (typing.Annotated, typing.Union, tuple, type(int | None))
        and any(map(is_numeric, typing.get_args(annotation)))
    )


def fill_in_names(key):
    for block, name in NAMES.items():
        key = key.replace(f"{block}.<name>", f"{block}.{name}")
    return key.replace("<name>", "cost")


def make_config(key):
    """Return a tiny run that reads the key."""
    config = duel(noise=1.0, epochs=1, refinement={"updates": 1})
    config["islands"] = {"one": {"plays": "rows_type"}, "two": {"plays": "columns_type"}}
    if "constraints" in key:
        config["mainlands"]["rows"]["constraints"] = {"cost": {"max": 1e40}}
    if key.startswith("early_stopping"):
        config["early_stopping"] = {"metric": "rows/hypervolume"}
    if key.startswith(("n_weights", "ols_", "weights")):
        config["mainlands"]["rows"]["objectives"]["cost"] = "min"
        return config | {"algorithm": "momappo"}
    if key.startswith("self_play"):
        config["env"].pop("types")
        return config | {"algorithm": "ippo", "opponents": {"agent_1": {"earlier": "agent_0"}}}
    for learner, names in BY_LEARNER.items():
        if key.startswith("learner.") and any(name in key for name in names):
            small = {"num_envs": 4, "rollout_steps": 4, "updates_per_epoch": 2}
            small |= {} if learner == "hatrpo" else {"warmup_steps": 4, "batch_size": 4}
            env = {"name": "concave"} if learner == "hatd3" else config["env"]
            return config | {"algorithm": learner, "learner": small, "env": env, "mainlands": {}}
    return config


KEYS = [
    fill_in_names(each.key)
    for each in iterate_settings()
    if is_numeric(each.field.annotation) and not each.key.startswith("warm_start")
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.sample(12)
def test_a_number_runs_or_is_refused_by_name(key):
    for value in ("-1", "0", "1e-30", "100000", "1e10", "1e30"):
        is_long = key.endswith(LENGTHS) and float(value) > 9
        is_slow = value == "100000" and key != "threads"
        try:
            if is_long or is_slow:
                prepare_job(make_config(key), [f"{key}={value}"])
            else:
                algatross.train(make_config(key), [f"{key}={value}"], progress=False)
        except (InputError, RunError) as error:
            assert key.rpartition(".")[2] in str(error), value  # noqa: PT017


def test_there_are_keys_of_every_block():
    assert {"threads", "selection.tournament", "learner.lr", "coevolution.hall_size"} < {*KEYS}


@pytest.mark.parametrize("key", ["selection.tournament", "migration.tournament"])
def test_a_huge_tournament_runs(key):
    assert (algatross.train(make_config(key), [f"{key}=1e10"]) / "epoch-0001").exists()


def test_long_episodes_are_blamed_on_their_length():
    config = {
        "algorithm": "ippo",
        "env": {"name": "simple_spread", "params": {"max_cycles": 10**10}},
    }
    with pytest.raises(InputError, match=r"env\.params\.max_cycles: .* episodes of 10,000,000,000"):
        prepare_job(config)
    with pytest.raises(InputError, match=r"threads: .*1024"):
        prepare_job(config, ["threads=100000"])
