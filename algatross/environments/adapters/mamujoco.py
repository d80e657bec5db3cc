"""Finds the tasks of multi-agent MuJoCo, as Gymnasium-Robotics has them."""

import contextlib
import importlib.util
import io
import logging
from collections.abc import Mapping
from typing import Any

from algatross.config import registry
from algatross.core.errors import ConfigError, describe_unknown
from algatross.environments.adapters.factories import EnvFactory, explain_import_error

_NAME = ("env", "name")
# Each robot's ways of being divided among agents. The many-segment robots take any `NxM`.
_DIVISIONS = {
    "Ant": ("2x4", "2x4d", "4x2"),
    "CoupledHalfCheetah": ("1p1",),
    "HalfCheetah": ("2x3", "6x1"),
    "Hopper": ("3x1",),
    "Humanoid": ("9|8",),
    "HumanoidStandup": ("9|8",),
    "ManySegmentAnt": ("2x3",),
    "ManySegmentSwimmer": ("10x2",),
    "Pusher": ("3p",),
    "Reacher": ("2x1",),
    "Swimmer": ("2x1",),
    "Walker2d": ("2x3",),
}


def make_factory(name: str, params: Mapping[str, Any]) -> EnvFactory:
    """Make the factory of `mamujoco/<robot>-<division>`, such as `mamujoco/HalfCheetah-2x3`."""
    short = name.partition("/")[2]
    robot, _, division = short.partition("-")
    robot = next((each for each in _DIVISIONS if each.lower() == robot.lower()), "")
    if not (division in _DIVISIONS.get(robot, ()) or (robot.startswith("Many") and division)):
        known = [f"{each}-{x}" for each, divisions in _DIVISIONS.items() for x in divisions]
        raise ConfigError(describe_unknown("mamujoco task", short, known), _NAME)
    if importlib.util.find_spec("gymnasium_robotics") is None:
        raise ConfigError(
            f"'{name}' needs Gymnasium-Robotics, which is not installed. Run: pip install "
            "gymnasium-robotics",
            _NAME,
        )
    try:
        function = _import_environment()
    except ImportError as error:
        raise explain_import_error(name, error) from error
    fixed = {"scenario": robot, "agent_conf": division}
    checked = registry.check_params(function, params, ("env", "params"), supplied=fixed)
    return EnvFactory(name, _make, fixed | checked)


def _make(**params: Any) -> Any:
    make = _import_environment()
    import mujoco

    # MuJoCo would warn of the robots' own files for every copy, and log that in the working folder.
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
    try:
        return make(**params)
    finally:
        mujoco.set_mju_user_warning(before)


def _import_environment() -> Any:
    with contextlib.redirect_stderr(io.StringIO()):  # It prints news of its other tasks.
        from gymnasium_robotics import mamujoco_v1

    return mamujoco_v1.parallel_env
