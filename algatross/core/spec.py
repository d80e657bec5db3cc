"""The description of an environment: what is known about it before it is stepped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gymnasium import spaces

from algatross.core.entities import EntityId, EntityIndex
from algatross.core.spaces import ActionCodec, ObservationCodec, space_to_json


@dataclass(frozen=True)
class EnvSpec:
    """Describes an environment's agents, spaces and utilities.

    A `BatchedEnv` keeps one as its `spec`. Only the first four fields are required.

    Example:
        Two robots with equal spaces, in episodes of at most 50 steps::

            EnvSpec(["robot_0", "robot_1"], [Box(-1, 1, (4,))] * 2, [Discrete(3)] * 2, max_steps=50)
    """

    never_changes = True  # Tells the CUDA graph cache that it need not look inside a spec.

    agents: Sequence[str]
    """The agents' names, in the order of the agent axis of every tensor."""
    observation_spaces: Sequence[spaces.Space]
    """The Gymnasium observation space of each agent, in the order of `agents`."""
    action_spaces: Sequence[spaces.Space]
    """The Gymnasium action space of each agent, in the order of `agents`."""
    max_steps: int
    """The greatest number of steps in an episode."""
    utilities: Sequence[str] = ("reward",)
    """The names of the utilities that every step returns."""
    fixed_length: bool = False
    """Whether every episode has exactly `max_steps` steps, so that resets are known in advance."""
    state_size: int = 0
    """The length of the global state, or 0 if there is none."""
    scripted: bool = False
    """Whether `BatchedEnv.scripted_actions` is implemented."""
    declared_types: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Agents' names by type, for the agents whose type cannot be read from their name."""
    masks_in_info: bool = False
    """Whether action masks come in the infos, which `Team.act` must then be given."""
    teams: Sequence[Sequence[str]] = ()
    """The types or agents on each side, if some compete. It is the default of the key `teams`."""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the members of each agent that stands for a group."""
    integer_ids: Sequence[str] = ()
    """The names in `agents` that the underlying environment knows as integers."""

    @cached_property
    def index(self) -> EntityIndex:
        """The mapping between agents' names and their positions on the agent axis."""
        return EntityIndex(self.agents)

    @cached_property
    def observation_codecs(self) -> tuple[ObservationCodec, ...]:
        """For each agent, the codec that flattens its observations."""
        return tuple(ObservationCodec(space) for space in self.observation_spaces)

    @cached_property
    def action_codecs(self) -> tuple[ActionCodec, ...]:
        """For each agent, the codec that flattens its actions."""
        return tuple(ActionCodec(space) for space in self.action_spaces)

    @cached_property
    def observation_size(self) -> int:
        """The length O of the longest flat observation."""
        return max(codec.size for codec in self.observation_codecs)

    @cached_property
    def observes_bytes(self) -> bool:
        """Whether all that the agents observe is pictures of bytes, and discrete values."""
        return all(codec.fits_in_bytes for codec in self.observation_codecs) and any(
            codec.images for codec in self.observation_codecs
        )

    @cached_property
    def action_size(self) -> int:
        """The length D of the longest flat action."""
        return max(codec.size for codec in self.action_codecs)

    @cached_property
    def mask_size(self) -> int:
        """The length M of the longest action mask."""
        return max(codec.mask_size for codec in self.action_codecs)

    @cached_property
    def families(self) -> dict[str, tuple[int, ...]]:
        """The agents' positions, grouped by declared type or else by the type in their names.

        Unlike those of one of `types`, the agents of a family may have different spaces.
        """
        declared = {str(a): name for name, agents in self.declared_types.items() for a in agents}
        families: dict[str, tuple[int, ...]] = {}
        for position, agent in enumerate(self.index):
            name = declared.get(agent, EntityId(agent).type)
            families[name] = (*families.get(name, ()), position)
        return families

    @cached_property
    def types(self) -> dict[str, tuple[int, ...]]:
        """The agents' positions, grouped by type. The agents of a type have equal spaces.

        A family whose spaces differ is split into several types, each named after its first agent:
        `robot_0` if that is its only agent, and otherwise `robot_0-like`.
        """
        types: dict[str, tuple[int, ...]] = {}
        for name, positions in self.families.items():
            parts: dict[str, tuple[int, ...]] = {}
            for a in positions:
                agent_spaces = (self.observation_spaces[a], self.action_spaces[a])
                signature = str([space_to_json(space) for space in agent_spaces])
                parts[signature] = (*parts.get(signature, ()), a)
            for part in parts.values():
                part_name = f"{self.index[part[0]]}{'-like' if part[1:] else ''}"
                types[name if len(parts) == 1 else part_name] = part
        return types

    def types_named(self, name: str) -> list[str]:
        """Find the types that a name stands for.

        Args:
            name: The name of a type or of a family.

        Returns:
            `[name]` if it is a type, the types into which it was split if it is a family, and
            otherwise an empty list.
        """
        if name in self.types:
            return [name]
        family = self.families.get(name, ())
        return [part for part, positions in self.types.items() if positions[0] in family]
