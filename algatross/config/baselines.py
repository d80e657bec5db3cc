"""The settings of the multi-objective baselines."""

from typing import Annotated, Any, Literal

from algatross.config.base import AnyCase, Count, Settings
from algatross.config.evolution import Algorithm

ALGORITHM_DEFAULTS: dict[str, dict[str, Any]] = {
    # The schema's own suit trained networks, which need far gentler variation than random ones.
    "nsga2": {
        "variation": {"mutation": 1.0, "sigma": 0.05},
        "n_teams": 32,
        "mainland_iterations": 5,
    },
}
"""By algorithm: the defaults that differ from the schema's."""


class SweepSettings(Settings):
    sweep_algorithm: Algorithm = "mappo"
    """What `momappo` trains for each weight vector: `mappo`, `ippo`, `happo`, `hatrpo` or
    `haa2c`."""
    weights: Annotated[Literal["uniform", "ols"], AnyCase] = "uniform"
    """How `momappo` chooses its weight vectors: evenly spread, or by optimistic linear support."""
    n_weights: Count | None = None
    """The weight vectors that train at once on each mainland. By default three per objective."""
    ols_interval_epochs: Count = 2
    """Epochs of training between one choice of corner weights and the next."""
