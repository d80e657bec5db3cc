"""The requests and responses of `algatross serve`. Its OpenAPI description is made from them."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from algatross.config.base import Integer, Natural, NonNegative, Number, Settings
from algatross.config.goals import Bounds


class WorldStep(Settings):
    """What the agents of one world observe in one step."""

    observations: Annotated[dict[str, Any], Field(min_length=1)]
    """Each agent's observation, as the environment gave it, with lists in place of arrays."""
    infos: dict[str, dict[str, Any]] | None = None
    """Each agent's info. Send these if the environment puts its action masks there."""
    state: dict[str, list[Number]] | None = None
    """For recurrent agents or an equilibrium, send the last response's `state`. Omit it when an
    episode begins."""


def _check_team(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("expected a team's id, which is a whole number, or equilibrium.") from None


class TeamChoice(Settings):
    """Selects a team in the same way as `load_team`, and says how it acts."""

    mainland: str | None = None
    """The mainland's name. It may be left out when only one is served."""
    team: Annotated[Integer | Literal["equilibrium"], WrapValidator(_check_team)] | None = None
    """The id of a team, as `GET /teams` lists it, or `equilibrium` for a side's mixture."""
    preference: dict[str, NonNegative] | None = None
    """A weight for each objective, by which a team is picked from the front."""
    where: dict[str, Bounds] | None = None
    """Bounds on objectives. Only the teams within them can be picked."""
    deterministic: bool = True
    """If true, actions are greedy. If false, they are sampled."""
    seed: Natural | None = None
    """A seed makes sampled actions, and an equilibrium's draw of a team, repeatable."""


class ActRequest(TeamChoice, WorldStep):
    """A request for the actions of one step."""


class BatchRequest(TeamChoice):
    """A request for one team's actions in one step of each of many worlds."""

    worlds: Annotated[list[WorldStep], Field(min_length=1)]


class WorldActions(Settings):
    """The actions of one step in one world."""

    actions: dict[str, Any]
    """The action of each of the team's agents that was observed."""
    state: dict[str, list[float]]
    """Send this with the next request. It holds the memory of recurrent agents, and the team that
    an equilibrium has drawn for this episode."""


class ActResponse(WorldActions):
    """The actions of one step, and the team that chose them."""

    mainland: str
    team: int


class BatchResponse(Settings):
    """The actions in each world, in the order of the request, and the team that chose them."""

    worlds: list[WorldActions]
    mainland: str
    team: int


class TeamScores(Settings):
    """A team's id, and its score on each objective."""

    team: int
    objectives: dict[str, float]
    agents: list[str] | None = Field(None, exclude_if=lambda agents: agents is None)
    """With `composition`, the agents that take part. Otherwise it is left out, since all do."""


class AgentSpaces(Settings):
    """An agent's spaces, and the length of its recurrent state, which is 0 if it has none."""

    observation: dict[str, Any]
    action: dict[str, Any]
    state_size: int


class ServedFront(Settings):
    """The teams of one mainland that are served."""

    epoch: int
    goals: dict[str, str]
    """The direction of each objective, which is `max` or `min`."""
    agents: dict[str, AgentSpaces]
    teams: list[TeamScores]
    equilibrium: dict[int, float] | None = Field(None, exclude_if=lambda chances: chances is None)
    """If the side's mixture is served, the chance of each of its teams, by id."""


class Refusal(Settings):
    """The body of an error response."""

    detail: str
    """This says why the request was refused."""
