"""The settings of the multi-objective baselines."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from algatross.config.base import Count, NonNegative, Settings
from algatross.config.evolution import Algorithm
from algatross.core.errors import describe_unknown

WeightVectors = Annotated[tuple[tuple[NonNegative, ...], ...], Field(min_length=1)]


def _check_weights(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Give one message for a bad value, rather than one for each form that it might have had."""
    try:
        return validate(value.lower() if isinstance(value, str) else value)
    except ValidationError:
        if isinstance(value, str):
            raise ValueError(
                describe_unknown("way to choose weights", value, ["uniform", "ols"])
            ) from None
        raise ValueError(
            "give uniform, ols, or lists of weights of 0 or more, as in `[[1, 0], [0.7, 0.3]]`."
        ) from None


class SweepSettings(Settings):
    """The settings of `momappo`."""

    sweep_algorithm: Algorithm = Algorithm(name="mappo")
    """What `momappo` trains for each weight vector: `mappo`, `ippo`, `happo`, `hatrpo`, `haa2c`,
    `cleanrl_ppo`, or an on-policy subclass of `algatross.Learner`."""
    weights: Annotated[Literal["uniform", "ols"] | WeightVectors, WrapValidator(_check_weights)] = (
        "uniform"
    )
    """The weight vectors of `momappo`. `uniform` spreads them evenly, and `ols` chooses them by
    optimistic linear support. They may also be listed, as in `[[1, 0], [0.7, 0.3]]`, in the order
    of the objectives. A weight applies to an objective in units of its range."""
    n_weights: Count | None = None
    """The number of weight vectors that train at once on each mainland. By default there are three
    for each objective."""
    ols_interval_epochs: Count = 2
    """The number of epochs of training between one choice of corner weights and the next."""
