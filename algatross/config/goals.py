"""Objectives, and references to the policies that a team plays with and against."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from algatross.config.base import AnyCase, Natural, NonNegative, Number, OneOrMany, Settings
from algatross.core.errors import unknown

Weights = Annotated[dict[str, Number], Field(min_length=1)]


class Objective(Settings):
    """One number per team. `name: max` is short for `name: {goal: max}`."""

    goal: Annotated[Literal["max", "min"], AnyCase]
    """Which direction is better."""
    utility: str | None = None
    """The utility to measure. By default, the one with the objective's name."""
    time: Annotated[Literal["sum", "mean", "last", "min", "max"], AnyCase] = "sum"
    """How an agent's steps become one number."""
    agents: Annotated[Literal["mean", "sum", "min", "max"], AnyCase] = "mean"
    """How the agents' numbers become one. Episodes are then averaged."""
    of: Annotated[tuple[str, ...], OneOrMany] = ()
    """The types or agents to measure. By default, the team."""

    @model_validator(mode="before")
    @classmethod
    def _bare_goal(cls, value: Any) -> Any:
        return {"goal": value} if isinstance(value, str) else value

    @property
    def sign(self) -> int:
        """Multiplied by this, more is better."""
        return 1 if self.goal == "max" else -1


class Bounds(Settings):
    """Limits on one objective, in its own units."""

    min: Number | None = None
    """The least that is accepted."""
    max: Number | None = None
    """The most that is accepted."""


class Selector(Settings):
    """Picks one team of a run, as `load_team` does."""

    mainland: str | None = None
    """The mainland. It may be left out when the run has one."""
    epoch: Natural | None = None
    """The epoch; by default the latest."""
    team: str | None = None
    """A value of `front.csv`'s `team` column."""
    where: dict[str, Bounds] | None = None
    """Keep only the teams within these bounds."""
    preference: dict[str, NonNegative] | None = None
    """A weight per objective."""


class WarmStart(Selector):
    """Another run's networks, as this one's first. The selectors narrow down its teams."""

    run: Annotated[str, Field(min_length=1)]
    """Its folder, or its name in `log_dir`."""
    use: Annotated[Literal["both", "archives", "teams"], AnyCase] = "both"
    """What MO-AIM takes. Other algorithms take teams."""

    @model_validator(mode="before")
    @classmethod
    def _bare_run(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str) else value


class Reference(Selector):
    """`random`, `scripted`, `{mainland: name}`, `{island: name}`, `{run: path}` with selectors."""

    policy: Literal["random", "scripted"] | None = None
    """What the bare word stands for."""
    island: str | None = None
    """Members of this island's archive."""
    earlier: str | None = None
    """For self-play: earlier snapshots of the policy that this agent or type is learning."""
    run: str | None = None
    """Another run's folder. Its team's weights are copied into this run."""

    @model_validator(mode="before")
    @classmethod
    def _bare_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() not in ("random", "scripted"):
            forms = ["random", "scripted", "{mainland: name}", "{island: name}", "{run: path}"]
            raise ValueError(unknown("policy", value, forms))
        return {"policy": value.lower()} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = {name for name, value in self if value is not None}
        if "run" in given:
            valid = not given & {"policy", "island", "earlier"}
        else:
            valid = given in ({"policy"}, {"mainland"}, {"island"}, {"earlier"})
        if not valid:
            raise ValueError(
                "give one of random, scripted, {mainland: name}, {island: name}, {earlier: agent} "
                "or {run: path}. Only `run` takes selectors."
            )
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.policy or {name: x for name, x in dump(self).items() if x is not None}

    @property
    def evolves(self) -> bool:
        """Whether it is a unit of the run in hand."""
        return self.policy is None and self.run is None

    @property
    def label(self) -> str:
        """Text that equal references share."""
        return self.model_dump_json()


RANDOM = Reference(policy="random")
