"""Runs simple_tag and simple_spread on mpe2 itself, for the options that only mpe2 has."""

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


class WithNativeUtilities(Wrapper):
    """Adds the native task's utilities and scripted actions to a task that runs on mpe2.

    `native_env` is never stepped. After each reset and step, mpe2's positions, velocities and
    pushes are copied into it, and it computes the utilities and scripted actions from those.
    """

    def __init__(self, inner: BatchedEnv, native_env: ParticleEnv, spec: EnvSpec) -> None:
        super().__init__(inner)
        self.spec, self._native_env = spec, native_env
        utilities = native_env._utilities
        self._getters = {name: partial(utilities.__getitem__, name) for name in utilities}

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        return self._copy_bodies(self.inner.reset(seeds, where))

    def step(self, actions: Tensor) -> Transition:
        result = self.inner.step(actions)
        from_mpe2 = {name: partial(result.utilities.__getitem__, name) for name in result.utilities}
        return replace(
            result,
            observation=self._copy_bodies(result.observation),
            utilities=LazyUtilities(self._getters | from_mpe2),
        )

    def scripted_actions(self) -> Tensor:
        return self._native_env.scripted_actions()

    def _copy_bodies(self, observation: Observation) -> Observation:
        """Move the state that `MpeBodiesWorld` gave out of `observation`, into the native task."""
        assert observation.state is not None
        native_env, n = self._native_env, self._native_env.n_agents
        bodies = observation.state.view(-1, 2, self.num_worlds).transpose(0, 1)  # (2, E + 2A, B)
        native_env.push = bodies[:, -n:]
        native_env.place(bodies[:, : -2 * n], bodies[:, -2 * n : -n])
        return replace(observation, state=None)


def open_source(
    config: EnvConfig, native: EnvSource, plugins: Sequence[str] = (), retries: int = 0
) -> EnvSource:
    """Open the task of `config` on mpe2. `native` is that task without mpe2's extra options."""
    task = config.name.lower()
    factory = factories.make_library_factory(f"pettingzoo/mpe2.{task}", config.params)
    source = probe.open_source(
        replace(factory, driver=MpeBodiesWorld), config, plugins, retries=retries
    )
    utilities = tuple(dict.fromkeys((*native.spec.utilities, *source.spec.utilities)))
    spec = replace(source.spec, utilities=utilities, state_size=0, scripted=True)

    def make(num_worlds: int, device: torch.device, render: bool = False) -> BatchedEnv:
        native_env = native.make(num_worlds, device, False)
        assert isinstance(native_env, ParticleEnv)
        return WithNativeUtilities(source.make(num_worlds, device, render), native_env, spec)

    options = ", ".join(sorted(MPE2_ONLY & config.params.keys()))
    notes = [
        f"{task} runs on mpe2 itself, one world at a time and much more slowly, because the "
        f"native task has no {options}. All of its utilities remain."
    ]
    if factory.params.get("curriculum"):
        notes.append("Nothing advances mpe2's curriculum, so it stays at its first stage.")
    return replace(source, spec=spec, make=make, notes=(*notes, *source.notes))
