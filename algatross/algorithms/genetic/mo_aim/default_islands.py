"""Makes islands for a config that names none, from its agent types and objectives."""

from collections import defaultdict
from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.island_sizes import (
    SMALL,
    fill_in,
    fit_named_islands,
    fit_warm_up,
)
from algatross.algorithms.genetic.mo_aim.mainlands.planning import list_fed_mainlands
from algatross.config.base import Component, make_safe_name
from algatross.config.evolution import IslandConfig, inherit
from algatross.config.schema import Config
from algatross.core.protocol import EnvSource
from algatross.core.rollout import TEAM_SIZE
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import EnvSources
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask

_EPISODES = 16
_MINOR_WEIGHT = 0.01
"""The weight of the other objectives, on an island that favours one."""
_SMALL_SHARE = 0.05
_ONE_CANDIDATE = (Component(name="gaussian", params={"batch_size": 1}),)
"""These islands do little, since refinement trains on the same utilities with fewer steps."""


def settle_islands(config: Config, sources: EnvSources) -> Config:
    """Give a new run islands if it has none and needs some, and size them by `epoch_steps`.

    Their sizes go in at the top level, where a resume's overrides can reach them.
    """
    if config.islands or not (islands := _make_islands(config, sources)):
        return fit_named_islands(config)
    share = {"island_share": _SMALL_SHARE} if config.epoch_steps else {}
    config = fill_in(config, SMALL | share | {"emitters": _ONE_CANDIDATE})
    return fit_warm_up(config.model_copy(update={"islands": islands}))


def _make_islands(config: Config, sources: EnvSources) -> dict[str, IslandConfig]:
    """For each type of each mainland, make one island that favours each objective.

    Weights are per unit of an objective's size under random play, so its scale does not matter.
    """
    islands: dict[str, IslandConfig] = {}
    for name in list_fed_mainlands(config):
        mainland, key = config.mainlands[name], ("mainlands", name)
        spec = (source := sources.open(key)).spec
        types = validation.find_team_types(spec, mainland.team, (*key, "team"))
        seats = sorted(a for agent_type in types for a in spec.types[agent_type])
        specs = validation.resolve_objectives(
            spec, mainland.objectives, seats, (*key, "objectives")
        )
        sums = [validation.ObjectiveSpec(x.utility, x.positions, inputs=x.inputs) for x in specs]
        units = [each.sign for each in mainland.objectives.values()] / _measure_sizes(source, sums)
        shaping = inherit(mainland, config, ["shaping"]).shaping
        no_reward = {TEAM_SIZE} - {*spec.utilities}
        for agent_type in types:
            for favoured, objective in enumerate(mainland.objectives):
                if specs[favoured].utility in no_reward and len(specs) > 1:
                    continue
                weights = units * np.where(np.arange(len(units)) == favoured, 1, _MINOR_WEIGHT)
                reward: dict[str, float] = defaultdict(float)
                for each, weight in zip(specs, weights, strict=True):
                    # An island's reward is linear, which a function is not.
                    if not each.inputs and each.utility not in no_reward:
                        reward[each.utility] += weight
                for utility, weight in shaping.get(agent_type, {}).items():
                    reward[utility] += weight * np.abs(weights).sum()
                island = make_safe_name(
                    f"{agent_type}_{objective}", [*islands, *config.mainlands], 24
                )
                rounded = {utility: float(f"{x:.3g}") for utility, x in reward.items()}
                islands[island] = IslandConfig(
                    plays=agent_type, reward=rounded or {spec.utilities[0]: 1.0}, env=mainland.env
                )
    return islands


def _measure_sizes(
    source: EnvSource, objectives: list[validation.ObjectiveSpec]
) -> NDArray[np.float64]:
    """Return the root mean square of each objective under random play, or 1 if that is 0."""
    task = EvalTask(RolloutSpec(range(len(source.spec.agents)), {}, _EPISODES, 0), objectives)
    with closing(VecEnvCache(source, torch.device("cpu"))) as envs:
        sizes = np.sqrt(np.square(task.run(envs).episodes[0]).mean(0))
    return np.where(sizes > 0, sizes, 1)
