"""What `algatross serve` is sent, and what it answers. Its OpenAPI description comes from these."""

from typing import Annotated, Any

from pydantic import Field

from algatross.config.base import Integer, Natural, NonNegative, Number, Settings
from algatross.config.goals import Bounds


class ActRequest(Settings):
    """One step of one episode. The selectors are `load_team`'s."""

    observations: Annotated[dict[str, Any], Field(min_length=1)]
    """By agent, as the environment gave them, with lists for arrays."""
    infos: dict[str, dict[str, Any]] | None = None
    """By agent, if the environment puts its action masks there."""
    state: dict[str, list[Number]] | None = None
    """For recurrent agents: the last answer's `state`. Leave it out when an episode begins."""
    mainland: str | None = None
    """It may be left out when one is served."""
    team: Integer | None = None
    """A team's id."""
    preference: dict[str, NonNegative] | None = None
    """A weight per objective."""
    where: dict[str, Bounds] | None = None
    """Bounds on objectives."""
    deterministic: bool = True
    """Whether actions are greedy, or drawn."""
    seed: Natural | None = None
    """Makes drawn actions repeatable."""


class ActResponse(Settings):
    actions: dict[str, Any]
    """For those of the team's agents that were observed."""
    state: dict[str, list[float]]
    """To send with the next step. It is empty unless an agent is recurrent."""
    mainland: str
    team: int


class TeamScores(Settings):
    team: int
    objectives: dict[str, float]


class AgentSpaces(Settings):
    observation: dict[str, Any]
    action: dict[str, Any]
    state_size: int


class ServedFront(Settings):
    epoch: int
    goals: dict[str, str]
    """Each objective, with `max` or `min`."""
    agents: dict[str, AgentSpaces]
    teams: list[TeamScores]


class Refusal(Settings):
    detail: str
    """The cause."""
