"""simple_tag and simple_spread on mpe2 itself, for the options that only mpe2 has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from algatross.config.environment import EnvConfig
from algatross.core.protocol import (
    BatchedEnv,
    EnvSource,
    LazyUtilities,
    Observation,
    Transition,
    Wrapper,
)
from algatross.core.spec import EnvSpec
from algatross.environments.adapters import factories, probe
from algatross.environments.adapters.quirks import MpeBodiesWorld
from algatross.environments.native.particles import MPE2_ONLY, ParticleEnv


class Shadowed(Wrapper):
    """Puts mpe2's bodies into the native twin, which gives the utilities and scripted actions."""

    def __init__(self, inner: BatchedEnv, twin: ParticleEnv, spec: EnvSpec) -> None:
        super().__init__(inner)
        self.spec, self._twin = spec, twin
        native = twin._utilities
        self._recipes = {name: partial(native.__getitem__, name) for name in native}

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        return self._follow(self.inner.reset(seeds, where))

    def step(self, actions: Tensor) -> Transition:
        result = self.inner.step(actions)
        own = {name: partial(result.utilities.__getitem__, name) for name in result.utilities}
        return replace(
            result,
            observation=self._follow(result.observation),
            utilities=LazyUtilities(self._recipes | own),
        )

    def scripted_actions(self) -> Tensor:
        return self._twin.scripted_actions()

    def _follow(self, observation: Observation) -> Observation:
        assert observation.state is not None
        twin, n = self._twin, self._twin.n_agents
        bodies = observation.state.view(-1, 2, self.num_worlds).transpose(0, 1)  # (2, E + 2A, B)
        twin.push = bodies[:, -n:]
        twin.place(bodies[:, : -2 * n], bodies[:, -2 * n : -n])
        return replace(observation, state=None)


def open_source(config: EnvConfig, native: EnvSource, plugins: Sequence[str] = ()) -> EnvSource:
    """The task of `config` on mpe2. `native` is that task without the options it lacks."""
    task = config.name.lower()
    factory = factories.from_library(f"pettingzoo/mpe2.{task}", config.params)
    source = probe.open_source(replace(factory, driver=MpeBodiesWorld), config, plugins)
    utilities = tuple(dict.fromkeys((*native.spec.utilities, *source.spec.utilities)))
    spec = replace(source.spec, utilities=utilities, state_size=0, scripted=True)

    def make(num_worlds: int, device: torch.device, render: bool = False) -> BatchedEnv:
        twin = native.make(num_worlds, device, False)
        assert isinstance(twin, ParticleEnv)
        return Shadowed(source.make(num_worlds, device, render), twin, spec)

    options = ", ".join(sorted(MPE2_ONLY & config.params.keys()))
    notes = [
        f"{task} runs on mpe2 itself, one world at a time and much more slowly, because the "
        f"native task has no {options}. All of its utilities remain."
    ]
    if factory.params.get("curriculum"):
        notes.append("Nothing advances mpe2's curriculum, so it stays at its first stage.")
    return replace(source, spec=spec, make=make, notes=(*notes, *source.notes))
