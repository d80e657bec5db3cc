"""Decides whether a run uses a GPU, and how many worlds it then trains in by default.

The limits here are estimates from the cost of launching kernels. They have not been measured.
"""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch

from algatross.algorithms.base import Plan
from algatross.algorithms.learners.policy_mapping import find_learner
from algatross.algorithms.memory import UnitMemory
from algatross.backends.cuda import probe
from algatross.backends.cuda.numerics import check_precision
from algatross.backends.cuda.probe import Gpu
from algatross.config import registry
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key
from algatross.core.protocol import EnvSource
from algatross.distributed.child_processes import ChildProcess
from algatross.environments.sources import EnvSources

# A GPU should pay with this many worlds in a batch that it steps, or so many weights in a network.
_FEWEST_WORLDS, _FEWEST_WEIGHTS = 1024, 300_000
# The default batch on a GPU is as large as this, but leaves a budget room for so many updates.
_MOST_WORLDS, _FEWEST_UPDATES = 4096, 500
_POPULATION = 8
"""About this many learners train at once in a run with mainlands."""
_TOO_SMALL = (
    "Training on the CPU, which should be faster for so small a batch and such networks. To use "
    "the GPU, set `device: cuda`."
)


@dataclass(frozen=True)
class DeviceChoice:
    """Whether a run may use a GPU, with its config as that changes it and notes for the user."""

    config: Config
    may_use_gpu: bool = False
    gpu_memory: int = 0
    """The bytes of the GPU, if it is this machine's."""
    notes: tuple[str, ...] = ()


def choose_device(
    sources: EnvSources, is_local: bool, has_mainlands: bool, is_new: bool
) -> DeviceChoice:
    """Choose a run's device. The GPUs of a cluster are tried later, by the servers that get them.

    Raises:
        ConfigError: The config asks for `cuda`, and this machine's GPU cannot be used.
    """
    config, is_auto = sources.config, sources.config.device == "auto"
    if config.device == "cpu" or config.algorithm.name == "rllib_ppo":
        return DeviceChoice(config)
    if is_auto and is_local and not torch.cuda.device_count():
        return DeviceChoice(config)
    source, learners = sources.open(), _POPULATION if has_mainlands else 1
    sized = config
    if is_new and (is_local or not is_auto) and (has_mainlands or _is_on_policy(config)):
        sized = _size_batch(config, source, learners)
    if not _should_pay(sized, source, learners):
        return DeviceChoice(config, notes=(_TOO_SMALL,) * is_local)
    gpu = _try_local_gpu(config) if is_local else Gpu()
    if gpu.fault:
        return DeviceChoice(config, notes=(explain_fault(config.device, gpu),))
    note = f"To fill the GPU, learner.num_envs is {sized.learner.num_envs}."
    return DeviceChoice(sized, True, gpu.memory, (note,) * (sized is not config))


def check_precisions(plan: Plan, device: str) -> None:
    """Raise ConfigError if any learner of a plan asks for a precision that `device` lacks."""
    if "learner.precision" in plan.used_settings:
        blocks: dict[Key, Any] = {(): plan.config}
        for kind in sorted(plan.used_settings & {"islands", "mainlands", "learners"}):
            blocks |= {(kind, name): unit for name, unit in getattr(plan.config, kind).items()}
        for key, block in blocks.items():
            check_precision(block.learner.precision, torch.device(device), key)


def _try_local_gpu(config: Config) -> Gpu:
    """Try this machine's GPU. Under Ray a child process does, so the driver holds none of it."""
    if config.ray.address == "inline" or not torch.cuda.device_count():
        return probe.try_gpu()
    with closing(ChildProcess()) as child:
        return child.call(probe.try_gpu)


def explain_fault(device: str, gpu: Gpu) -> str:
    """Return the note that a GPU cannot be used, or under `device: cuda` raise ConfigError."""
    if device == "cuda":
        message = f"there is no GPU that torch can use. {gpu.fault}. Or use cpu or auto."
        raise ConfigError(message, ("device",))
    return f"Training on the CPU, since the GPU cannot be used. {gpu.fault}."


def _is_on_policy(config: Config) -> bool:
    return "buffer_size" not in find_learner(config.algorithm.name).settings


def _size_batch(config: Config, source: EnvSource, learners: int) -> Config:
    """Raise the default `learner.num_envs` for a GPU, if the GPU can then be filled."""
    is_given = any("num_envs" in x.learner.model_fields_set for x in [config, *_list_units(config)])
    if is_given or not source.on_device:
        return config
    worlds = _MOST_WORLDS
    if config.max_env_steps:
        fitting = config.max_env_steps // (config.learner.rollout_steps * _FEWEST_UPDATES)
        worlds = min(worlds, 2 ** fitting.bit_length() // 2)
    if worlds < _FEWEST_WORLDS or config.epoch_steps:
        return config
    learner = config.learner.model_copy(update={"num_envs": worlds // learners})
    return config.model_copy(update={"learner": learner})


def _should_pay(config: Config, source: EnvSource, learners: int) -> bool:
    """Return whether a GPU should be faster than a CPU, or has been asked for."""
    ray, spec = config.ray, source.spec
    if config.device == "cuda" or any(ray.get_reservation(x).gpus for x in ["", *ray.units]):
        return True
    units = [UnitMemory(config, spec, (), own) for own in [None, *_list_units(config)]]
    worlds = max(unit.settings.learner.num_envs for unit in units) * learners
    is_large = any(
        unit.actor_weights >= _FEWEST_WEIGHTS
        or not registry.is_built_in("network", unit.settings.policy.actor.name)
        for unit in units
    )
    has_pictures = any(codec.images for codec in spec.observation_codecs)
    return (source.on_device and worlds >= _FEWEST_WORLDS) or is_large or has_pictures


def _list_units(config: Config) -> list[Any]:
    return [*config.islands.values(), *config.mainlands.values(), *config.learners.values()]
