"""The wrapper that applies `env.max_steps` to any batched environment."""

from dataclasses import replace

import torch
from torch import Tensor

from algatross.core.errors import ConfigError
from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Transition, Wrapper


class TimeLimit(Wrapper):
    """Truncates each world's episode after `max_steps`."""

    def __init__(self, inner: BatchedEnv, max_steps: int) -> None:
        super().__init__(inner)
        self.spec = replace(inner.spec, max_steps=max_steps)
        self.capturable = inner.capturable
        self._steps = torch.zeros(self.num_worlds, dtype=torch.int64, device=self.device)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        self._steps = self._steps * (False if where is None else ~where)
        return self.inner.reset(seeds, where)

    def step(self, actions: Tensor) -> Transition:
        result = self.inner.step(actions)
        self._steps += 1
        timed_out = self._steps >= self.spec.max_steps
        alive = result.observation.alive
        truncated = (timed_out if alive is None else timed_out & alive) & ~result.terminated
        return replace(result, truncated=result.truncated | truncated, done=result.done | timed_out)


def with_time_limit(source: EnvSource, max_steps: int | None) -> EnvSource:
    """Return `source` with its episodes truncated after `max_steps`, if that is given.

    Raises ConfigError if the environment always ends its episodes sooner.
    """
    if max_steps is None or max_steps == source.spec.max_steps:
        return source
    if max_steps > source.spec.max_steps:
        raise ConfigError(
            f"the task ends its own episodes after {source.spec.max_steps} steps, so {max_steps} "
            "cannot be reached. Raise its own limit under env.params, or remove this key.",
            ("env", "max_steps"),
        )
    return replace(
        source,
        spec=replace(source.spec, max_steps=max_steps),
        make=lambda worlds, device, render: TimeLimit(
            source.make(worlds, device, render), max_steps
        ),
    )
