"""Divides a run's budget of world steps into epochs."""

from algatross.config.schema import Config

EPOCHS_PER_BUDGET = 30
_SIZES = ("island_iterations", "mainland_iterations", "candidate_updates")
_MOST_CAUGHT_UP = 1.25
"""An epoch that makes up for earlier short ones is at most this many times `epoch_steps`."""


def add_epoch_steps(config: Config) -> Config:
    """Size the epochs of a new run by its `max_env_steps`, unless the config sizes them itself."""
    units = [config, *config.mainlands.values()]
    is_sized = (
        config.epoch_steps
        or config.epochs is not None
        or config.model_fields_set.intersection(_SIZES)
        or any("candidate_updates" in each.model_fields_set for each in config.islands.values())
        or any(unit.learner.updates_per_epoch or unit.refinement.updates for unit in units)
    )
    if is_sized or config.max_env_steps is None:
        return config
    return config.model_copy(update={"epoch_steps": -(-config.max_env_steps // EPOCHS_PER_BUDGET)})


def compute_allowance(config: Config, epoch: int, env_steps: int) -> int | None:
    """Return the world steps that an epoch should take, or None if there is no `epoch_steps`.

    Epoch n aims to end at n times `epoch_steps`, so it makes up for what earlier ones have missed.
    """
    if config.epoch_steps is None:
        return None
    most = round(_MOST_CAUGHT_UP * config.epoch_steps)
    return min(max(epoch * config.epoch_steps - env_steps, 0), most)
