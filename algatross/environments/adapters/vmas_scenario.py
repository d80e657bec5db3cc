"""Finds a VMAS scenario, and checks its parameters before a world is built."""

import ast
import contextlib
import importlib
import inspect
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from algatross.config import registry
from algatross.config.base import Count, Integer, Number
from algatross.config.messages import explain_error
from algatross.core.errors import ConfigError, describe_unknown

# VMAS imports the old `gym`, which prints advice to migrate that our users cannot act on.
with contextlib.redirect_stderr(io.StringIO()):
    import vmas
    from vmas.simulator.scenario import BaseScenario

DEFAULT_MAX_STEPS = 100
NAME, PARAMS = ("env", "name"), ("env", "params")
SHIPPED: dict[str, str] = {
    name: f"vmas.scenarios.{folder}{name}"
    for folder, names in (
        ("", vmas.scenarios),
        ("mpe.", vmas.mpe_scenarios),
        ("debug.", vmas.debug_scenarios),
    )
    for name in names
}
# The resets of these also change what all worlds share, such as which landmark is the goal.
_SHARED_STATE = (
    *("simple_adversary", "simple_push", "simple_reference", "simple_speaker_listener"),
    "road_traffic",
)
# The adapter sets these arguments of `vmas.make_env` itself. Each has advice for the user.
_RESERVED = {
    "num_envs": "Use learner.num_envs",
    "device": "Use the top-level device",
    "seed": "Use the top-level seed",
    **dict.fromkeys(
        ("dict_spaces", "clamp_actions", "grad_enabled", "terminated_truncated", "wrapper"),
        "Remove it",
    ),
}


@dataclass(frozen=True)
class ScenarioSettings:
    """Holds a VMAS scenario's class with its checked parameters."""

    name: str
    scenario_class: type
    params: Mapping[str, Any]
    continuous_actions: bool
    multidiscrete_actions: bool
    max_steps: int

    @property
    def shipped(self) -> bool:
        """Whether the scenario comes with VMAS, and is not the user's own."""
        return self.scenario_class.__module__ in SHIPPED.values()

    @property
    def separable(self) -> bool:
        """Whether an episode's state is known to lie in tensors with one row per world."""
        return (
            self.shipped and self.scenario_class.__module__.rpartition(".")[2] not in _SHARED_STATE
        )

    @property
    def can_terminate(self) -> bool:
        """Whether the scenario has a `done` of its own, which may end an episode early."""
        return self.scenario_class.done is not BaseScenario.done  # type: ignore[attr-defined]


def _common_settings(
    continuous_actions: bool = True,
    multidiscrete_actions: bool = False,
    max_steps: Count = DEFAULT_MAX_STEPS,
) -> tuple[bool, bool, int]:
    """Declare, by this signature, the parameters that every scenario has."""
    return continuous_actions, multidiscrete_actions, max_steps


def resolve_scenario(scenario: str | type, params: Mapping[str, Any]) -> ScenarioSettings:
    """Find a scenario and check `params`, raising `ConfigError` if either is wrong.

    `scenario` is one of VMAS's names, `package.module:Class`, or a class.
    """
    name = scenario if isinstance(scenario, str) else getattr(scenario, "__name__", repr(scenario))
    found = _find(scenario) if isinstance(scenario, str) else scenario
    if not (inspect.isclass(found) and issubclass(found, BaseScenario)):
        raise ConfigError(
            f"'{name}' must be a subclass of vmas.simulator.scenario.BaseScenario.", NAME
        )
    common = inspect.signature(_common_settings).parameters
    given = {key: value for key, value in params.items() if key in common}
    given = registry.check_params(_common_settings, given, PARAMS)
    if given.get("multidiscrete_actions") and given.setdefault("continuous_actions", False):
        raise ConfigError(
            "actions cannot be both continuous and multi-discrete. Remove one of the two.",
            (*PARAMS, "multidiscrete_actions"),
        )
    scenario_params = {key: value for key, value in params.items() if key not in common}
    for key in filter(_RESERVED.get, scenario_params):
        raise ConfigError(
            f"Algatross sets VMAS's '{key}' itself. {_RESERVED[key]}.", (*PARAMS, key)
        )
    if found.__module__ in SHIPPED.values():
        scenario_params = _check_params(found, scenario_params)
    return ScenarioSettings(name, found, scenario_params, *_common_settings(**given))


def unknown_parameter_error(scenario: type, name: str) -> ConfigError:
    """Build the error for a parameter that `scenario` lacks, with the nearest known name."""
    known = [*_find_defaults(scenario), *inspect.signature(_common_settings).parameters]
    return ConfigError(describe_unknown("parameter", name, known), (*PARAMS, name))


def _find(name: str) -> Any:
    if ":" in name:
        return registry.find("env", name, NAME)
    if name not in SHIPPED:
        hint = " Or give vmas/package.module:Class."
        raise ConfigError(describe_unknown("VMAS scenario", name, SHIPPED) + hint, NAME)
    return importlib.import_module(SHIPPED[name]).Scenario


def _check_params(scenario: type, params: Mapping[str, Any]) -> dict[str, Any]:
    """Check that flags are flags and numbers are numbers. VMAS would take "false" as true."""
    defaults, checked = _find_defaults(scenario), {}
    for name, value in params.items():
        if name not in defaults:
            raise unknown_parameter_error(scenario, name)
        kind = type(defaults[name])
        hint: Any = Any
        if kind is bool:
            hint = bool
        elif kind in (int, float) and value is not None and not isinstance(value, list | tuple):
            is_count = name.startswith(("n_", "num_"))
            hint = Integer if is_count or type(value) is int else Number
        try:
            adapter = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
            checked[name] = adapter.validate_python(value)
        except ValidationError as error:
            raise ConfigError(explain_error(error.errors()[0]), (*PARAMS, name)) from None
    return checked


@cache
def _find_defaults(scenario: type) -> dict[str, Any]:
    """Find a scenario's parameters, with their defaults where those are constants.

    Scenarios declare none. They call `kwargs.pop(name, default)`, so the source is searched.
    """
    found: dict[str, Any] = {}
    for cls in scenario.__mro__:
        try:
            tree = ast.parse(inspect.getsource(inspect.getmodule(cls) or cls))
        except (OSError, TypeError):
            continue
        for node in ast.walk(tree):
            match node:
                case ast.Call(
                    func=ast.Attribute(value=ast.Name(id="kwargs"), attr="pop" | "get"),
                    args=[ast.Constant(value=str(name)), *rest],
                ):
                    constant = rest[0] if rest else None
                    if isinstance(constant, ast.UnaryOp):
                        constant = constant.operand  # Only its type is used.
                    found[name] = constant.value if isinstance(constant, ast.Constant) else None
    return found
