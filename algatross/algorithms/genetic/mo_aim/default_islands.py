"""Islands for a config that names none, from its agent types and objectives."""

from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.config.base import safe_name
from algatross.config.evolution import IslandConfig, IslandSettings
from algatross.config.schema import Config
from algatross.core.protocol import EnvSource
from algatross.environments.runners import VecEnvCache
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask

_EPISODES = 16
_LESSER = 0.01
"""The weight of the other objectives, on an island that favours one."""
_SMALL = {
    "seats": "all",
    "emitters": {"name": "gaussian", "params": {"batch_size": 1}},
    "archive_size": 6,
    "fitness_episodes": 8,
}
"""Unless the config sets them. Refinement trains on the same utilities, with fewer steps."""


def with_default_islands(config: Config, source: EnvSource) -> Config:
    """Their size goes in at the top level, where a resume's overrides can reach it."""
    small = IslandSettings.model_validate(_SMALL)
    unset = {name: getattr(small, name) for name in _SMALL.keys() - config.model_fields_set}
    return config.model_copy(update={**unset, "islands": _islands(config, source)})


def _islands(config: Config, source: EnvSource) -> dict[str, IslandConfig]:
    """For each type of each mainland, one that favours each objective.

    Weights are per unit of an objective's size under random play, so its scale does not matter.
    """
    spec = source.spec
    islands: dict[str, IslandConfig] = {}
    for name, mainland in config.mainlands.items():
        key = ("mainlands", name)
        types = validation.team_types(spec, mainland.team, (*key, "team"))
        seats = sorted(a for kind in types for a in spec.types[kind])
        objective_specs = validation.resolve_objectives(
            spec, mainland.objectives, seats, (*key, "objectives")
        )
        signs = [objective.sign for objective in mainland.objectives.values()]
        units = signs / _sizes(
            source, [validation.ObjectiveSpec(m.utility, m.positions) for m in objective_specs]
        )
        for kind in types:
            for favoured, objective in enumerate(mainland.objectives):
                reward = dict.fromkeys(
                    (objective_spec.utility for objective_spec in objective_specs), 0.0
                )
                for number, (objective_spec, unit) in enumerate(
                    zip(objective_specs, units, strict=True)
                ):
                    reward[objective_spec.utility] += unit * (1 if number == favoured else _LESSER)
                own = safe_name(f"{kind}_{objective}", [*islands, *config.mainlands], 24)
                rounded = {utility: float(f"{x:.3g}") for utility, x in reward.items()}
                islands[own] = IslandConfig(plays=kind, reward=rounded)
    return islands


def _sizes(
    source: EnvSource, objective_specs: list[validation.ObjectiveSpec]
) -> NDArray[np.float64]:
    """The root mean square of each over episodes of random play, or 1 if that is 0."""
    with closing(VecEnvCache(source, torch.device("cpu"))) as worlds:
        rollout = RolloutSpec(range(len(source.spec.agents)), {}, _EPISODES, 0)
        sizes = np.sqrt(
            np.square(EvalTask(rollout, objective_specs).run(worlds).episodes[0]).mean(0)
        )
    return np.where(sizes > 0, sizes, 1)
