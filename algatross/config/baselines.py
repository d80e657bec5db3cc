"""The settings of the multi-objective baselines."""

from typing import Annotated, Literal

from algatross.config.base import AnyCase, Count, Settings
from algatross.config.evolution import Algorithm


class SweepSettings(Settings):
    """The settings of `momappo`."""

    sweep_algorithm: Algorithm = Algorithm(name="mappo")
    """What `momappo` trains for each weight vector: `mappo`, `ippo`, `happo`, `hatrpo`, `haa2c`,
    `cleanrl_ppo`, or an on-policy subclass of `algatross.Learner`."""
    weights: Annotated[Literal["uniform", "ols"], AnyCase] = "uniform"
    """How `momappo` chooses its weight vectors: evenly spread, or by optimistic linear support."""
    n_weights: Count | None = None
    """The number of weight vectors that train at once on each mainland. By default there are three
    for each objective."""
    ols_interval_epochs: Count = 2
    """The number of epochs of training between one choice of corner weights and the next."""
