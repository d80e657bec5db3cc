"""A team's networks, from observations to actions. It remembers nothing, so it can serve many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.core.errors import InputError
from algatross.core.spaces import ObservationCodec
from algatross.policies.controllers import Actor
from algatross.policies.front import Front
from algatross.policies.numpy_actor import NumpyActor
from algatross.policies.stacked import StackedPolicy, stacked_policy
from algatross.policies.teams import Floats

Memory = dict[str, Floats]
"""Recurrent state, by agent. One that is absent has a blank state."""


@dataclass(slots=True)
class _Inputs:
    """One stack's, (K, ·, 1)."""

    present: list[int]
    features: Floats
    mask: NDArray[np.bool_] | None
    state: Floats | None
    noise: Floats | None


@dataclass(slots=True)
class Question:
    """Observations that have been checked, so that they cannot spoil a batch."""

    keys: dict[str, Any]
    """Each agent's name, and its key as it was given."""
    gathered: dict[str, Sequence[str]]
    """The groups that were given member by member."""
    inputs: list[_Inputs | None]
    greedy: bool


class _Stack:
    """The members that share an architecture."""

    def __init__(self, agents: list[str], actor: Actor) -> None:
        self.agents, self.policy, self._actor = agents, actor.policy, actor
        self.state_size: int = actor.policy.actor.state_size
        self._small = NumpyActor(actor) if NumpyActor.suits(actor) else None

    def decide(self, batch: Sequence[_Inputs]) -> tuple[Floats, Floats | None]:
        """Actions and the next state, with a column for each of `batch`."""
        own = batch[0] if len(batch) == 1 else self._joined(batch)
        if self._small:
            outputs, state = self._small.outputs(own.features, own.state)
            if own.noise is None:
                return self._small.greedy(outputs, own.mask), state
        head, mask, noise = self.policy.head, _tensor(own.mask), _tensor(own.noise)
        with torch.inference_mode():
            if self._small:
                raw = head.choose(_tensor(outputs), self._actor.weights.log_std, mask, noise)
            else:
                raw, _, later = self._actor(_tensor(own.features), _tensor(own.state), mask, noise)
                state = None if later is None else later.numpy()
            return head.to_env(raw).numpy(), state

    def _joined(self, batch: Sequence[_Inputs]) -> _Inputs:
        def join(parts: list[Any], blank: Any = None) -> Any:
            if all(part is None for part in parts):
                return None
            return np.concatenate([blank if part is None else part for part in parts], 2)

        allowed = np.ones((len(self.agents), self.policy.actions.mask_size, 1), bool)
        return _Inputs(
            [],
            join([each.features for each in batch]),
            join([each.mask for each in batch], allowed),
            join([each.state for each in batch]),
            join([each.noise for each in batch]),
        )


