"""Lets a plugin define a utility, which is computed from the steps of any environment."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
    """What a utility function is given: one step of B worlds with A agents.

    The function must not change these tensors. See `register_utility` for an example.
    """

    spec: EnvSpec
    """The agents, in the order of the agent axis, and their spaces."""
    before: Tensor
    """The (O, A, B) flat observations on which the agents acted."""
    actions: Tensor
    """The (D, A, B) flat actions. They are zero for an agent that did not act."""
    after: Tensor
    """The (O, A, B) flat observations after the step. If an episode ended, they are its last."""
    utilities: Mapping[str, Tensor]
    """The environment's own (A, B) utilities for this step."""


UtilityFunction = Callable[[UtilityInput], Tensor]
_registered: dict[str, UtilityFunction] = {}


def register_utility(name: str, function: UtilityFunction) -> None:
    """Add a utility to every environment, for use in rewards and objectives.

    Call this in a module that `plugins` lists. The function runs only if the config uses its name.

    Args:
        name: The utility's name, which must be a Python identifier.
        function: Takes a `UtilityInput`, and returns an (A, B) tensor with a value for each agent
            in each world. It should keep no state, because it serves several batches in turn.

    Raises:
        InputError: If the name is not valid or belongs to another function, or if `function` cannot
            be called.

    Example:
        A particle's observation begins with its velocity, so this is its speed::

            algatross.register_utility("speed", lambda step: step.after[:2].norm(dim=0))
    """
    check_registration("utility", name, function, _registered)
    _registered[name] = function


def find_registered(names: Iterable[str]) -> dict[str, UtilityFunction]:
    """Return the registered functions that are among `names`, to send to another process."""
    return {name: _registered[name] for name in names if name in _registered}


def merge_registered(functions: Mapping[str, UtilityFunction]) -> None:
    """Add the functions that another process registered. Those registered here take priority."""
    _registered.update({**functions, **_registered})


def check_registration(
    kind: str, name: str, function: Callable[..., Any], taken: Mapping[str, Callable[..., Any]]
) -> None:
    """Raise ConfigError unless a user's function can be registered under this name."""
    if not (isinstance(name, str) and name.isidentifier()):
        article = "an" if kind == "objective" else "a"
        raise ConfigError(
            f"{name!r} cannot name {article} {kind}. Use letters, digits and underscores."
        )
    if not callable(function):
        raise ConfigError(f"The {kind} '{name}' needs a function, but was given {function!r}.")
    if name in taken and not _is_redefinition(taken[name], function):
        raise ConfigError(f"The {kind} '{name}' is already registered. Choose another name.")


def _is_redefinition(old: Callable[..., Any], new: Callable[..., Any]) -> bool:
    """Return whether `new` is `old` defined again, as by a reload or a notebook cell."""
    origins = [(f.__module__, getattr(f, "__qualname__", "<unnamed>")) for f in (old, new)]
    return old is new or (origins[0] == origins[1] and not origins[0][1].endswith(">"))


class WithUtilities(Wrapper):
    """A wrapper that adds the results of utility functions to each step's utilities."""

    def __init__(self, inner: BatchedEnv, functions: Mapping[str, UtilityFunction]) -> None:
        super().__init__(inner)
        self.spec = replace(inner.spec, utilities=(*inner.spec.utilities, *functions))
        self._functions = functions

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        self._observation = self.inner.reset(seeds, where)
        return self._observation

    def step(self, actions: Tensor) -> Transition:
        before, result = self._observation, self.inner.step(actions)
        self._observation = result.observation
        getters = {name: partial(result.utilities.__getitem__, name) for name in result.utilities}
        for name in self._functions:
            getters[name] = partial(self._compute, name, before, actions, result)
        return replace(result, utilities=LazyUtilities(getters))

    def _compute(
        self, name: str, before: Observation, actions: Tensor, result: Transition
    ) -> Tensor:
        """Call the function of the utility `name` on one step, and check its result."""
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
        # An absent agent's features are stale, so discard what was computed from them.
        if before.alive is not None and result.observation.alive is not None:
            value = value.where(before.alive | result.observation.alive, 0)
        return value


def with_registered_utilities(source: EnvSource) -> EnvSource:
    """Return `source` with the utilities that have been registered so far.

    Raises ConfigError if the environment already has a utility with one of their names.
    """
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
