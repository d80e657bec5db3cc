"""What an experiment needs of any algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from algatross.algorithms.placement import Inline
from algatross.config.schema import Config
from algatross.errors import ConfigError, Key
from algatross.processes import Surroundings
from algatross.runs.fronts import Front
from algatross.runs.snapshot import EpochReport, Snapshot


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
    guests: Mapping[str, Front]
    """The teams of other runs, by their reference's label."""
    surroundings: Surroundings
    unused: tuple[str, ...] = field(default=(), kw_only=True)
    """Single entries that it has no use for, in blocks that it reads."""

    @abstractmethod
    def start(self, placement: Inline) -> Trainer: ...

    @abstractmethod
    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        """Raise ConfigError if this plan cannot go on from a snapshot that `before` made."""

    @abstractmethod
    def used_settings(self) -> set[str]:
        """The dotted keys that it reads, besides every run's. A block stands for its keys."""

    def start_one(self, server: Callable[..., Trainer], placement: Inline) -> Trainer:
        """Start a trainer that works alone, and takes this plan and its device."""
        gpus, cpus = min(self.gpus(placement), 1), min(self.config.threads, placement.cpus())
        return placement.start(server, self, "cuda" if gpus else "cpu", cpus=cpus, gpus=gpus)

    def gpus_here(self) -> int:
        """On this machine, whose hardware is also checked against `learner.precision`."""
        gpus = self.gpus(Inline())
        if "learner.precision" in (used := self.used_settings()):
            import torch

            from algatross.gpu.numerics import check_precision

            device = torch.device("cuda" if gpus else "cpu")
            blocks: dict[Key, Any] = {(): self.config}
            for kind in sorted(used & {"islands", "mainlands", "learners"}):
                blocks |= {(kind, name): x for name, x in getattr(self.config, kind).items()}
            for key, block in blocks.items():
                check_precision(block.learner.precision, device, key)
        return gpus

    def gpus(self, placement: Inline) -> int:
        """How many of the GPUs at hand may be used."""
        gpus = 0 if self.config.device == "cpu" else placement.gpus()
        if self.config.device == "cuda" and not gpus:
            raise ConfigError("there is no GPU that torch can use. Use cpu or auto.", ("device",))
        return gpus
