"""Lets a plugin define an objective, as any function of an episode's totals."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real

import torch
from torch import Tensor

from algatross.core.errors import ConfigError, RunError, describe_unknown
from algatross.environments.utilities import check_registration

ObjectiveFunction = Callable[[Mapping[str, float]], float]
_registered: dict[str, ObjectiveFunction] = {}


def register_objective(name: str, function: ObjectiveFunction) -> None:
    """Add an objective that is a function of an episode's totals, such as a product or a ratio.

    Call this in a module that `plugins` lists, and use the name in `objectives` or `constraints` as
    you would a utility's. A team's score is the function's mean over episodes.

    Args:
        name: The objective's name, which must be a Python identifier.
        function: Takes a dict with one episode's total of every utility, and returns a number. A
            total is the sum over time and the mean over the team, unless the objective's `time`,
            `discount`, `agents` or `of` say otherwise.

    Raises:
        InputError: If the name is not valid or belongs to another function, or if `function` cannot
            be called.

    Example:
        This is high only if the team gathers both resources in the same episode::

            algatross.register_objective("balance", lambda x: min(x["ore"], x["timber"]))
    """
    check_registration("objective", name, function, _registered)
    _registered[name] = function


def find_registered(names: Iterable[str]) -> dict[str, ObjectiveFunction]:
    """Return the registered functions that are among `names`."""
    return {name: _registered[name] for name in names if name in _registered}


def merge_registered(functions: Mapping[str, ObjectiveFunction]) -> None:
    """Add the functions that another process registered. Those registered here take priority."""
    _registered.update({**functions, **_registered})


def list_registered() -> list[str]:
    """Return the names of the registered objectives."""
    return list(_registered)


def apply_function(name: str, utilities: Sequence[str], totals: Tensor) -> Tensor:
    """Return the (N,) values of the objective `name`, given the (U, N) totals of N episodes."""
    values = []
    for row in totals.T.tolist():
        given = dict(zip(utilities, row, strict=True))
        try:
            value = _registered[name](given)
        except Exception as error:
            if isinstance(error, KeyError) and error.args and error.args[0] not in given:
                problem = describe_unknown("utility", str(error.args[0]), utilities)
                raise ConfigError(f"The objective '{name}' reads an {problem}") from error
            raise RunError(f"The objective '{name}' raised {error!r} for {given}.") from error
        value = value.item() if getattr(value, "ndim", None) == 0 else value  # type: ignore[attr-defined]
        if not isinstance(value, Real) or not math.isfinite(value):
            raise RunError(
                f"The objective '{name}' returned {value!r} for {given}. Return a finite number."
            )
        values.append(float(value))
    return torch.tensor(values, dtype=totals.dtype, device=totals.device)
