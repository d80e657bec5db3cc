"""What an experiment needs of any algorithm: a plan, and a trainer that plays its epochs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from algatross.algorithms.memory import Need
from algatross.config.environment import EnvConfig
from algatross.config.schema import Config
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.distributed.executor import Executor
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.sources import EnvSources
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.front import Front
from algatross.runs.warm_start import Scope


class Trainer(Protocol):
    """Plays a run's epochs, one at a time."""

    def restore(self, snapshot: Snapshot | None) -> None:
        """Go back to the end of an epoch, or with no snapshot to before epoch 0."""

    def evolve(self) -> EpochReport:
        """Play the next epoch."""

    def close(self) -> None:
        """Stop any servers, and close their environments."""


@dataclass(frozen=True)
class Plan:
    """A config that has been checked against its environment. It is plain data, for any process."""

    config: Config
    external_teams: Mapping[str, Front]
    """The teams of other runs that the config names, by the label of their reference."""
    worker_context: WorkerContext
    scores: Mapping[str, int] = field(kw_only=True)
    """The metrics that say how good the run is, each with 1 if more is better and otherwise -1."""
    used_settings: frozenset[str] = field(kw_only=True)
    """The dotted keys that it reads, besides those of every run. A block stands for its keys."""
    unused_entries: tuple[str, ...] = field(default=(), kw_only=True)
    """Single entries that it has no use for, in blocks that it does read."""
    cpu_only: bool = field(default=False, kw_only=True)
    needs_state: bool = field(default=True, kw_only=True)
    """Whether anything in the run may read the environment's global state."""
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """Messages to show the user before training."""

    def get_env(self, unit: str) -> EnvConfig:
        """Return the environment in which the unit of this name plays."""
        return self.config.env

    def list_objectives(self) -> dict[str, dict[str, ObjectiveSpec]]:
        """Return what the teams of each mainland are scored on, by the objective's name."""
        return {}


@dataclass(frozen=True)
class AlgorithmSpec:
    """Everything that differs from one value of `algorithm` to another."""

    plan: Callable[[Config, EnvSources, Mapping[str, Front], WorkerContext], Plan]
    """Checks a config against its environment, and raises ConfigError for what is wrong."""
    start: Callable[[Any, Executor], Trainer]
    """Starts the servers for a plan."""
    check_resume: Callable[[Any, Config, Snapshot], None]
    """Raises ConfigError if a plan cannot go on from a snapshot that an earlier config made."""
    estimate_memory: Callable[[Config, EnvSources], Sequence[Need]]
    complete_config: Callable[[Config, EnvSources], Config] = lambda config, _: config
    """Fills in the defaults that depend on the environment."""
    warm_start: Scope = "team"
    has_mainlands: bool = False
    """Whether it reads `mainlands` and finds a front, rather than training a single team."""
