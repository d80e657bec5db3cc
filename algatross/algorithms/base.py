"""What an experiment needs of any algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor, LocalExecutor
from algatross.distributed.resources import Resources
from algatross.distributed.worker_context import WorkerContext
from algatross.policies.front import Front


class Trainer(Protocol):
    def restore(self, snapshot: Snapshot | None) -> None:
        """Go back to the end of an epoch, or to before epoch 0."""

    def evolve(self) -> EpochReport:
        """Play the next epoch."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Plan(ABC):
    """A config that has been checked against its environment. It is plain data, for any process."""

    config: Config
    external_teams: Mapping[str, Front]
    """The teams of other runs, by their reference's label."""
    worker_context: WorkerContext
    unused: tuple[str, ...] = field(default=(), kw_only=True)
    """Single entries that it has no use for, in blocks that it reads."""

    @abstractmethod
    def start(self, executor: Executor) -> Trainer: ...

    @abstractmethod
    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        """Raise ConfigError if this plan cannot go on from a snapshot that `before` made."""

    @abstractmethod
    def used_settings(self) -> set[str]:
        """The dotted keys that it reads, besides every run's. A block stands for its keys."""

    @abstractmethod
    def scores(self) -> dict[str, int]:
        """The metrics that say how good the run is, each with 1 if more is better and else -1."""

    def start_one(self, server: Callable[..., Trainer], executor: Executor) -> Trainer:
        """Start a trainer that works alone, and takes this plan and its device."""
        largest = max(node.cpus for node in executor.nodes().values())
        room = Resources(
            min(self.config.threads, max(int(largest), 1)), min(self.gpus(executor), 1)
        )
        if self.config.ray.reserves:
            (room,) = self.reserved([""], room, executor)
        device = "cuda" if room.gpus else "cpu"
        return executor.start(server, self, device, resources=room)

    def reserved(
        self, units: Sequence[str], default: Resources, executor: Executor
    ) -> list[Resources]:
        """What the config asks for each unit, if there is room for that."""
        rooms = []
        for own in map(self.config.ray.reservation, units):
            if own.gpus and not default.gpus and (executor.remote or self.config.device == "cpu"):
                raise ConfigError(
                    f"there is no GPU for {self.config.algorithm} with `device: "
                    f"{self.config.device}`. Remove this, or change the device or the cluster.",
                    ("ray", "gpus_per_unit" if self.config.ray.gpus_per_unit else "units"),
                )
            if own.gpus == 0 and self.config.device == "cuda":
                message = "a unit with no GPU runs on the CPU. Use auto, or give each unit one."
                raise ConfigError(message, ("device",))
            cpus = default.cpus if own.cpus is None else own.cpus
            rooms.append(
                Resources(cpus, own.gpus if own.gpus is not None and default.gpus else default.gpus)
            )
        return list(executor.grant(rooms))

    def gpus_here(self) -> int:
        """On this machine, whose hardware is also checked against `learner.precision`."""
        gpus = self.gpus(LocalExecutor())
        if "learner.precision" in (used := self.used_settings()):
            import torch

            from algatross.backends.cuda.numerics import check_precision

            device = torch.device("cuda" if gpus else "cpu")
            blocks: dict[Key, Any] = {(): self.config}
            for kind in sorted(used & {"islands", "mainlands", "learners"}):
                blocks |= {(kind, name): x for name, x in getattr(self.config, kind).items()}
            for key, block in blocks.items():
                check_precision(block.learner.precision, device, key)
        return gpus

    def gpus(self, executor: Executor) -> int:
        """How many of the GPUs at hand may be used."""
        gpus = 0 if self.config.device == "cpu" else executor.gpus()
        if self.config.device == "cuda" and not gpus:
            raise ConfigError("there is no GPU that torch can use. Use cpu or auto.", ("device",))
        return gpus
