"""Works out the settings with which islands fit a run's budget."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.planning import choose_mainland_uda
from algatross.algorithms.genetic.mo_aim.mainlands.refined_nsga2 import RefinedNSGA2
from algatross.config.evolution import Unit, inherit
from algatross.config.schema import Config

SMALL: dict[str, Any] = {"seats": "all", "archive_size": 6, "fitness_episodes": 8}
"""Islands are this small if they must fit a budget, or if the config names none."""
_MOST_UPDATES, _USUAL_BATCH, _IMMIGRANTS, _JOIN = 10, 4, 2, 0.75


def fit_named_islands(config: Config) -> Config:
    """With `epoch_steps`, make the config's own islands small, and able to lead their mainlands."""
    if not config.epoch_steps or not config.islands:
        return config
    sizes = SMALL | {"immigrants": _IMMIGRANTS}
    blocks: dict[str, Any] = {}
    if any(each.opponents for each in config.islands.values()):
        del sizes["seats"]  # They may be partners of the island's own type.
    if config.migration.name == "tournament":
        blocks["migration"] = fill_in(config.migration, {"join": _JOIN})
    if config.topology.name == "softmax":
        # A topology that learns has not been found to pay, so it has to be asked for.
        is_asked = any(x.topology.model_fields_set for x in [config, *config.mainlands.values()])
        values: dict[str, Any] = {"credit": "migrants"} if is_asked else {"lr": 0.0}
        blocks["topology"] = fill_in(config.topology, values)
    if any(_is_refined(config, name) for name in config.mainlands):
        blocks["refinement"] = fill_in(config.refinement, {"restart": True})
    return fit_warm_up(fill_in(config.model_copy(update=blocks), sizes))


def fit_warm_up(config: Config) -> Config:
    """With `epoch_steps`, size the islands' iterations so that a warm-up takes about an epoch."""
    if not config.epoch_steps:
        return config
    update = 0
    for own in config.islands.values():
        island = inherit(own, config, ["learner", "emitters"])
        sizes = [each.params.get("batch_size") for each in island.emitters]
        candidates = sum(max(x, 1) if type(x) is int else _USUAL_BATCH for x in sizes)
        update += candidates * island.learner.num_envs * island.learner.rollout_steps
    fitting = int(np.clip(config.epoch_steps // update, 1, _MOST_UPDATES))
    return fill_in(config, {"warmup_iterations": 1, "candidate_updates": fitting})


def fill_in(block: Unit, values: Mapping[str, Any]) -> Unit:
    """Return the block with each of the values that it does not set itself."""
    unset = {name: x for name, x in values.items() if name not in block.model_fields_set}
    return block.model_copy(update=unset)


def _is_refined(config: Config, mainland: str) -> bool:
    teams = inherit(config.mainlands[mainland], config, ["refinement"]).refinement.teams
    return teams != 0 and choose_mainland_uda(config, mainland).find_class() is RefinedNSGA2
