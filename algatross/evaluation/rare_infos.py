"""A longer search for the infos that a config names, but that opening its task did not show."""

from collections.abc import Iterable, Sequence
from contextlib import closing

import torch

from algatross.config.environment import EnvConfig
from algatross.core.protocol import EnvSource
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import Opponent, RolloutSpec

_WORLDS, _STRETCH, _STRETCHES = 8, 32, 20


def find_rare_infos(
    config: EnvConfig, source: EnvSource, named: Iterable[str], plugins: Sequence[str]
) -> list[str]:
    """Those of the utilities `named` that `source` lacks, and some 5,000 random steps show."""
    missing = [name for name in dict.fromkeys(named) if name not in source.spec.utilities]
    if not missing or not source.reads_infos:
        return []
    wider = config.model_copy(update={"info_keys": (*config.info_keys, *missing), "workers": 1})
    with closing(VecEnvCache(open_environment(wider, plugins), torch.device("cpu"))) as worlds:
        everyone: dict[int, Opponent] = dict.fromkeys(range(len(worlds.spec.agents)), "random")
        controllers = RolloutSpec((), everyone, _WORLDS, 0).make_opponents(worlds, 1)
        collector, seen = RolloutCollector(worlds.batch(_WORLDS), controllers, 0, missing), set()
        for _ in range(_STRETCHES):
            values = collector.collect(_STRETCH).utilities
            seen |= {name for u, name in enumerate(missing) if values[:, u].any()}
            if len(seen) == len(missing):
                break
    return sorted(seen)
