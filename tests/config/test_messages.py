"""A wrong name of a component is reported as that, and not as some other mistake."""

import pytest

from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import orchard


@pytest.mark.parametrize("unit", ["", "mainlands.harvest."])
@pytest.mark.parametrize("slot", ["selection", "variation", "migration", "topology"])
def test_an_unknown_name_in_a_block_of_settings_is_an_unknown_component(unit, slot):
    with pytest.raises(InputError, match=f": {unit}{slot}.name: unknown {slot} 'mine'") as caught:
        prepare_job(orchard(), [f"{unit}{slot}={{name: mine}}"])
    assert "package.module:Class" in str(caught.value)
    assert "under env" not in str(caught.value)


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ("moiam", "unknown algorithm 'moiam'. Did you mean 'moaim'"),
        ("no_one:Mine", "cannot import"),
    ],
)
@pytest.mark.parametrize(
    "settings",
    [{"env": "momaland/mobeach_v0"}, {"reward": {"aples": 1}}],
    ids=["no utility named reward", "misspelt utility"],
)
def test_an_unknown_algorithm_is_not_reported_as_an_unknown_utility(algorithm, message, settings):
    with pytest.raises(InputError, match=f"^config: algorithm: {message}"):
        prepare_job(orchard(algorithm=algorithm, **settings))
