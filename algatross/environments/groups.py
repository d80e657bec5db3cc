"""The wrapper behind `env.agent_groups`, which makes several agents act as one.

It follows the conventions of RLlib's `with_agent_groups`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.errors import ConfigError, describe_unknown
from algatross.core.protocol import (
    BatchedEnv,
    EnvSource,
    LazyUtilities,
    Observation,
    Transition,
    Wrapper,
)
from algatross.core.spec import EnvSpec

_KEY = ("env", "agent_groups")
Entry = tuple[int, int]
"""A row of a flat observation, action or mask, and the position of the agent that has it."""


@dataclass(frozen=True)
class GroupTransition(Transition):
    """A step of a grouped environment, which keeps what each member earned."""

    members: Transition
    """The same step before grouping. Read its utilities before the next step or reset."""
    member_positions: Mapping[str, Sequence[int]]
    """The positions of each group's members on the agent axis of `members`."""

    def group_info(self, group: str, world: int = 0) -> dict[str, list[Any]]:
        """Return RLlib's `_group_rewards` and `_group_info`: each member's reward and info."""
        positions = list(self.member_positions[group])
        utilities = {
            name: values[positions, world].tolist()
            for name, values in self.members.utilities.items()
        }
        parts = [
            utilities[name] for i in range(len(utilities)) if (name := f"reward_{i}") in utilities
        ]
        infos = {
            n.removeprefix("info."): values
            for n, values in utilities.items()
            if n.startswith("info.")
        }
        return {
            "_group_rewards": utilities.get("reward") or list(np.array(parts, np.float32).T),
            "_group_info": [
                {key: values[i] for key, values in infos.items()} for i in range(len(positions))
            ],
        }


class _Gather:
    """Rearranges an (R, `agents`, B) tensor into the rows of other agents.

    `entries` lists, for each output agent, the input entries that make its rows. An agent with
    fewer rows than the others is padded with zeros.
    """

    def __init__(
        self, entries: Sequence[Sequence[Entry]], agents: int, device: torch.device
    ) -> None:
        rows = max(map(len, entries))
        # Position 0 is a row of padding that `__call__` puts in front.
        index = [
            [1 + r * agents + a for r, a in wanted] + [0] * (rows - len(wanted))
            for wanted in entries
        ]
        self._index = torch.tensor(index, dtype=torch.int64, device=device).T

    def __call__(self, values: Tensor) -> Tensor:
        padding = values.new_zeros(1, values.shape[-1])
        return torch.cat([padding, values.flatten(0, 1)])[self._index]


