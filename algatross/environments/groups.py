"""`env.agent_groups`: several agents act as one, by RLlib's conventions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.errors import ConfigError, unknown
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
Cell = tuple[int, int]
"""A row of a flat observation, action or mask, and the position of the agent that has it."""


@dataclass(frozen=True)
class GroupTransition(Transition):
    """A step of a grouped environment, which keeps what each member earned."""

    members: Transition
    """The same step before grouping. Read its utilities before the next step or reset."""
    member_positions: Mapping[str, Sequence[int]]
    """Where each group's members lie on the agent axis of `members`."""

    def group_info(self, group: str, world: int = 0) -> dict[str, list[Any]]:
        """RLlib's `_group_rewards` and `_group_info`: a reward and a dict for each member."""
        positions = list(self.member_positions[group])
        own = {name: x[positions, world].tolist() for name, x in self.members.utilities.items()}
        parts = [own[name] for i in range(len(own)) if (name := f"reward_{i}") in own]
        infos = {n.removeprefix("info."): x for n, x in own.items() if n.startswith("info.")}
        return {
            "_group_rewards": own.get("reward") or list(np.array(parts, np.float32).T),
            "_group_info": [{key: x[i] for key, x in infos.items()} for i in range(len(positions))],
        }


class _Gather:
    """Fills each output agent's rows from the listed cells of an (R, `agents`, B) tensor."""

    def __init__(self, cells: Sequence[Sequence[Cell]], agents: int, device: torch.device) -> None:
        rows = max(map(len, cells))
        # Position 0 is a row of padding that `__call__` puts in front.
        index = [[1 + r * agents + a for r, a in own] + [0] * (rows - len(own)) for own in cells]
        self._index = torch.tensor(index, dtype=torch.int64, device=device).T

    def __call__(self, values: Tensor) -> Tensor:
        padding = values.new_zeros(1, values.shape[-1])
        return torch.cat([padding, values.flatten(0, 1)])[self._index]


class Grouped(Wrapper):
    """Joins the members of each group into one agent, and passes other agents through.

    A group lives while any member does. Meanwhile an absent member's features are zero, its mask
    allows only the first choice, and its part of the action is not used.
    """

    def __init__(self, inner: BatchedEnv, groups: Mapping[str, Sequence[str]]) -> None:
        super().__init__(inner)
        before = inner.spec
        self.spec, self.capturable = _grouped_spec(before, groups), inner.capturable
        members = _members(before, groups)
        self._positions = {name: members[name] for name in groups}
        count = len(before.agents)

        def joined(sizes: Sequence[int]) -> _Gather:
            cells = [[(r, m) for m in own for r in range(sizes[m])] for own in members.values()]
            return _Gather(cells, count, self.device)

        self._by_member = joined([1] * count)
        self._features = joined([codec.size for codec in before.observation_codecs])
        self._masks = joined([codec.mask_size for codec in before.action_codecs])

        action_cells = [_action_cells(before, own) for own in members.values()]
        held = {cell: (r, a) for a, own in enumerate(action_cells) for r, cell in enumerate(own)}
        own_cells = [
            [held[r, m] for r in range(codec.size)] for m, codec in enumerate(before.action_codecs)
        ]
        self._join_actions = _Gather(action_cells, count, self.device)
        self._split_actions = _Gather(own_cells, len(members), self.device)

        grouped = torch.zeros(count, 1, dtype=torch.bool)
        first_choice = torch.zeros(before.mask_size, count, 1, dtype=torch.bool)
        for m in (m for own in self._positions.values() for m in own):
            grouped[m] = True
            choices = before.action_codecs[m].choices
            first_choice[[sum(choices[:i]) for i in range(len(choices))], m] = True
        self._grouped, self._first_choice = grouped.to(self.device), first_choice.to(self.device)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        observation = self.inner.reset(seeds, where)
        return self._observe(observation, observation.alive)

    def step(self, actions: Tensor) -> GroupTransition:
        own = self.inner.step(self._split_actions(actions))
        alive = own.observation.alive
        ended = own.terminated | own.truncated
        over = self._any(ended) & ~self._any(~ended if alive is None else alive & ~ended)
        # One member cut short leaves the group something to earn, so its value is bootstrapped.
        truncated = over & self._any(own.truncated)
        # That value is of a final observation, which must show the members that were cut short.
        present = None if alive is None else alive | (own.truncated & own.done)
        sums = {name: partial(self._sum, own.utilities, name) for name in own.utilities}
        return GroupTransition(
            observation=self._observe(own.observation, present),
            utilities=LazyUtilities(sums),
            terminated=over & ~truncated,
            truncated=truncated,
            done=own.done,
            members=own,
            member_positions=self._positions,
        )

    def scripted_actions(self) -> Tensor:
        return self._join_actions(self.inner.scripted_actions())

    def _any(self, flags: Tensor) -> Tensor:
        return self._by_member(flags[None]).any(0)

    def _sum(self, utilities: Mapping[str, Tensor], name: str) -> Tensor:
        return self._by_member(utilities[name][None]).sum(0)

    def _observe(self, own: Observation, present: Tensor | None) -> Observation:
        features, mask = own.features, own.mask
        if present is not None:
            absent = self._grouped & ~present
            features = features.masked_fill(absent, 0)
            mask = None if mask is None else self._first_choice.where(absent, mask)
        return replace(
            own,
            features=self._features(features),
            alive=None if own.alive is None else self._any(own.alive),
            acting=None if own.acting is None else self._any(own.acting),
            mask=None if mask is None else self._masks(mask),
        )


