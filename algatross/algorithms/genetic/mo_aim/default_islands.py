"""Makes islands for a config that names none, from its agent types and objectives."""

from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.planning import list_fed_mainlands
from algatross.config.base import make_safe_name
from algatross.config.evolution import IslandConfig, IslandSettings
from algatross.config.schema import Config
from algatross.core.protocol import EnvSource
from algatross.environments.runners import VecEnvCache
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask

_EPISODES = 16
_MINOR_WEIGHT = 0.01
"""The weight of the other objectives, on an island that favours one."""
_SMALL = {
    "seats": "all",
    "emitters": {"name": "gaussian", "params": {"batch_size": 1}},
    "archive_size": 6,
    "fitness_episodes": 8,
}
"""These islands are small, since refinement trains on the same utilities with fewer steps."""


def add_default_islands(config: Config, source: EnvSource) -> Config:
    """Return the config with islands, if it has none and some mainland takes migrants.

    Their sizes go in at the top level, where a resume's overrides can reach them.
    """
    if config.islands or not (islands := _make_islands(config, source)):
        return config
    small = IslandSettings.model_validate(_SMALL)
    unset = {name: getattr(small, name) for name in _SMALL.keys() - config.model_fields_set}
    if config.epoch_steps:  # The warm-up then takes about as long as an epoch, at most.
        update = len(islands) * config.learner.num_envs * config.learner.rollout_steps
        sizes = {"warmup_iterations": 1, "candidate_updates": min(config.epoch_steps // update, 10)}
        unset |= {name: max(sizes[name], 1) for name in sizes.keys() - config.model_fields_set}
    return config.model_copy(update={**unset, "islands": islands})


def _make_islands(config: Config, source: EnvSource) -> dict[str, IslandConfig]:
    """For each type of each mainland, make one island that favours each objective.

    Weights are per unit of an objective's size under random play, so its scale does not matter.
    """
    spec = source.spec
    islands: dict[str, IslandConfig] = {}
    for name in list_fed_mainlands(config):
        mainland, key = config.mainlands[name], ("mainlands", name)
        types = validation.find_team_types(spec, mainland.team, (*key, "team"))
        seats = sorted(a for agent_type in types for a in spec.types[agent_type])
        specs = validation.resolve_objectives(
            spec, mainland.objectives, seats, (*key, "objectives")
        )
        sums = [validation.ObjectiveSpec(each.utility, each.positions) for each in specs]
        units = [each.sign for each in mainland.objectives.values()] / _measure_sizes(source, sums)
        for agent_type in types:
            for favoured, objective in enumerate(mainland.objectives):
                reward = dict.fromkeys((each.utility for each in specs), 0.0)
                for number, (each, unit) in enumerate(zip(specs, units, strict=True)):
                    reward[each.utility] += unit * (1 if number == favoured else _MINOR_WEIGHT)
                island = make_safe_name(
                    f"{agent_type}_{objective}", [*islands, *config.mainlands], 24
                )
                rounded = {utility: float(f"{x:.3g}") for utility, x in reward.items()}
                islands[island] = IslandConfig(plays=agent_type, reward=rounded)
    return islands


def _measure_sizes(
    source: EnvSource, objectives: list[validation.ObjectiveSpec]
) -> NDArray[np.float64]:
    """Return the root mean square of each objective under random play, or 1 if that is 0."""
    task = EvalTask(RolloutSpec(range(len(source.spec.agents)), {}, _EPISODES, 0), objectives)
    with closing(VecEnvCache(source, torch.device("cpu"))) as envs:
        sizes = np.sqrt(np.square(task.run(envs).episodes[0]).mean(0))
    return np.where(sizes > 0, sizes, 1)
