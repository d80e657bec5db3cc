"""Utilities that a plugin computes from what any environment returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from algatross.core.errors import ConfigError, EnvError
from algatross.core.protocol import (
    BatchedEnv,
    EnvSource,
    LazyUtilities,
    Observation,
    Transition,
    Wrapper,
)
from algatross.core.spec import EnvSpec


@dataclass(frozen=True)
class UtilityInput:
    """One step of B worlds with A agents. A utility function reads it and changes nothing."""

    spec: EnvSpec
    """The agents, in the order of the agent axis, and their spaces."""
    before: Tensor
    """(O, A, B): the flat observations on which the agents acted."""
    actions: Tensor
    """(D, A, B): their flat actions. Zero for an agent that did not act."""
    after: Tensor
    """(O, A, B): the flat observations that followed; at the end of an episode, its last."""
    utilities: Mapping[str, Tensor]
    """The environment's own (A, B) utilities for this step."""


UtilityFunction = Callable[[UtilityInput], Tensor]
_registered: dict[str, UtilityFunction] = {}


def register_utility(name: str, function: UtilityFunction) -> None:
    """Offer `function`'s (A, B) result as the utility `name`, in every environment.

    Call it in a module that `plugins` lists. The function runs only if the config uses `name`.
    """
    if not (isinstance(name, str) and name.isidentifier()):
        raise ConfigError(f"{name!r} cannot name a utility. Use letters, digits and underscores.")
    if not callable(function):
        raise ConfigError(f"The utility '{name}' needs a function, but was given {function!r}.")
    if name in _registered and not _is_redefinition(_registered[name], function):
        raise ConfigError(f"The utility '{name}' is already registered. Choose another name.")
    _registered[name] = function


def registered(names: Iterable[str]) -> dict[str, UtilityFunction]:
    return {name: _registered[name] for name in names if name in _registered}


def adopt_registered(functions: Mapping[str, UtilityFunction]) -> None:
    _registered.update({**functions, **_registered})


def _is_redefinition(old: UtilityFunction, new: UtilityFunction) -> bool:
    """Whether a module was reloaded or a notebook cell run again, which is no clash."""
    origins = [(f.__module__, getattr(f, "__qualname__", "<unnamed>")) for f in (old, new)]
    return old is new or (origins[0] == origins[1] and not origins[0][1].endswith(">"))


class WithUtilities(Wrapper):
    """Adds the functions' results to each step's utilities."""

    def __init__(self, inner: BatchedEnv, functions: Mapping[str, UtilityFunction]) -> None:
        super().__init__(inner)
        self.spec = replace(inner.spec, utilities=(*inner.spec.utilities, *functions))
        self._functions = functions

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        self._seen = self.inner.reset(seeds, where)
        return self._seen

    def step(self, actions: Tensor) -> Transition:
        before, result = self._seen, self.inner.step(actions)
        self._seen = result.observation
        recipes = {name: partial(result.utilities.__getitem__, name) for name in result.utilities}
        for name in self._functions:
            recipes[name] = partial(self._compute, name, before, actions, result)
        return replace(result, utilities=LazyUtilities(recipes))

    def _compute(
        self, name: str, before: Observation, actions: Tensor, result: Transition
    ) -> Tensor:
        acting = before.alive if before.acting is None else before.acting
        step = UtilityInput(
            spec=self.inner.spec,
            before=before.features,
            actions=actions if acting is None else actions.where(acting, 0),
            after=result.observation.features,
            utilities=result.utilities,
        )
        try:
            value = self._functions[name](step)
        except Exception as error:
            raise EnvError(f"The utility function '{name}' raised {error!r}.") from error
        shape = (len(self.spec.agents), self.num_worlds)
        if not isinstance(value, Tensor) or value.shape != shape:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value)
            raise EnvError(
                f"The utility function '{name}' returned {found}. Return a torch tensor of shape "
                f"(agents, worlds), here {shape}."
            )
        value = value.to(self.device, torch.float32)
        # An absent agent's features are stale, so whatever was computed from them is void.
        if before.alive is not None and result.observation.alive is not None:
            value = value.where(before.alive | result.observation.alive, 0)
        return value


def with_registered_utilities(source: EnvSource) -> EnvSource:
    """`source` with the utilities registered so far. Raises ConfigError if it has one of them."""
    functions = dict(_registered)
    if not functions:
        return source
    for name in functions:
        if name in source.spec.utilities:
            raise ConfigError(
                f"a plugin registers the utility '{name}', which the environment has already. "
                "Register it under another name.",
                ("plugins",),
            )
    return replace(
        source,
        spec=replace(source.spec, utilities=(*source.spec.utilities, *functions)),
        make=lambda worlds, device, render: WithUtilities(
            source.make(worlds, device, render), functions
        ),
    )
