"""A trained team, ready to act in the user's own loop."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.environments.spaces import ObservationCodec
from algatross.errors import InputError
from algatross.inference.selection import selector_of
from algatross.policies.controllers import Actor
from algatross.policies.stacked import StackedPolicy, stacked_policy
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import Front, mainland_name, read_front, select
from algatross.runs.trust import allow_networks

Agent = TypeVar("Agent", bound=Hashable)


class Team:
    """One team of a run. `load_team` makes it."""

    id: int
    """Its value in `front.csv`'s `team` column."""
    mainland: str
    epoch: int
    agents: tuple[str, ...]
    objectives: dict[str, float]
    """Its row of `front.csv`."""

    def __init__(self, front: Front, mainland: str, epoch: int) -> None:
        self.id, self.mainland, self.epoch = int(front.teams.ids[0]), mainland, epoch
        self._front = front
        self.agents = tuple(slot.agent for slot in front.slots)
        self.objectives = dict(zip(front.objectives, front.scores[0].tolist(), strict=True))
        self._groups = {slot.agent: slot.members for slot in front.slots if slot.members}
        self._stacks: list[tuple[list[str], Actor]] = []
        specs = [front.homes[home].policy for home in front.teams.homes[0].tolist()]
        for spec in dict.fromkeys(specs):
            slots = [slot for slot, each in enumerate(specs) if each == spec]
            actor = Actor(stacked_policy(spec), torch.tensor(front.teams.genomes[0, slots]))
            self._stacks.append(([self.agents[slot] for slot in slots], actor))
        self._noise = np.random.default_rng()
        self.reset()

    def __repr__(self) -> str:
        return f"<Team {self.id} of {self.mainland} at epoch {self.epoch}: {self.objectives}>"

    def reset(self, seed: int | None = None, agents: Iterable[object] | None = None) -> None:
        """Clear recurrent state: for a new episode, or of `agents` that have left it.

        `seed` makes sampled actions repeatable.
        """
        if agents is None:
            self._states = [actor.blank_state(len(own), 1) for own, actor in self._stacks]
        for name in map(str, agents or ()):
            for (own, _), state in zip(self._stacks, self._states, strict=True):
                if name in own and state is not None:
                    state[own.index(name)] = 0
        if seed is not None:
            self._noise = np.random.default_rng(seed)

    def clone(self) -> "Team":
        """The same team with a blank memory of its own, for a parallel episode."""
        twin = copy.copy(self)
        twin._noise = self._noise.spawn(1)[0]
        twin.reset()
        return twin

    def act(
        self,
        observations: Mapping[Agent, Any],
        infos: Mapping[Agent, Any] | None = None,
        *,
        deterministic: bool = True,
    ) -> dict[Agent, Any]:
        """Actions for those of its agents that are observed, as the environment takes them.

        Pass `infos` if the environment puts its action masks there. A group of agents may be
        given under its own name, as a tuple, or member by member; it is answered in kind.
        """
        if not isinstance(observations, Mapping):
            raise InputError(
                f"Expected {{agent: observation}}, not a {type(observations).__name__}."
            )
        keys = {str(key): key for key in observations}
        seen = {name: (observations[key], (infos or {}).get(key)) for name, key in keys.items()}
        gathered = {g: m for g, m in self._groups.items() if g not in seen and seen.keys() & m}
        for group, members in gathered.items():
            parts, notes = zip(*(seen.get(member, (None, None)) for member in members), strict=True)
            seen[group] = parts, {"_group_info": notes}
        if infos is None and any(slot.masks_in_info for slot in self._front.slots):
            warnings.warn(
                "This environment's action masks are in its infos. Call act(observations, infos), "
                "or the team may choose forbidden actions.",
                stacklevel=2,
            )
        actions: dict[str, Any] = {}
        with torch.no_grad():
            for number, (agents, _) in enumerate(self._stacks):
                if seen.keys() & agents:
                    actions |= self._act(number, seen, deterministic)
        for group, members in gathered.items():
            actions |= zip(members, actions.pop(group), strict=True)
        return {key: actions[name] for name, key in keys.items() if name in actions}

    def _act(
        self, number: int, seen: Mapping[str, tuple[Any, Any]], greedy: bool
    ) -> dict[str, Any]:
        agents, actor = self._stacks[number]
        policy, state = actor.policy, self._states[number]
        features = np.zeros((len(agents), policy.observations.size, 1), np.float32)
        masks = np.ones((len(agents), policy.actions.mask_size, 1), bool)
        present = [row for row, agent in enumerate(agents) if agent in seen]
        for row in present:
            observation, info = seen[agents[row]]
            try:
                if agents[row] in self._groups:
                    _encode_group(policy, observation, info, features[row, :, 0], masks[row, :, 0])
                else:
                    policy.observations.encode(observation, features[row, :, 0])
                    if masks.size and (mask := policy.actions.mask(observation, info)) is not None:
                        masks[row, :, 0] = mask
                if not np.isfinite(features[row]).all():
                    raise ValueError("it is not finite")
            except ValueError as error:
                raise InputError(
                    f"The observation of '{agents[row]}' does not fit: {error}."
                ) from None
        noise: Tensor | None = None
        if not greedy:
            shape = (len(agents), policy.head.size, 1)
            noise = torch.from_numpy(self._noise.standard_normal(shape, np.float32))
        allowed = None if masks.all() else torch.from_numpy(masks)
        raw, _, advanced = actor(torch.from_numpy(features), state, allowed, noise)
        if state is not None and advanced is not None:
            state[present] = advanced[present]
        actions = policy.head.to_env(raw).numpy()
        return {agents[row]: policy.actions.decode(actions[row, :, 0]) for row in present}