class GroupedEnv(Wrapper):
    """Joins the members of each group into one agent, and passes other agents through.

    A group is alive while any member is. An absent member's features are zero, its mask allows only
    the first choice, and its part of the action is not used.
    """

    def __init__(self, inner: BatchedEnv, groups: Mapping[str, Sequence[str]]) -> None:
        super().__init__(inner)
        inner_spec = inner.spec
        self.spec, self.capturable = _group_spec(inner_spec, groups), inner.capturable
        members = _find_members(inner_spec, groups)
        self._positions = {name: members[name] for name in groups}
        count = len(inner_spec.agents)

        def make_gather(sizes: Sequence[int]) -> _Gather:
            """Return a gather that joins the first `sizes[m]` rows of each member m."""
            entries = [
                [(r, m) for m in group for r in range(sizes[m])] for group in members.values()
            ]
            return _Gather(entries, count, self.device)

        self._by_member = make_gather([1] * count)
        self._join_features = make_gather([codec.size for codec in inner_spec.observation_codecs])
        self._join_masks = make_gather([codec.mask_size for codec in inner_spec.action_codecs])

        joint_entries = [_list_action_entries(inner_spec, group) for group in members.values()]
        # For each entry of a member's action, where it lies in the actions after grouping.
        locations = {
            entry: (r, a)
            for a, entries in enumerate(joint_entries)
            for r, entry in enumerate(entries)
        }
        member_entries = [
            [locations[r, m] for r in range(codec.size)]
            for m, codec in enumerate(inner_spec.action_codecs)
        ]
        self._join_actions = _Gather(joint_entries, count, self.device)
        self._split_actions = _Gather(member_entries, len(members), self.device)

        owners = {m: a for a, group in enumerate(members.values()) for m in group}
        self._owners = [owners[m] for m in range(count)]
        is_member = torch.zeros(count, 1, dtype=torch.bool)
        first_choice = torch.zeros(inner_spec.mask_size, count, 1, dtype=torch.bool)
        for m in (m for group in self._positions.values() for m in group):
            is_member[m] = True
            choices = inner_spec.action_codecs[m].choices
            first_choice[[sum(choices[:i]) for i in range(len(choices))], m] = True
        self._is_member, self._first_choice = (
            is_member.to(self.device),
            first_choice.to(self.device),
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        observation = self.inner.reset(seeds, where)
        return self._group_observation(observation, observation.alive)

    def step(self, actions: Tensor) -> GroupTransition:
        result = self.inner.step(self._split_actions(actions))
        alive = result.observation.alive
        ended = result.terminated | result.truncated
        over = self._any_member(ended) & ~self._any_member(
            ~ended if alive is None else alive & ~ended
        )
        # If one member was cut short, the group had more to earn, so its value is bootstrapped.
        truncated = over & self._any_member(result.truncated)
        # The value is read from the final observation, so that must show the truncated members.
        present = None if alive is None else alive | (result.truncated & result.done)
        sums = {
            name: partial(self._sum_members, result.utilities, name) for name in result.utilities
        }
        return GroupTransition(
            observation=self._group_observation(result.observation, present),
            utilities=LazyUtilities(sums),
            terminated=over & ~truncated,
            truncated=truncated,
            done=result.done,
            members=result,
            member_positions=self._positions,
        )

    def choose_agents(self, agents: Tensor | None) -> None:
        self.inner.choose_agents(None if agents is None else agents[self._owners])

    def scripted_actions(self) -> Tensor:
        return self._join_actions(self.inner.scripted_actions())

    def _any_member(self, flags: Tensor) -> Tensor:
        """Reduce (A, B) flags to one for each group, which is set if any member's is."""
        return self._by_member(flags[None]).any(0)

    def _sum_members(self, utilities: Mapping[str, Tensor], name: str) -> Tensor:
        return self._by_member(utilities[name][None]).sum(0)

    def _group_observation(self, observation: Observation, present: Tensor | None) -> Observation:
        """Join the members' observations, and blank those of members that are not `present`."""
        features, mask = observation.features, observation.mask
        if present is not None:
            absent = self._is_member & ~present
            features = features.masked_fill(absent, 0)
            mask = None if mask is None else self._first_choice.where(absent, mask)
        return replace(
            observation,
            features=self._join_features(features),
            alive=None if observation.alive is None else self._any_member(observation.alive),
            acting=None if observation.acting is None else self._any_member(observation.acting),
            mask=None if mask is None else self._join_masks(mask),
        )


def with_groups(source: EnvSource, groups: Mapping[str, Sequence[str]]) -> EnvSource:
    """Return `source` with each group as one agent. Raises ConfigError if a group is invalid."""
    if not groups:
        return source
    _check_names(source.spec, groups)
    named = {name: tuple(map(str, members)) for name, members in groups.items()}
    _refuse_turns(source, named)
    return replace(
        source,
        spec=_group_spec(source.spec, named),
        make=lambda worlds, device, render: GroupedEnv(source.make(worlds, device, render), named),
    )


def _check_names(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> None:
    """Raise ConfigError unless each group has a new name and agents that are listed only once."""
    owners: dict[str, str] = {}
    for name, members in groups.items():
        if name in spec.index:
            raise ConfigError(
                f"'{name}' is already an agent's name. Give the group another.", (*_KEY, name)
            )
        if not members:
            raise ConfigError(f"the group '{name}' is empty. List its agents.", (*_KEY, name))
        if unmatched := [member for member in members if member not in spec.index]:
            raise ConfigError(
                f"the group '{name}' has ids that match no agent: {unmatched}; "
                + describe_unknown("agent", unmatched[0], spec.agents),
                (*_KEY, name, members.index(unmatched[0])),
            )
        if quoted := [member for member in members if member in spec.integer_ids]:
            raise ConfigError(
                f"the group '{name}' has ids that match no agent: {quoted}. They are text, but "
                "those agents' ids are integers. Write them without quotes.",
                (*_KEY, name, members.index(quoted[0])),
            )
        for position, member in enumerate(map(str, members)):
            if member in owners:
                fault = "twice in" if owners[member] == name else f"in both '{owners[member]}' and"
                raise ConfigError(
                    f"'{member}' is {fault} '{name}'. List each agent once.",
                    (*_KEY, name, position),
                )
            owners[member] = name


def _refuse_turns(source: EnvSource, groups: Mapping[str, Sequence[str]]) -> None:
    """Raise ConfigError if the members of a group take turns.

    The start of an episode shows this, because agents that take turns cannot all be acting there.
    """
    env = source.make(1, torch.device("cpu"), False)
    try:
        first = env.reset(torch.zeros(1, dtype=torch.int64))
    finally:
        env.close()
    if first.acting is None:
        return
    waiting = (~first.acting if first.alive is None else first.alive & ~first.acting)[:, 0]
    for name, members in groups.items():
        if len(members) > 1 and waiting[source.spec.index.positions(members)].any():
            raise ConfigError(
                f"{', '.join(members)} take turns, but a group's members must act in the same "
                "step. Remove the group: agents of one type share a network without it.",
                (*_KEY, name),
            )


def _find_members(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> dict[str, Sequence[int]]:
    """Return, for each agent after grouping, the positions of the agents that it stands for.

    A group takes the place of its earliest member.
    """
    owners = {member: name for name, members in groups.items() for member in members}
    names = [owners.get(agent, agent) for agent in spec.index]
    return {name: spec.index.positions(groups.get(name, [name])) for name in names}


def _list_action_entries(spec: EnvSpec, members: Sequence[int]) -> list[Entry]:
    """List the entries of a group's flat action: all continuous values, and then all choices."""
    codecs = spec.action_codecs
    continuous = [(r, m) for m in members for r in range(codecs[m].continuous)]
    return continuous + [
        (r, m) for m in members for r in range(codecs[m].continuous, codecs[m].size)
    ]


def _group_spec(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> EnvSpec:
    """Return the spec after grouping, in which a group's spaces are tuples of its members'."""
    members = _find_members(spec, groups)

    def join_spaces(agent_spaces: Sequence[spaces.Space]) -> list[spaces.Space]:
        return [
            spaces.Tuple([agent_spaces[m] for m in positions])
            if name in groups
            else agent_spaces[positions[0]]
            for name, positions in members.items()
        ]

    declared = {
        name: [agent for agent in agents if str(agent) in members]
        for name, agents in spec.declared_types.items()
    }
    return replace(
        spec,
        agents=[
            name if name in groups else spec.agents[positions[0]]
            for name, positions in members.items()
        ],
        observation_spaces=join_spaces(spec.observation_spaces),
        action_spaces=join_spaces(spec.action_spaces),
        declared_types={name: agents for name, agents in declared.items() if agents},
        groups=dict(groups),
    )
