"""Settings for how a run is operated: where it runs, faults, logging and what is kept.

None of them changes what an epoch learns.
"""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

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


def _check_amount(amount: float) -> float:
    if amount and (amount < 1e-4 or (amount > 1 and amount % 1)):
        raise ValueError(
            f"Ray cannot reserve {amount:g} CPUs or GPUs. Give a whole number, or a share from "
            "0.0001 to 1."
        )
    return amount


Amount = Annotated[NonNegative, AfterValidator(_check_amount)]


class Reservation(Settings):
    """The resources that one island or mainland reserves on Ray."""

    cpus: Amount | None = None
    """The CPUs that this unit reserves. By default it is `ray.cpus_per_unit`."""
    gpus: Amount | None = None
    """The GPUs that this unit reserves. By default it is `ray.gpus_per_unit`."""


class RayConfig(Settings):
    """Where the work runs. It never changes the result."""

    address: Annotated[str, Field(min_length=1)] = "local"
    """`local` starts a private Ray on loopback. `inline` uses no Ray. Anything else is the address
    of a running cluster."""
    max_cpus: Count | None = None
    """The most CPUs that a run takes. By default it takes as many of Ray's as it can put to use."""
    island_servers: Count | None = None
    """The number of Ray actors that share the work of the islands and mainlands. By default it
    is as many as the cores allow."""
    cpus_per_unit: Amount | None = None
    """Give each island and mainland, or the one learner, an actor of its own that reserves this
    many CPUs. The unit then uses those and no others. By default an actor reserves `threads` CPUs,
    or a share of the cores if they are too few, and asks Ray for more as its work needs them."""
    gpus_per_unit: Amount | None = None
    """Give each island and mainland, or the one learner, an actor of its own that reserves this
    many GPUs: a whole number, or a share of one. A unit with 0 runs on the CPU."""
    units: dict[Name, Reservation] = Field(default_factory=dict)
    """The reservations of individual islands and mainlands, by name. They override
    `cpus_per_unit` and `gpus_per_unit`."""
    files: Annotated[tuple[str, ...], OneOrMany] = ()
    """These data files or folders, under the working directory, are sent to a cluster's workers.
    Your Python modules are sent without being listed."""

    @property
    def reserves(self) -> bool:
        """Whether any reservation is set, which gives each unit an actor of its own."""
        return bool(self.units) or (self.cpus_per_unit, self.gpus_per_unit) != (None, None)

    def get_reservation(self, unit: str) -> Reservation:
        """Return what `unit` reserves: its entry in `units`, filled in from the defaults."""
        reserved = self.units.get(unit, Reservation())
        return Reservation(
            cpus=self.cpus_per_unit if reserved.cpus is None else reserved.cpus,
            gpus=self.gpus_per_unit if reserved.gpus is None else reserved.gpus,
        )

    @model_validator(mode="after")
    def _check_reservations(self) -> Self:
        if self.reserves and self.island_servers:
            raise ValueError(
                "cpus_per_unit, gpus_per_unit and units give each unit an actor of its own, so "
                "island_servers cannot be set too. Remove one."
            )
        if self.reserves and self.max_cpus:
            raise ValueError(
                "with cpus_per_unit, gpus_per_unit or units a run takes only what they reserve, so "
                "max_cpus cannot be set too. Remove one."
            )
        return self


class FaultConfig(Settings):
    """What happens when a worker or a node is lost, or an environment hangs or raises."""

    retries: Natural = 3
    """The number of times that an epoch, or one step of an episode, may be retried after a fault
    before the run fails."""
    env_timeout: Annotated[Number, Field(ge=0.01)] = 300.0
    """The environment counts as hung if creating, resetting or stepping it takes more than this
    many seconds."""
    start_timeout: Positive = 600.0
    """The run fails if Ray takes more than this many seconds to find room for the actors and
    start them."""


class RetentionConfig(Settings):
    """Which checkpoints are kept. By default all are."""

    last: Count | None = None
    """Keep this many of the latest checkpoints. It is 2 if only `every_epochs` is set."""
    every_epochs: Count | None = None
    """Also keep the checkpoints whose epoch is a multiple of this."""

    def select_dropped(self, epochs: list[int]) -> list[int]:
        """Return the epochs whose checkpoints to delete, given all the saved epochs in order."""
        if self.last is None and self.every_epochs is None:
            return []
        older = epochs[: -(self.last or 2)]
        return [epoch for epoch in older if not self.every_epochs or epoch % self.every_epochs]


class EarlyStoppingConfig(Settings):
    """Ends a run that has stopped improving, or is good enough."""

    metric: str | None = None
    """The key of `metrics.jsonl` to watch, such as `prey/hypervolume`."""
    goal: Annotated[Literal["max", "min"], AnyCase] | None = None
    """Whether the metric should be maximised or minimised. It may be left out for hypervolumes,
    fitnesses, returns and objectives."""
    patience: Count | None = None
    """Stop after this many epochs with no new best value. By default it is 5, unless `target` is
    set."""
    min_delta: NonNegative = 0.0
    """A value counts as a new best only if it beats the previous best by more than this."""
    target: Number | None = None
    """Stop as soon as the metric reaches this value."""


class MonitoringSettings(Settings):
    """The top-level settings for logging, callbacks, plots, videos and keeping checkpoints."""

    loggers: Annotated[tuple[Component, ...], OneOrMany] = (Component(name="tensorboard"),)
    """Metrics are sent to these loggers. Each is `tensorboard`, `wandb`, or a subclass of
    `algatross.Logger`."""
    callbacks: Annotated[tuple[Component, ...], OneOrMany] = ()
    """These subclasses of `algatross.Callback` are called as the run proceeds."""
    early_stopping: EarlyStoppingConfig = EarlyStoppingConfig()
    """This block ends a run that has stopped improving or has reached a target. It is off until
    it has a `metric`."""
    plot_interval_epochs: Natural = 1
    """Plots are drawn for checkpoints that are at least this many epochs apart, and always for
    the last. 0 draws none."""
    video_interval_epochs: Natural = 0
    """A video of each island and mainland is made for checkpoints that are at least this many
    epochs apart, and always for the last. 0 makes none."""
    video_format: Annotated[Literal["gif", "mp4"], AnyCase] = "gif"
    """The file format of the videos that are made during training."""
    retention: RetentionConfig = RetentionConfig()
    """This block says which checkpoints are kept. By default all are."""
