"""Finds the wrappers that `env.wrappers` names, checks them, and puts them round an environment."""

import importlib
import importlib.util
import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from algatross.config import registry
from algatross.config.base import Component
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.environments.adapters.copies import describe_error
from algatross.environments.adapters.drivers import find_driver_of
from algatross.environments.adapters.gymnasium_worlds import GymnasiumWorld
from algatross.environments.adapters.turns import TurnWorld
from algatross.environments.adapters.worlds import ParallelWorld, RLlibWorld, World

# The base class of the wrappers of each API, and the API's name in messages.
_BASES: dict[tuple[str, str], tuple[type[World], str]] = {
    ("gymnasium.core", "Wrapper"): (GymnasiumWorld, "Gymnasium"),
    ("pettingzoo.utils.wrappers.base_parallel", "BaseParallelWrapper"): (ParallelWorld, "parallel"),
    ("pettingzoo.utils.wrappers.base", "BaseWrapper"): (TurnWorld, "turn-based"),
}
# A bare name is looked for in these modules, among the wrappers that fit the environment.
_MODULES = (
    *("gymnasium.wrappers", "mo_gymnasium.wrappers", "pettingzoo.utils.wrappers"),
    *("momaland.utils.parallel_wrappers", "momaland.utils.aec_wrappers", "supersuit"),
)
_SUPERSUIT_NAME = re.compile(r"(?!.*vec)\w+_v\d+")  # Its other functions make vector environments.


@dataclass(frozen=True)
class WrapperCall:
    """One checked entry of `env.wrappers`. It can be sent to another process."""

    name: str
    function: Callable[..., Any]
    params: Mapping[str, Any]


def resolve_wrapper(component: Component, env: Any, key: Key) -> WrapperCall:
    """Return the call that puts the wrapper `component` round environments like `env`."""
    name, driver = component.name, find_driver_of(env)
    if driver is RLlibWorld:
        raise ConfigError("no wrapper fits an RLlib environment. Remove this key.", key[:-1])
    if ":" in name:
        found = registry.find("env", name, (*key, "name"))
    else:
        found = _find_by_bare_name(name, driver, (*key, "name"))
    if not _is_from_supersuit(found, name):
        wanted = _find_api(found)
        if wanted is None:
            raise ConfigError(
                f"'{name}' is not a wrapper. Name one of Gymnasium, MO-Gymnasium, PettingZoo, "
                "MOMAland or SuperSuit, or a subclass of gymnasium.Wrapper or of PettingZoo's "
                "BaseParallelWrapper or BaseWrapper.",
                (*key, "name"),
            )
        if wanted[0] is not driver:
            actual = next(api for each, api in _BASES.values() if each is driver)
            raise ConfigError(
                f"'{name}' wraps {wanted[1]} environments, and this is a {actual} one. Name a "
                "wrapper of that kind.",
                (*key, "name"),
            )
    first = list(inspect.signature(found).parameters)[:1]
    params = registry.check_params(found, component.params, (*key, "params"), supplied=first)
    return WrapperCall(name, found, _convert_arrays(found, params))


def wrap_first(env: Any, call: WrapperCall, params: Mapping[str, Any], key: Key) -> Any:
    """Wrap the first copy of an environment, and turn a failure into a ConfigError at `key`."""
    try:
        return call.function(env, **params)
    except Exception as error:
        raise ConfigError(
            f"making '{call.name}' raised {describe_error(error)}. Check its params, and that it "
            "suits this environment.",
            key,
        ) from error


def _find_by_bare_name(name: str, driver: type[World] | None, key: Key) -> Any:
    fitting: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for module in _MODULES:
        if name in fitting:
            break
        for each, value in _list_members(module).items():
            api = _find_api(value)
            if _is_from_supersuit(value, each) or (api and api[0] is driver):
                fitting.setdefault(each, value)
            elif api:
                others.setdefault(each, value)
    if found := fitting.get(name) or others.get(name):
        return found
    if _SUPERSUIT_NAME.fullmatch(name) and not importlib.util.find_spec("supersuit"):
        raise ConfigError(
            f"'{name}' needs SuperSuit, which is not installed. Run: pip install supersuit", key
        )
    message = describe_unknown("wrapper", name, sorted(fitting))
    raise ConfigError(f"{message} Or give package.module:Class.", key)


def _list_members(name: str) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return vars(importlib.import_module(name))
    except ImportError:  # Most of these libraries are optional.
        return {}


def _find_api(found: Any) -> tuple[type[World], str] | None:
    bases = [(base.__module__, base.__name__) for base in getattr(found, "__mro__", ())]
    return next((_BASES[base] for base in bases if base in _BASES), None)


def _is_from_supersuit(found: Any, name: str) -> bool:
    """Tell whether `found` is one of SuperSuit's wrappers, which are not classes."""
    is_named_so = bool(_SUPERSUIT_NAME.fullmatch(name.rpartition(":")[2]))
    return is_named_so and str(getattr(found, "__module__", "")).startswith("supersuit.")


def _convert_arrays(target: Callable[..., Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Turn lists into arrays or tuples where a parameter needs them, since YAML has neither."""
    parameters = inspect.signature(target).parameters
    converted = dict(params)
    for name, value in params.items():
        if isinstance(value, list) and name in parameters:
            if re.search("ndarray|NDArray", str(parameters[name].annotation)):
                converted[name] = np.array(value)
            elif name == "shape":
                converted[name] = tuple(value)
    return converted