def _encode_group(
    policy: StackedPolicy, parts: Any, info: Any, features: NDArray[Any], mask: NDArray[Any]
) -> None:
    """As in training, a member that is absent, and so None, has features of zero."""
    codec, space = policy.observations, policy.observations.space
    if not isinstance(parts, tuple | list) or len(parts) != len(space.spaces):  # type: ignore[attr-defined]
        raise ValueError("it must be a tuple with a part for each member")
    blank = codec.decode(np.zeros(codec.size, np.float32))
    filled = tuple(b if part is None else part for part, b in zip(parts, blank, strict=True))
    codec.encode(filled, features)
    if mask.size and (found := policy.actions.mask(filled, info)) is not None:
        mask[:] = found
    start = 0
    for part, own in zip(parts, space.spaces, strict=True):  # type: ignore[attr-defined]
        end = start + ObservationCodec(own).size
        features[start:end] *= part is not None
        start = end


def load_team(
    run: str | PathLike[str],
    mainland: str | None = None,
    *,
    epoch: int | None = None,
    team: int | str | None = None,
    where: Mapping[str, Mapping[str, float]] | None = None,
    preference: Mapping[str, float] | None = None,
    trust_code: bool = False,
) -> Team:
    """One team of a run folder. It needs neither Ray nor the environment.

    `mainland` may be left out when the run has only one, and `epoch` defaults to the latest.
    `team` is a value of `front.csv`'s `team` column. `where`, such as `{"energy": {"max": 50}}`,
    keeps the teams within bounds. Of those left, the team nearest the front's best corner is
    taken, by Chebyshev distance with the weights of `preference`; by default they are equal.
    A network of the user's own is imported only with `trust_code`.
    """
    selector = selector_of(mainland, epoch, team, where, preference)
    folder = RunFolder(run)
    checkpoint = folder.checkpoint(selector.epoch)
    name = mainland_name(checkpoint, selector.mainland)
    chosen = select(read_front(checkpoint, name), selector)
    allow_networks(folder, chosen, trust_code)
    return Team(chosen, name, checkpoint.epoch)