class Players:
    """Of a front's first team."""

    def __init__(self, front: Front) -> None:
        self._groups = {slot.agent: slot.members for slot in front.slots if slot.members}
        self._stacks = []
        specs = [
            front.sources[policy_source].policy
            for policy_source in front.teams.source_ids[0].tolist()
        ]
        for spec in dict.fromkeys(specs):
            slots = [slot for slot, each in enumerate(specs) if each == spec]
            actor = Actor(stacked_policy(spec), torch.tensor(front.teams.genomes[0, slots]))
            self._stacks.append(_Stack([front.slots[slot].agent for slot in slots], actor))
        self.state_sizes = {a: stack.state_size for stack in self._stacks for a in stack.agents}

    def read(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None,
        memory: Memory,
        noise: np.random.Generator | None,
    ) -> Question:
        """Raises InputError for an observation that does not fit. With no `noise` it is greedy."""
        keys = {str(key): key for key in observations}
        seen = {name: (observations[key], (infos or {}).get(key)) for name, key in keys.items()}
        gathered = {g: m for g, m in self._groups.items() if g not in seen and seen.keys() & m}
        for group, members in gathered.items():
            parts, notes = zip(*(seen.get(member, (None, None)) for member in members), strict=True)
            seen[group] = parts, {"_group_info": notes}
        inputs = [self._inputs(stack, seen, memory, noise) for stack in self._stacks]
        return Question(keys, gathered, inputs, noise is None)

    def answer(self, questions: Sequence[Question]) -> list[tuple[dict[Any, Any], Memory]]:
        """Each one's actions, and the next state of the agents that acted."""
        answers: list[tuple[dict[Any, Any], Memory]] = [({}, {}) for _ in questions]
        for number, stack in enumerate(self._stacks):
            for greedy in {each.greedy for each in questions}:
                batch = [
                    (own, answer)
                    for each, answer in zip(questions, answers, strict=True)
                    if (own := each.inputs[number]) and each.greedy == greedy
                ]
                if batch:
                    _fill(stack, batch)
        return [
            (_as_asked(question, actions), memory)
            for question, (actions, memory) in zip(questions, answers, strict=True)
        ]

    def _inputs(
        self,
        stack: _Stack,
        seen: Mapping[str, tuple[Any, Any]],
        memory: Memory,
        generator: np.random.Generator | None,
    ) -> _Inputs | None:
        agents, policy, count = stack.agents, stack.policy, len(stack.agents)
        if not (present := [row for row, agent in enumerate(agents) if agent in seen]):
            return None
        features = np.zeros((count, policy.observations.size, 1), np.float32)
        state = np.zeros((count, stack.state_size, 1), np.float32) if stack.state_size else None
        masks, mask_size = None, policy.actions.mask_size
        for row in present:
            agent, mask = agents[row], None
            observation, info = seen[agent]
            try:
                if agent in self._groups:
                    observation = _encode_group(policy, observation, features[row, :, 0])
                else:
                    policy.observations.encode(observation, features[row, :, 0])
                mask = policy.actions.mask(observation, info) if mask_size else None
            except (ValueError, TypeError) as error:
                raise InputError(f"The observation of '{agent}' does not fit: {error}.") from None
            if mask is not None:
                masks = np.ones((count, mask_size, 1), bool) if masks is None else masks
                masks[row, :, 0] = mask
            if state is not None and agent in memory:
                state[row, :, 0] = memory[agent]
        if not (finite := np.isfinite(features)).all():
            agent = agents[int(finite.all((1, 2)).argmin())]
            raise InputError(f"The observation of '{agent}' does not fit: it is not finite.")
        shape = count, policy.head.size, 1
        noise = None if generator is None else generator.standard_normal(shape, np.float32)
        return _Inputs(present, features, masks, state, noise)


def _fill(stack: _Stack, batch: Sequence[tuple[_Inputs, tuple[dict[Any, Any], Memory]]]) -> None:
    chosen, state = stack.decide([inputs for inputs, _ in batch])
    for column, (inputs, (actions, memory)) in enumerate(batch):
        for row in inputs.present:
            actions[stack.agents[row]] = stack.policy.actions.decode(chosen[row, :, column])
            if state is not None:
                memory[stack.agents[row]] = state[row, :, column]


def _as_asked(question: Question, actions: dict[Any, Any]) -> dict[Any, Any]:
    for group, members in question.gathered.items():
        actions |= zip(members, actions.pop(group), strict=True)
    return {key: actions[name] for name, key in question.keys.items() if name in actions}


def _tensor(array: NDArray[Any] | None) -> Any:
    return None if array is None else torch.from_numpy(array)


def _encode_group(policy: StackedPolicy, parts: Any, features: NDArray[Any]) -> tuple[Any, ...]:
    """As in training, a member that is absent, and so None, has features of zero.

    Returns the observation with those members filled in.
    """
    codec = policy.observations
    spaces: Any = getattr(codec.space, "spaces", ())
    if not isinstance(parts, tuple | list) or len(parts) != len(spaces):
        raise ValueError("it must be a tuple with a part for each member")
    blank = codec.decode(np.zeros(codec.size, np.float32))
    filled = tuple(b if part is None else part for part, b in zip(parts, blank, strict=True))
    codec.encode(filled, features)
    start = 0
    for part, own in zip(parts, spaces, strict=True):
        end = start + ObservationCodec(own).size
        features[start:end] *= part is not None
        start = end
    return filled
