"""Teams train on what the config asks for: functions of totals, shaping and listed weights."""

import numpy as np
import pytest

from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.policies.front import Front
from tests.support.archipelago import reports
from tests.support.dial import dial

BOTH = {"up": "max", "down": "max"}
ONLY_TRAINING = ["refinement.imitations=0", "variation.mutation=0", "variation.crossover=0"]


@pytest.mark.parametrize("algorithm", ["moaim", "momappo"])
def test_a_registered_function_is_trained_on(algorithm):
    config = dial(algorithm, objectives={"near_a_quarter": "max"})
    first, *_, last = reports(config, *ONLY_TRAINING, epochs=15)
    assert first.metrics["m/best/near_a_quarter"] < -0.1
    assert last.metrics["m/best/near_a_quarter"] > -0.02


@pytest.mark.parametrize("algorithm", ["moaim", "momappo"])
def test_shaping_is_trained_on_but_never_scored(algorithm):
    """The shaping pays more for turning the dial down than the objective does for turning it up."""
    plain = dial(algorithm, objectives={"up": "max"})
    shaped = dial(algorithm, shaping={"setter": {"down": 3}})
    usual, turned = (reports(x, *ONLY_TRAINING, epochs=8)[-1].metrics for x in (plain, shaped))
    assert usual["m/best/up"] > 0.95
    assert 0.2 < turned["m/best/up"] < 0.6


@pytest.mark.parametrize(
    ("shaping", "message"), [({"seter": {"up": 1}}, "setter"), ({"setter": {"upp": 1}}, "'up'")]
)
def test_bad_shaping_is_refused(shaping, message):
    with pytest.raises(InputError, match=message):
        prepare_job(dial(shaping=shaping))


def test_shaping_is_reported_as_unused_where_nothing_trains():
    (note,) = prepare_job(dial("nsga2", shaping={"setter": {"up": 1}})).notes
    assert "shaping" in note


def test_momappo_trains_listed_weights_and_blends_between_them():
    config = dial("momappo", objectives=BOTH) | {"weights": [[3, 0], [0, 1]]}
    last = reports(config, epochs=10)[-1].snapshot.mainlands["m"]
    assert last.arrays["search.weights"].tolist() == [[1, 0], [0, 1]]
    settings = np.sort(Front.from_record(last).scores[:, 0])
    assert settings[[0, -1]] == pytest.approx([0, 1], abs=0.02)
    assert np.diff(settings).max() < 0.1
    alone = reports(config, "refinement.blends=0", epochs=10)[-1]
    assert alone.metrics["m/front_size"] < len(settings) / 2


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([[1, 0], [1]], "vector 2 needs a weight for each objective"),
        ([[0, 0]], "at least one above 0"),
        ([[1, -1]], "lists of weights of 0 or more"),
        ([1, 0], "lists of weights"),
        ("unifrom", "uniform"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        prepare_job(dial("momappo", objectives=BOTH) | {"weights": weights})
