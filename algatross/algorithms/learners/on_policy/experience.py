"""Extracts the part of a rollout that one policy played."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from algatross.backends import cpu
from algatross.core.controller import gather_cells
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout
from algatross.policies.controllers import NetworkController


@dataclass(frozen=True)
class Experience:
    """The T steps that P copies of a policy played, in N cells each. `take_experience` makes it.

    A cell is one agent in one world. A centralised critic's experience has no actions.

    Attributes:
        features: (P, O, T, N) observations before each step, not normalised.
        finals: (P, O, N) true next observations, by step. It has the last step, and each step after
            which `features` may show a new episode.
        rewards: (T, P, N) rewards.
        acting: (T, P, N) booleans, false where the agent is dead or waits for its turn.
        terminated: (T, P, N) booleans, true where the agent's trajectory ends for good.
        truncated: (T, P, N) booleans, true where the agent is truncated or its episode ends. Where
            both flags are set, `terminated` takes precedence.
        acting_next: (P, N) booleans, true where the agent acts in the step after the last.
        mask: (P, M, T, N) flags for the allowed options, or None if there is no action mask.
        raw_actions: (P, D, T, N) actions as they were sampled, neither scaled nor clipped.
        outputs: (P, ·, T, N) outputs of the actor that played.
        first_state: The (P, H, N) state of a recurrent actor before the first step, or None.
    """

    features: Tensor
    finals: dict[int, Tensor]
    rewards: Tensor
    acting: Tensor
    terminated: Tensor
    truncated: Tensor
    acting_next: Tensor
    mask: Tensor | None = None
    raw_actions: Tensor | None = None
    outputs: Tensor | None = None
    first_state: Tensor | None = None

    def part(self, number: int, of: int) -> "Experience":
        """Split the cells into equal consecutive parts, and return one, such as one agent's.

        Args:
            number: The index of the part, from 0.
            of: The number of parts.

        Returns:
            The experience of N / `of` cells.
        """
        return self._map(lambda values: values.chunk(of, -1)[number])

    def select_cells(self, columns: Tensor | None) -> "Experience":
        """Keep only some of the N cells.

        Args:
            columns: The indices of the cells to keep, or None for all.

        Returns:
            The experience of those cells.
        """
        return self if columns is None else self._map(lambda values: values[..., columns])

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Experience":
        def apply(values: Any) -> Any:
            if isinstance(values, dict):
                return {t: apply(final) for t, final in values.items()}
            return None if values is None else function(values)

        return Experience(**{name: apply(x) for name, x in vars(self).items()})


def find_chosen_columns(rollout: Rollout, cells: Tensor) -> Tensor | None:
    """Return the columns of (P, N) `cells` in which anyone takes part, or None to keep them all."""
    if rollout.chosen is None:
        return None
    columns = gather_cells(rollout.chosen, cells).any(0).nonzero()[:, 0]
    return columns if len(columns) else None


def gather_experience(
    cells: Tensor, rollout: Rollout, rewards: Tensor, features: Tensor, finals: dict[int, Tensor]
) -> Experience:
    """Combine the given observations with the flags of a rollout's (P, N) `cells`.

    The (T, M, A, B) `rewards` become (T, P, M, N).
    """
    return Experience(
        features,
        finals,
        rewards=gather_cells(rewards, cells).transpose(1, 2),
        acting=gather_cells(rollout.acting, cells),
        terminated=gather_cells(rollout.terminated, cells),
        truncated=gather_cells(rollout.truncated | rollout.done[:, None], cells),
        acting_next=gather_cells(rollout.acting_next, cells),
    )


def group_by_learner(values: Tensor, rows: int, cells: Tensor) -> Tensor:
    """Gather the first `rows` of (T, ·, A, B) values in (P, N) `cells`, as (P, rows, T, N)."""
    if values.dtype == torch.uint8:  # Pictures are too large for a second copy of them all.
        result = values.new_empty(len(cells), rows, len(values), cells.shape[1])
        for t, step in enumerate(values):
            result[:, :, t] = gather_cells(step[:rows], cells).transpose(0, 1)
        return result
    if not cpu.accepts(values):
        return gather_cells(values[:, :rows], cells).permute(2, 1, 0, 3).contiguous()
    from algatross.backends.cpu.samples import regroup

    source, indices = values.flatten(2).numpy(), cells.contiguous().numpy()
    assert rows <= source.shape[1]
    assert indices.max() < source.shape[2]
    result = values.new_empty(len(cells), rows, len(values), cells.shape[1])
    regroup(source, indices, result.numpy())
    return result


def take_experience(controller: NetworkController, rollout: Rollout, rewards: Tensor) -> Experience:
    """Extract what one policy's controller played in a rollout.

    This clears the controller's record of its decisions, so call it only once for each rollout.
    A reward that comes after its agent has left is added to that agent's last action. If the action
    was in an earlier rollout, it appears again in the first step of this one.

    Args:
        controller: The exploring controller that played, from `Learner.controllers`.
        rollout: The rollout that `Learner.update` was given.
        rewards: The (T, A, B) rewards of all agents.

    Returns:
        The observations, actions, rewards and endings in the controller's cells.
    """
    experience = take_vector_experience(controller, rollout, rewards[:, None])
    return replace(experience, rewards=experience.rewards[:, :, 0])


def take_vector_experience(
    controller: NetworkController, rollout: Rollout, rewards: Tensor
) -> Experience:
    """Do as `take_experience` does, with (T, M, A, B) rewards, which become (T, P, M, N)."""
    assert rollout.features is not None
    cells, policy = controller.cells, controller.policy
    raw, outputs, states = zip(*controller.decisions, strict=True)
    controller.decisions = []
    size, mask_size = policy.observations.size, policy.head.mask_size

    finals = {t: gather_cells(x[:size], cells).transpose(0, 1) for t, x in rollout.finals.items()}
    masks = rollout.mask if mask_size else None
    features = group_by_learner(rollout.features, size, cells)
    experience = replace(
        gather_experience(cells, rollout, rewards, features, finals),
        mask=None if masks is None else group_by_learner(masks, mask_size, cells),
        raw_actions=torch.stack(raw, 2),
        outputs=torch.stack(outputs, 2),
        first_state=None if states[0] is None else states[0].clone(),  # A clone allows autograd.
    )
    return credit_late(controller.late_rewards, experience, rollout, cells, states)


def credit_late(
    late_rewards: LateRewards | None,
    experience: Experience,
    rollout: Rollout,
    cells: Tensor,
    states: Sequence[Tensor | None] = (None,),
) -> Experience:
    """Credit the late ones among (T, P, M, N) rewards, given the actor's state before each step."""
    if late_rewards is None or not rollout.agents_leave:
        return experience
    flags = {name: getattr(experience, name) for name in ("acting", "terminated", "truncated")}
    flags["present"] = gather_cells(rollout.present, cells)
    flags["done"] = gather_cells(rollout.done[:, None].expand_as(rollout.present), cells)
    described = ("features", "mask", "raw_actions", "outputs")
    decisions = {name: x for name in described if (x := getattr(experience, name)) is not None}
    if states[0] is not None:
        decisions["state"] = torch.stack([x for x in states if x is not None], 2)
    changes: dict[str, Any] = late_rewards.credit(experience.rewards, flags, decisions)
    if changes and "state" in decisions:
        changes["first_state"] = decisions["state"][:, :, 0]
    return replace(experience, **changes)