def with_groups(source: EnvSource, groups: Mapping[str, Sequence[str]]) -> EnvSource:
    """`source` with each group as one agent. Raises ConfigError if the groups do not fit it."""
    if not groups:
        return source
    _check_names(source.spec, groups)
    named = {name: tuple(map(str, members)) for name, members in groups.items()}
    _refuse_turns(source, named)
    return replace(
        source,
        spec=_grouped_spec(source.spec, named),
        make=lambda worlds, device, render: Grouped(source.make(worlds, device, render), named),
    )


def _check_names(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> None:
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
                + unknown("agent", unmatched[0], spec.agents),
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
    """Look at the start of an episode, where agents that take turns cannot all be acting."""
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


def _members(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> dict[str, Sequence[int]]:
    """Who each agent stands for after grouping. A group takes its earliest member's place."""
    owners = {member: name for name, members in groups.items() for member in members}
    names = [owners.get(agent, agent) for agent in spec.index]
    return {name: spec.index.positions(groups.get(name, [name])) for name in names}


def _action_cells(spec: EnvSpec, members: Sequence[int]) -> list[Cell]:
    """A group's flat action: every member's continuous values, then every member's choices."""
    codecs = spec.action_codecs
    continuous = [(r, m) for m in members for r in range(codecs[m].continuous)]
    return continuous + [
        (r, m) for m in members for r in range(codecs[m].continuous, codecs[m].size)
    ]


def _grouped_spec(spec: EnvSpec, groups: Mapping[str, Sequence[str]]) -> EnvSpec:
    members = _members(spec, groups)

    def joined(each: Sequence[spaces.Space]) -> list[spaces.Space]:
        return [
            spaces.Tuple([each[m] for m in own]) if name in groups else each[own[0]]
            for name, own in members.items()
        ]

    declared = {
        name: [agent for agent in agents if str(agent) in members]
        for name, agents in spec.declared_types.items()
    }
    return replace(
        spec,
        agents=[name if name in groups else spec.agents[own[0]] for name, own in members.items()],
        observation_spaces=joined(spec.observation_spaces),
        action_spaces=joined(spec.action_spaces),
        declared_types={name: agents for name, agents in declared.items() if agents},
        groups=dict(groups),
    )
