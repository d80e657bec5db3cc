"""Has an evaluation's bouts played as Ray tasks."""

from functools import partial
from typing import Any

import torch

from algatross.algorithms.placement import OnRay
from algatross.config.schema import Config
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import Worlds
from algatross.experiments.cluster import placement_from_flag
from algatross.experiments.surroundings import surroundings_of
from algatross.inference.evaluate import Bout, Evaluation, Score
from algatross.processes import Surroundings
from algatross.watchdog import watching

# A worker's environment outlives its task, since making one may take longer than playing in it.
_worlds: dict[str, Worlds] = {}


def scores_at(address: str, evaluation: Evaluation, config: Config) -> list[Score]:
    config = config.model_copy(update={"threads": 1})
    with placement_from_flag(address) as placement:
        if not isinstance(placement, OnRay):
            with watching(config.faults.env_timeout):
                return evaluation.scores()
        setting = surroundings_of(config, address), config
        return evaluation.scores(partial(placement.tasks, _play, setting))


def _play(setting: tuple[Surroundings, Config], bout: Bout) -> Any:
    surroundings, config = setting
    if (name := surroundings.origin + config.env.model_dump_json()) not in _worlds:
        while _worlds:
            _worlds.popitem()[1].close()
        surroundings.adopt()
        _worlds[name] = Worlds(open_environment(config.env, config.plugins), torch.device("cpu"))
    return bout.play(_worlds[name])
