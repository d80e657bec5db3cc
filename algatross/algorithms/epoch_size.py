"""Sizes a run's epochs and its evaluations, from its budget of world steps."""

from algatross.config.registry import ALGORITHM_DEFAULTS
from algatross.config.schema import DEFAULT_EPOCHS, Config

EPOCHS_PER_BUDGET = 30
_SIZES = {"island_iterations", "mainland_iterations", "candidate_updates"}
_TEAMS_PER_EPOCH, _CONSTRAINED_EPISODES = 16, 256


def add_epoch_steps(config: Config) -> Config:
    """Size the epochs of a new run by its `max_env_steps`, unless the config sizes them itself."""
    units = [config, *config.mainlands.values()]
    own = ALGORITHM_DEFAULTS.get(config.algorithm.name, {})
    is_sized = (
        config.epoch_steps
        or config.epochs is not None
        or any(getattr(config, x) != own.get(x) for x in config.model_fields_set & _SIZES)
        or any("candidate_updates" in each.model_fields_set for each in config.islands.values())
        or any(unit.learner.updates_per_epoch or unit.refinement.updates for unit in units)
    )
    if not is_sized and config.max_env_steps:
        steps = -(-config.max_env_steps // EPOCHS_PER_BUDGET)
        config = config.model_copy(update={"epoch_steps": steps})
    given = {
        x for unit in units for x in unit.front.model_fields_set | unit.selection.model_fields_set
    }
    if config.epoch_steps and config.mainlands and not given & {"episodes", "steps"}:
        front = config.front.model_copy(
            update={"steps": -(-config.epoch_steps // _TEAMS_PER_EPOCH)}
        )
        config = config.model_copy(update={"front": front})
    return config


def add_constraint_episodes(config: Config) -> Config:
    """Give a new run's constrained mainlands more episodes, so that they need less of a margin."""
    mainlands = dict(config.mainlands)
    for name, own in config.mainlands.items():
        given = own.front.model_fields_set | config.front.model_fields_set
        if own.constraints and "episodes" not in given:
            front = own.front.model_copy(update={"episodes": _CONSTRAINED_EPISODES})
            mainlands[name] = own.model_copy(update={"front": front})
    return (
        config
        if mainlands == config.mainlands
        else config.model_copy(update={"mainlands": mainlands})
    )


def compute_allowance(config: Config, epoch: int, env_steps: int) -> int | None:
    """Return the world steps that an epoch should take, or None if there is no `epoch_steps`.

    Each epoch after the first aims to end at a multiple of `epoch_steps`, so errors do not add up.
    """
    if config.epoch_steps is None:
        return None
    return (
        config.epoch_steps * (round(env_steps / config.epoch_steps) + 1) - env_steps if epoch else 0
    )


def compute_progress(config: Config, epoch: int, env_steps: int) -> float:
    """Return how far a run will have got after an epoch that begins at `env_steps`, from 0 to 1.

    It does not depend on the stopping point, so training for longer changes no earlier epoch.
    """
    if config.epoch_steps is None:
        return min(epoch / DEFAULT_EPOCHS, 1.0)
    return min((round(env_steps / config.epoch_steps) + 1) / EPOCHS_PER_BUDGET, 1.0)
