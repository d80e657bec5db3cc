"""The schema of objectives, and of references to other policies and to other runs' teams."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from algatross.config.base import (
    AnyCase,
    Natural,
    NonNegative,
    Number,
    OneOrMany,
    Positive,
    Settings,
)
from algatross.core.errors import describe_unknown

Weights = Annotated[dict[str, Number], Field(min_length=1)]
EQUILIBRIUM = "equilibrium"
"""In place of a team's id, this stands for a side's mixture of teams."""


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
    """Pick the team with this value in the `team` column of `front.csv`, or with `equilibrium` the
    mixture of a side that has co-evolved."""
    where: dict[str, Bounds] | None = None
    """Keep only the teams whose scores are within these bounds, given by objective."""
    preference: dict[str, NonNegative] | None = None
    """Pick the team that best suits these weights, given by objective."""

    @property
    def wants_equilibrium(self) -> bool:
        """Whether it picks a side's mixture of teams."""
        return (self.team or "").lower() == EQUILIBRIUM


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
    `{earlier: agent}`, or `{run: path}` with selectors. It may also be a list of those, each with
    an optional `weight`, from which each episode draws one.
    """

    policy: Literal["random", "scripted"] | None = None
    """A built-in policy. It is usually written as the bare word `random` or `scripted`."""
    island: str | None = None
    """Use the members of this island's archive."""
    earlier: str | None = None
    """For self-play, use earlier snapshots of the policy that this agent or type is learning."""
    run: str | None = None
    """Use a team from the run in this folder. Its weights are copied into this run."""
    _listed: tuple["_ListedReference", ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_word(cls, value: Any) -> Any:
        if isinstance(value, dict) and "weight" in value.keys() - cls.model_fields:
            raise ValueError("a `weight` belongs to an entry of a list. Remove it, or add entries.")
        if isinstance(value, str) and value.lower() not in ("random", "scripted"):
            forms = ["random", "scripted", "{mainland: name}", "{island: name}", "{run: path}"]
            raise ValueError(describe_unknown("policy", value, forms))
        return {"policy": value.lower()} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        given = {name for name, value in self if value is not None} - {"weight"}
        if "run" in given or self._listed:
            valid = not given & {"policy", "island", "earlier"}
        elif self.wants_equilibrium:
            valid = given == {"mainland", "team"}
        else:
            valid = given in ({"policy"}, {"mainland"}, {"island"}, {"earlier"})
        if not valid:
            raise ValueError(
                "give one of random, scripted, {mainland: name}, {island: name}, {earlier: agent} "
                "or {run: path}. Only `run` takes selectors."
            )
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _take_list(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(value, list | tuple):
            return validate(value)
        if cls is not Reference or not value:
            raise ValueError("a list needs one or more opponents, and no further lists.")
        made = cls.model_construct()
        made._listed = TypeAdapter(tuple[_ListedReference, ...]).validate_python(value)
        return made

    @model_serializer(mode="wrap")
    def _dump_as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        if self._listed:
            return [
                {name: x for name, x in part.model_dump(mode="json").items() if x is not None}
                for part in self._listed
            ]
        return self.policy or {name: x for name, x in dump(self).items() if x is not None}

    @property
    def weighted_parts(self) -> list[tuple["Reference", float]]:
        """The entries of a list with their weights. Any other reference is its own only entry."""
        return [
            (Reference(**{name: getattr(x, name) for name in Reference.model_fields}), x.weight)
            for x in self._listed
        ] or [(self, 1.0)]

    @property
    def parts(self) -> list["Reference"]:
        """Those entries without their weights."""
        return [part for part, _ in self.weighted_parts]

    @property
    def evolves(self) -> bool:
        """Whether any of the policies come from the current run, and so change as it trains."""
        return any(part.policy is None and part.run is None for part in self.parts)

    @property
    def label(self) -> str:
        """A string that is the same for equal references, for use as a key."""
        return self.model_dump_json()


class _ListedReference(Reference):
    weight: Positive = 1.0

    @model_serializer(mode="wrap")
    def _dump_as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self)


RANDOM = Reference(policy="random")
