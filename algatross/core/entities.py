"""Agent names, and their integer indices."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

_NUMBERED = re.compile(r"(?:(.+)_)?([0-9]+)", re.DOTALL)


class EntityId(str):
    """An agent's name, read as a type and a number.

    It is its string, so either indexes a dict and `agent_007` keeps its zeros. `adversary_1` has
    type `adversary` and number 1, `alice` has type `alice` and no number, and the integer 3 has
    type `agent` and number 3. Ids sort by type, then by number.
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
        """The id of a type's agent with this number."""
        return cls(type if number is None else f"{type}_{number}")

    def _order(self) -> tuple[str, int, str]:
        return self.type, -1 if self.number is None else self.number, str(self)

    def __lt__(self, other: str) -> bool:
        return self._order() < EntityId(other)._order()

    def __le__(self, other: str) -> bool:
        return self._order() <= EntityId(other)._order()

    def __gt__(self, other: str) -> bool:
        return self._order() > EntityId(other)._order()

    def __ge__(self, other: str) -> bool:
        return self._order() >= EntityId(other)._order()


class EntityIndex:
    """Maps agents to their positions on a tensor's agent axis, and back."""

    def __init__(self, agents: Iterable[object]) -> None:
        self._agents = tuple(EntityId(agent) for agent in agents)
        self._positions: dict[str, int] = {agent: i for i, agent in enumerate(self._agents)}
        if len(self._positions) < len(self._agents):
            raise ValueError(f"Agent ids must differ as text, but they are {list(self._agents)}.")

    def position(self, agent: object) -> int:
        return self._positions[str(agent)]

    def positions(self, agents: Iterable[object]) -> Sequence[int]:
        return [self.position(agent) for agent in agents]

    def __getitem__(self, position: int) -> EntityId:
        return self._agents[position]

    def __contains__(self, agent: object) -> bool:
        return str(agent) in self._positions

    def __iter__(self) -> Iterator[EntityId]:
        return iter(self._agents)

    def __len__(self) -> int:
        return len(self._agents)
