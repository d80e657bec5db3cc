"""Runs a team's networks on a batch of requests, from observations to actions.

The caller keeps the recurrent state, so one `TeamPolicy` can serve many episodes at once.
"""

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

RecurrentStates = dict[str, Floats]
"""Each agent's recurrent state, by name. An agent that is left out has a state of zeros."""


@dataclass(slots=True)
class _StackInput:
    """The encoded inputs of one stack. Each array is (agents, size, requests)."""

    present: list[int]
    """The rows of the agents that were observed. The other rows are only padding."""
    features: Floats
    mask: NDArray[np.bool_] | None
    state: Floats | None
    noise: Floats | None


@dataclass(slots=True)
class PolicyInput:
    """One step's observations, already checked and encoded, so that they cannot fail a batch."""

    keys: dict[str, Any]
    """This maps each agent's name to the key, of any type, under which the caller gave it."""
    split_groups: dict[str, Sequence[str]]
    """The members of each agent group whose observations were given member by member."""
    inputs: list[_StackInput | None]
    """The input of each stack, or None if none of the stack's agents was observed."""
    greedy: bool


class _Stack:
    """The members of a team that share an architecture, and so run in one forward pass.

    Built-in actors run in NumPy, which is faster than torch on small batches. Others run in torch.
    """

    def __init__(self, agents: list[str], actor: Actor) -> None:
        self.agents, self.policy, self._actor = agents, actor.policy, actor
        self.state_size: int = actor.policy.actor.state_size
        self._small = NumpyActor(actor) if NumpyActor.supports(actor) else None

    def act(self, batch: Sequence[_StackInput]) -> tuple[Floats, Floats | None]:
        """Return the actions and the next recurrent state, each as (agents, size, requests)."""
        inputs = batch[0] if len(batch) == 1 else self._concatenate(batch)
        if self._small:
            outputs, state = self._small.outputs(inputs.features, inputs.state)
            if inputs.noise is None:
                return self._small.greedy(outputs, inputs.mask), state
        head, mask, noise = self.policy.head, _to_tensor(inputs.mask), _to_tensor(inputs.noise)
        with torch.inference_mode():
            if self._small:
                raw = head.choose(_to_tensor(outputs), self._actor.weights.log_std, mask, noise)
            else:
                raw, _, next_state = self._actor(
                    _to_tensor(inputs.features), _to_tensor(inputs.state), mask, noise
                )
                state = None if next_state is None else next_state.numpy()
            return head.to_env(raw).numpy(), state

    def _concatenate(self, batch: Sequence[_StackInput]) -> _StackInput:
        def join(parts: list[Any], blank: Any = None) -> Any:
            if all(part is None for part in parts):
                return None
            return np.concatenate([blank if part is None else part for part in parts], 2)

        allowed = np.ones((len(self.agents), self.policy.actions.mask_size, 1), bool)
        return _StackInput(
            [],
            join([each.features for each in batch]),
            join([each.mask for each in batch], allowed),
            join([each.state for each in batch]),
            join([each.noise for each in batch]),
        )


