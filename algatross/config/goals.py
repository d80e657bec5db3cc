"""The schema of objectives, and of references to other policies and to other runs' teams."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from algatross.config.base import AnyCase, Natural, NonNegative, Number, OneOrMany, Settings
from algatross.core.errors import describe_unknown

Weights = Annotated[dict[str, Number], Field(min_length=1)]


class Measure(Settings):
    """How a team's play is reduced to one score."""

    utility: str | None = None
    """The utility to measure, or a function from `register_objective`. By default it is the one
    with this entry's name."""
    time: Annotated[Literal["sum", "mean", "last", "min", "max"], AnyCase] = "sum"
    """How an agent's values over the steps of an episode are reduced to one number."""
    discount: Annotated[Number, Field(gt=0, le=1)] | None = None
    """With `time: sum`, the value in step t of an episode is multiplied by this to the power of t,
    counting from 0."""
    agents: Annotated[Literal["mean", "sum", "min", "max"], AnyCase] = "mean"
    """How the agents' numbers are reduced to one for the episode. Episodes are then averaged."""
    of: Annotated[tuple[str, ...], OneOrMany] = ()
    """The agent types or agents to measure. By default the whole team is measured."""

    @model_validator(mode="after")
    def _check_discount(self) -> Self:
        if self.discount is not None and self.time != "sum":
            raise ValueError("a discount applies only to `time: sum`. Remove one of the two.")
        return self

    @model_serializer(mode="wrap")
    def _omit_absent_discount(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Hashes of objectives then stay what they were in the first release."""
        return {name: x for name, x in dump(self).items() if name != "discount" or x is not None}


class _Goal(Settings):
    goal: Annotated[Literal["max", "min"], AnyCase]
    """Whether the objective is maximised or minimised."""


class Objective(Measure, _Goal):
    """How a team's play is reduced to one score, and whether that is maximised or minimised.

    `name: max` is short for `name: {goal: max}`.
    """

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_goal(cls, value: Any) -> Any:
        return {"goal": value} if isinstance(value, str) else value

    @property
    def sign(self) -> int:
        """The factor, 1 or −1, that turns a score into one of which more is better."""
        return 1 if self.goal == "max" else -1


class Bounds(Settings):
    """Limits on one objective, in its own units."""

    min: Number | None = None
    """A team is accepted only if its score is at least this."""
    max: Number | None = None
    """A team is accepted only if its score is at most this."""


class Constraint(Measure):
    """A measure of a team's play, whose mean over episodes must keep within bounds."""

    min: Number | None = None
    """The least mean that a feasible team may have."""
    max: Number | None = None
    """The greatest mean that a feasible team may have."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_bare_value(cls, value: Any) -> Any:
        if isinstance(value, str | int | float):
            raise ValueError("a constraint needs a bound, as in `{max: 40}` or `{min: 2}`.")
        return value

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a constraint needs a bound. Add `min`, `max` or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no team could be feasible. Swap them.")
        return self


class Selector(Settings):
    """Picks one team of a run, as `load_team` does."""

    mainland: str | None = None
    """The mainland to take teams from. It may be left out when the run has only one."""
    epoch: Natural | None = None
    """The epoch to take teams from. By default it is the latest."""
    team: str | None = None
    """Pick the team with this value in the `team` column of `front.csv`."""
    where: dict[str, Bounds] | None = None
    """Keep only the teams whose scores are within these bounds, given by objective."""
    preference: dict[str, NonNegative] | None = None
    """Pick the team that best suits these weights, given by objective."""


class WarmStart(Selector):
    """Starts this run from another run's networks. The selectors narrow down that run's teams."""

    run: Annotated[str, Field(min_length=1)]
    """The run to start from, given as its folder or as its name in `log_dir`."""
    use: Annotated[Literal["both", "archives", "teams"], AnyCase] = "both"
    """Whether MO-AIM takes that run's island archives, its teams, or both. Other algorithms take
    only teams."""
    frozen: bool = False
    """Whether to change no weight, and search only for who plays in which team. It is for MO-AIM
    and `nsga2`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_run(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str) else value


class Reference(Selector):
    """Names the policies that play as a team's partners or opponents.

    It is written as `random`, `scripted`, `{mainland: name}`, `{island: name}`,
    `{earlier: agent}`, or `{run: path}` with selectors.
    """

    policy: Literal["random", "scripted"] | None = None
    """A built-in policy. It is usually written as the bare word `random` or `scripted`."""
    island: str | None = None
    """Use the members of this island's archive."""
    earlier: str | None = None
    """For self-play, use earlier snapshots of the policy that this agent or type is learning."""
    run: str | None = None
    """Use a team from the run in this folder. Its weights are copied into this run."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() not in ("random", "scripted"):
            forms = ["random", "scripted", "{mainland: name}", "{island: name}", "{run: path}"]
            raise ValueError(describe_unknown("policy", value, forms))
        return {"policy": value.lower()} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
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
    def _dump_as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.policy or {name: x for name, x in dump(self).items() if x is not None}

    @property
    def evolves(self) -> bool:
        """Whether the policies come from the current run, and so change as it trains."""
        return self.policy is None and self.run is None

    @property
    def label(self) -> str:
        """A string that is the same for equal references, for use as a key."""
        return self.model_dump_json()


RANDOM = Reference(policy="random")
