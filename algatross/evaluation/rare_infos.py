"""Looks for `info` entries that a config names, but that the first short probe did not see."""

from collections.abc import Iterable, Sequence
from contextlib import closing

import torch

from algatross.config.environment import EnvConfig
from algatross.core.protocol import EnvSource
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.mixture import Opponent

_WORLDS, _ROLLOUT_STEPS, _ROLLOUTS = 8, 32, 20


def find_rare_infos(
    config: EnvConfig, source: EnvSource, named: Iterable[str], plugins: Sequence[str]
) -> list[str]:
    """Return the `named` utilities that `source` lacks, but that about 5,000 random steps show."""
    missing = [name for name in dict.fromkeys(named) if name not in source.spec.utilities]
    if not missing or not source.reads_infos:
        return []
    wider = config.model_copy(update={"info_keys": (*config.info_keys, *missing), "workers": 1})
    with closing(VecEnvCache(open_environment(wider, plugins), torch.device("cpu"))) as envs:
        everyone: dict[int, Opponent] = dict.fromkeys(range(len(envs.spec.agents)), "random")
        controllers = RolloutSpec((), everyone, _WORLDS, 0).make_opponents(envs, 1)
        collector, seen = RolloutCollector(envs.batch(_WORLDS), controllers, 0, missing), set()
        for _ in range(_ROLLOUTS):
            values = collector.collect(_ROLLOUT_STEPS).utilities
            seen |= {name for u, name in enumerate(missing) if values[:, u].any()}
            if len(seen) == len(missing):
                break
    return sorted(seen)
