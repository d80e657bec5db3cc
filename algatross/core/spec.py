"""What is known of an environment before it is stepped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gymnasium import spaces

from algatross.core.entities import EntityId, EntityIndex
from algatross.core.spaces import ActionCodec, ObservationCodec, space_to_json


@dataclass(frozen=True)
class EnvSpec:
    """An environment's agents, spaces and utilities. Sequences follow the order of `agents`."""

    never_changes = True  # So a CUDA graph need not look inside.

    agents: Sequence[str]
    observation_spaces: Sequence[spaces.Space]
    action_spaces: Sequence[spaces.Space]
    max_steps: int
    """No episode is longer."""
    utilities: Sequence[str] = ("reward",)
    fixed_length: bool = False
    """Every episode has exactly `max_steps` steps, so the runner knows when to reset."""
    state_size: int = 0
    """The length of the global state, or 0 if there is none."""
    scripted: bool = False
    """Whether `BatchedEnv.scripted_actions` is implemented."""
    declared_types: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Types for the agents whose names do not tell theirs."""
    masks_in_info: bool = False
    """Whether action masks come in the infos, which `Team.act` must then be given."""
    teams: Sequence[Sequence[str]] = ()
    """Types or agents that are on one side, where some compete. It is the default of `teams`."""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each agent that stands for a group, its members' names."""
    integer_ids: Sequence[str] = ()
    """Those of `agents` that the environment itself knows by an integer."""

    @cached_property
    def index(self) -> EntityIndex:
        return EntityIndex(self.agents)

    @cached_property
    def observation_codecs(self) -> tuple[ObservationCodec, ...]:
        return tuple(ObservationCodec(space) for space in self.observation_spaces)

    @cached_property
    def action_codecs(self) -> tuple[ActionCodec, ...]:
        return tuple(ActionCodec(space) for space in self.action_spaces)

    @cached_property
    def observation_size(self) -> int:
        """O: the longest flat observation."""
        return max(codec.size for codec in self.observation_codecs)

    @cached_property
    def action_size(self) -> int:
        """D: the longest flat action."""
        return max(codec.size for codec in self.action_codecs)

    @cached_property
    def mask_size(self) -> int:
        """M: the longest action mask."""
        return max(codec.mask_size for codec in self.action_codecs)

    @cached_property
    def families(self) -> dict[str, tuple[int, ...]]:
        """Agents' positions by declared type or else by name, whatever their spaces."""
        declared = {str(a): name for name, agents in self.declared_types.items() for a in agents}
        families: dict[str, tuple[int, ...]] = {}
        for position, agent in enumerate(self.index):
            name = declared.get(agent, EntityId(agent).type)
            families[name] = (*families.get(name, ()), position)
        return families

    @cached_property
    def types(self) -> dict[str, tuple[int, ...]]:
        """Agents' positions by type. The agents of a type have equal spaces.

        A family whose spaces differ is split, and each part is named after its first agent:
        `robot_0` if that is all of it, and otherwise `robot_0-like`.
        """
        types: dict[str, tuple[int, ...]] = {}
        for name, positions in self.families.items():
            parts: dict[str, tuple[int, ...]] = {}
            for a in positions:
                both = (self.observation_spaces[a], self.action_spaces[a])
                shape = str([space_to_json(space) for space in both])
                parts[shape] = (*parts.get(shape, ()), a)
            for part in parts.values():
                own = f"{self.index[part[0]]}{'-like' if part[1:] else ''}"
                types[name if len(parts) == 1 else own] = part
        return types

    def types_named(self, name: str) -> list[str]:
        """The type `name`, or the parts into which that family was split, or nothing."""
        if name in self.types:
            return [name]
        family = self.families.get(name, ())
        return [each for each, positions in self.types.items() if positions[0] in family]