class TeamPolicy:
    """The networks of a front's first team. Call `encode` for each request, then `act` for all."""

    def __init__(self, front: Front) -> None:
        self._groups = {slot.agent: slot.members for slot in front.slots if slot.members}
        self._stacks = []
        specs = [
            front.sources[source_id].policy for source_id in front.teams.source_ids[0].tolist()
        ]
        for spec in dict.fromkeys(specs):
            slots = [slot for slot, each in enumerate(specs) if each == spec]
            actor = Actor(stacked_policy(spec), torch.tensor(front.teams.genomes[0, slots]))
            self._stacks.append(_Stack([front.slots[slot].agent for slot in slots], actor))
        self.state_sizes = {a: stack.state_size for stack in self._stacks for a in stack.agents}

    def encode(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None,
        states: RecurrentStates,
        generator: np.random.Generator | None,
    ) -> PolicyInput:
        """Check and encode one step's observations, or raise InputError if one does not fit.

        `generator` draws the noise for sampled actions. If it is None, the actions will be greedy.
        """
        keys = {str(key): key for key in observations}
        observed = {name: (observations[key], (infos or {}).get(key)) for name, key in keys.items()}
        split_groups = {
            g: m for g, m in self._groups.items() if g not in observed and observed.keys() & m
        }
        for group, members in split_groups.items():
            parts, member_infos = zip(
                *(observed.get(member, (None, None)) for member in members), strict=True
            )
            observed[group] = parts, {"_group_info": member_infos}
        inputs = [self._encode_stack(stack, observed, states, generator) for stack in self._stacks]
        return PolicyInput(keys, split_groups, inputs, generator is None)

    def act(self, requests: Sequence[PolicyInput]) -> list[tuple[dict[Any, Any], RecurrentStates]]:
        """Return each request's actions, with the next state of the agents that acted in it."""
        results: list[tuple[dict[Any, Any], RecurrentStates]] = [({}, {}) for _ in requests]
        for number, stack in enumerate(self._stacks):
            for greedy in {request.greedy for request in requests}:
                batch = [
                    (inputs, result)
                    for request, result in zip(requests, results, strict=True)
                    if (inputs := request.inputs[number]) and request.greedy == greedy
                ]
                if batch:
                    _act_into(stack, batch)
        return [
            (_restore_keys(request, actions), states)
            for request, (actions, states) in zip(requests, results, strict=True)
        ]

    def _encode_stack(
        self,
        stack: _Stack,
        observed: Mapping[str, tuple[Any, Any]],
        states: RecurrentStates,
        generator: np.random.Generator | None,
    ) -> _StackInput | None:
        agents, policy, count = stack.agents, stack.policy, len(stack.agents)
        if not (present := [row for row, agent in enumerate(agents) if agent in observed]):
            return None
        features = np.zeros((count, policy.observations.size, 1), np.float32)
        state = np.zeros((count, stack.state_size, 1), np.float32) if stack.state_size else None
        masks, mask_size = None, policy.actions.mask_size
        for row in present:
            agent, mask = agents[row], None
            observation, info = observed[agent]
            try:
                if agent in self._groups:
                    observation = _encode_group(policy, observation, features[row, :, 0])
                else:
                    policy.observations.encode(observation, features[row, :, 0])
                mask = policy.actions.mask(observation, info) if mask_size else None
            except (ValueError, TypeError) as error:
                raise InputError(f"The observation of '{agent}' does not fit: {error}.") from None
            if mask is not None:
                if not policy.actions.leaves_a_choice(mask):
                    raise InputError(
                        f"The action_mask of '{agent}' allows no action. Allow at least one, or "
                        "leave out the observation of an agent that does not act."
                    )
                masks = np.ones((count, mask_size, 1), bool) if masks is None else masks
                masks[row, :, 0] = mask
            if state is not None and agent in states:
                state[row, :, 0] = states[agent]
        if not (finite := np.isfinite(features)).all():
            agent = agents[int(finite.all((1, 2)).argmin())]
            raise InputError(f"The observation of '{agent}' does not fit: it is not finite.")
        shape = count, policy.head.size, 1
        noise = None if generator is None else generator.standard_normal(shape, np.float32)
        return _StackInput(present, features, masks, state, noise)


def _act_into(
    stack: _Stack, batch: Sequence[tuple[_StackInput, tuple[dict[Any, Any], RecurrentStates]]]
) -> None:
    """Run a stack on a batch, and write each request's actions and states into its own dicts."""
    chosen, state = stack.act([inputs for inputs, _ in batch])
    for column, (inputs, (actions, states)) in enumerate(batch):
        for row in inputs.present:
            actions[stack.agents[row]] = stack.policy.actions.decode(chosen[row, :, column])
            if state is not None:
                states[stack.agents[row]] = state[row, :, column]


def _restore_keys(request: PolicyInput, actions: dict[Any, Any]) -> dict[Any, Any]:
    """Return the actions under the caller's own keys, and by member for each split group."""
    for group, members in request.split_groups.items():
        actions |= zip(members, actions.pop(group), strict=True)
    return {key: actions[name] for name, key in request.keys.items() if name in actions}


def _to_tensor(array: NDArray[Any] | None) -> Any:
    return None if array is None else torch.from_numpy(array)


def _encode_group(policy: StackedPolicy, parts: Any, features: NDArray[Any]) -> tuple[Any, ...]:
    """Encode a group's observation into `features`, and return it with absent members filled in.

    The part of an absent member is None. As in training, its features are zero.
    """
    codec = policy.observations
    spaces: Any = getattr(codec.space, "spaces", ())
    if not isinstance(parts, tuple | list) or len(parts) != len(spaces):
        raise ValueError("it must be a tuple with a part for each member")
    blank = codec.decode(np.zeros(codec.size, np.float32))
    filled = tuple(b if part is None else part for part, b in zip(parts, blank, strict=True))
    codec.encode(filled, features)
    start = 0
    for part, space in zip(parts, spaces, strict=True):
        end = start + ObservationCodec(space).size
        features[start:end] *= part is not None
        start = end
    return filled
