"""Settings that never change what is learnt: placement, faults, logging and what is kept."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from algatross.config.base import (
    AnyCase,
    Component,
    Count,
    Name,
    Natural,
    NonNegative,
    Number,
    OneOrMany,
    Positive,
    Settings,
)


class Reservation(Settings):
    """What one unit reserves on Ray."""

    cpus: NonNegative | None = None
    """By default `ray.cpus_per_unit`."""
    gpus: NonNegative | None = None
    """By default `ray.gpus_per_unit`."""


class RayConfig(Settings):
    """Where the work runs. It never changes the result."""

    address: Annotated[str, Field(min_length=1)] = "local"
    """`local` starts a private Ray on loopback. `inline` uses no Ray. Anything else is the address
    of a running cluster."""
    island_servers: Count | None = None
    """Actors that share the islands and mainlands. By default as many as the cores allow."""
    cpus_per_unit: NonNegative | None = None
    """Give each island and mainland, or the one learner, an actor that reserves this many CPUs.
    By default `threads`, or a share of the cores if they are too few."""
    gpus_per_unit: NonNegative | None = None
    """Likewise for GPUs, whole or a share of one. A unit with 0 runs on the CPU."""
    units: dict[Name, Reservation] = Field(default_factory=dict)
    """Islands and mainlands that reserve other amounts, by name."""
    files: Annotated[tuple[str, ...], OneOrMany] = ()
    """Data files or folders under the working directory to send to a cluster's workers. Your
    modules are sent without being listed."""

    @property
    def reserves(self) -> bool:
        """Whether each unit has an actor of its own."""
        return bool(self.units) or (self.cpus_per_unit, self.gpus_per_unit) != (None, None)

    def reservation(self, unit: str) -> Reservation:
        own = self.units.get(unit, Reservation())
        return Reservation(
            cpus=self.cpus_per_unit if own.cpus is None else own.cpus,
            gpus=self.gpus_per_unit if own.gpus is None else own.gpus,
        )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.reserves and self.island_servers:
            raise ValueError(
                "cpus_per_unit, gpus_per_unit and units give each unit an actor of its own, so "
                "island_servers cannot be set too. Remove one."
            )
        for own in map(self.reservation, ["", *self.units]):
            for amount in (own.cpus, own.gpus):
                if amount and (amount < 1e-4 or (amount > 1 and amount % 1)):
                    raise ValueError(
                        f"Ray cannot reserve {amount:g} CPUs or GPUs. Give a whole number, or a "
                        "share from 0.0001 to 1."
                    )
        return self


class FaultConfig(Settings):
    """What happens when a worker or a node is lost, or an environment hangs."""

    retries: Natural = 3
    """How often one epoch is played again before the run fails."""
    env_timeout: Positive = 300.0
    """Seconds that making, resetting or stepping the environment may take."""
    start_timeout: Positive = 600.0
    """Seconds that Ray may take to find room for the actors and start them."""


class RetentionConfig(Settings):
    """Which checkpoints stay. By default all do."""

    last: Count | None = None
    """Keep this many of the latest. It is 2 if only `every_epochs` is set."""
    every_epochs: Count | None = None
    """Also keep those whose epoch is a multiple of this."""

    def dropped(self, epochs: list[int]) -> list[int]:
        """Of the saved epochs, in order."""
        if self.last is None and self.every_epochs is None:
            return []
        older = epochs[: -(self.last or 2)]
        return [each for each in older if not self.every_epochs or each % self.every_epochs]


class EarlyStoppingConfig(Settings):
    """Ends a run that has stopped improving, or is good enough."""

    metric: str | None = None
    """A key of `metrics.jsonl`, such as `prey/hypervolume`."""
    goal: Annotated[Literal["max", "min"], AnyCase] | None = None
    """Which direction is better. Hypervolumes, fitnesses, returns and objectives know their own."""
    patience: Count | None = None
    """Stop after this many epochs with no new best. By default 5, unless `target` is set."""
    min_delta: NonNegative = 0.0
    """A new best must beat the last by more than this."""
    target: Number | None = None
    """Stop as soon as the metric reaches this."""


class WatchingSettings(Settings):
    loggers: Annotated[tuple[Component, ...], OneOrMany] = (Component(name="tensorboard"),)
    """`tensorboard`, `wandb`, or subclasses of `algatross.Logger`."""
    callbacks: Annotated[tuple[Component, ...], OneOrMany] = ()
    """Subclasses of `algatross.Callback`."""
    early_stopping: EarlyStoppingConfig = EarlyStoppingConfig()
    """Off until it has a `metric`."""
    plot_interval_epochs: Natural = 1
    """The least epochs between checkpoints that get plots. The last always does. 0 draws none."""
    video_interval_epochs: Natural = 0
    """Likewise for a video of each island and mainland."""
    video_format: Annotated[Literal["gif", "mp4"], AnyCase] = "gif"
    """Of those videos."""
    retention: RetentionConfig = RetentionConfig()
    """Which checkpoints stay."""
