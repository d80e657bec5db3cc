"""Agents' names, and their positions on the agent axis of a tensor."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

_NUMBERED = re.compile(r"(?:(.+)_)?([0-9]+)", re.DOTALL)


class EntityId(str):
    """An agent's name: a string that also knows its type and its number.

    An id is equal to its text, so either can index a dict, and `agent_007` keeps its zeros. Ids
    sort by type, and then by number.

    Args:
        name: The agent's name. Anything that is not text is converted with `str`.

    Attributes:
        type: The name without its number. It is `agent` if the name is only a number.
        number: The number at the end of the name, or None if there is none.

    Examples:
        >>> [(each.type, each.number) for each in map(EntityId, ["adversary_1", "alice", 3])]
        [('adversary', 1), ('alice', None), ('agent', 3)]
    """

    type: str
    number: int | None

    def __new__(cls, name: object) -> Self:
        self = super().__new__(cls, name)
        match = _NUMBERED.fullmatch(self)
        self.type = (match[1] or "agent") if match else str(self)
        self.number = int(match[2]) if match else None
        return self

    @classmethod
    def of(cls, type: str, number: int | None = None) -> Self:
        """Build an id from its parts.

        Args:
            type: The agent's type.
            number: The agent's number, if it has one.

        Returns:
            The id `<type>_<number>`, or `<type>` if there is no number.
        """
        return cls(type if number is None else f"{type}_{number}")

    def _sort_key(self) -> tuple[str, int, str]:
        return self.type, -1 if self.number is None else self.number, str(self)

    def __lt__(self, other: str) -> bool:
        return self._sort_key() < EntityId(other)._sort_key()

    def __le__(self, other: str) -> bool:
        return self._sort_key() <= EntityId(other)._sort_key()

    def __gt__(self, other: str) -> bool:
        return self._sort_key() > EntityId(other)._sort_key()

    def __ge__(self, other: str) -> bool:
        return self._sort_key() >= EntityId(other)._sort_key()


class EntityIndex:
    """Maps agents to their positions on a tensor's agent axis, and back."""

    def __init__(self, agents: Iterable[object]) -> None:
        self._agents = tuple(EntityId(agent) for agent in agents)
        self._positions: dict[str, int] = {agent: i for i, agent in enumerate(self._agents)}
        if len(self._positions) < len(self._agents):
            raise ValueError(f"Agent ids must differ as text, but they are {list(self._agents)}.")

    def position(self, agent: object) -> int:
        """Return the position of `agent`. Raises KeyError if there is no such agent."""
        return self._positions[str(agent)]

    def positions(self, agents: Iterable[object]) -> Sequence[int]:
        """Return the position of each of `agents`."""
        return [self.position(agent) for agent in agents]

    def __getitem__(self, position: int) -> EntityId:
        return self._agents[position]

    def __contains__(self, agent: object) -> bool:
        return str(agent) in self._positions

    def __iter__(self) -> Iterator[EntityId]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)
