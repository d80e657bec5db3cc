"""The record of some steps of play, which learners and objectives read."""

from dataclasses import dataclass, field

from torch import Tensor

TEAM_SIZE = "team_size"
"""A utility that any rollout can record. It is 1 for each agent that takes part."""


@dataclass(frozen=True)
class Rollout:
    """What happened in T steps of B worlds, each of which has A agents.

    Observations are flat, with O entries, and actions have D entries. M counts the options of all
    discrete choices, U the utilities that were asked for, and S the entries of the global state.
    """

    features: Tensor | None
    """(T, O, A, B): what each agent observed before each step."""
    mask: Tensor | None
    """(T, M, A, B): the options that were allowed, if the task has action masks."""
    actions: Tensor
    """(T, D, A, B): the actions, as the environment took them."""
    acting: Tensor
    """(T, A, B): whether it was the agent's turn."""
    present: Tensor
    """(T, A, B): whether the agent was alive before the step or after it."""
    utilities: Tensor
    """(T, U, A, B): each agent's value of each utility."""
    terminated: Tensor
    """(T, A, B): whether the agent's trajectory ended for good in this step."""
    truncated: Tensor
    """(T, A, B): whether the agent's trajectory was cut short in this step."""
    done: Tensor
    """(T, B): whether the world's episode ended in this step."""
    finals: dict[int, Tensor]
    """(O, A, B) features after step t and before any reset, where `features[t + 1]` may differ."""
    acting_next: Tensor
    """(A, B): who acts in the step after the last."""
    states: Tensor | None = None
    """(T, S, B): the global state before each step, if the task has one."""
    final_states: dict[int, Tensor] = field(default_factory=dict)
    """(S, B) global states, for the same steps as `finals`."""
    chosen: Tensor | None = None
    """(A, B): the agents that take part, if some are left out. The others' utilities are 0."""
    agents_leave: bool = True
    """False if it is certain that every agent stays until its episode ends."""

    @property
    def next_features(self) -> Tensor:
        """(T, O, A, B): what each agent observed after each step, and before any reset."""
        assert self.features is not None
        after = self.features.roll(-1, 0)
        for step, final in self.finals.items():
            after[step] = final
        return after


def pack_features(features: Tensor) -> Tensor:
    """Return the features of a task that `observes_bytes` as those bytes. Nothing is lost."""
    return features.mul(255).round_().byte() if features.is_floating_point() else features


def unpack_features(features: Tensor) -> Tensor:
    """Undo `pack_features`. Features that are floats already are returned as they are."""
    return features if features.is_floating_point() else features.float().div_(255)
