"""The record of some steps of play, which learners and objectives read."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class Rollout:
    """T steps of B worlds."""

    features: Tensor | None
    """(T, O, A, B): what was seen before each step."""
    mask: Tensor | None  # (T, M, A, B)
    actions: Tensor  # (T, D, A, B)
    acting: Tensor  # (T, A, B)
    present: Tensor
    """(T, A, B): alive before the step or after it."""
    utilities: Tensor  # (T, U, A, B)
    terminated: Tensor  # (T, A, B)
    truncated: Tensor  # (T, A, B)
    done: Tensor  # (T, B)
    finals: dict[int, Tensor]
    """(O, A, B) features after step t and before any reset, where `features[t + 1]` may differ."""
    acting_next: Tensor
    """(A, B): who acts in the step after the last."""
    states: Tensor | None = None
    """(T, S, B): the global state before each step, if the task has one."""
    final_states: dict[int, Tensor] = field(default_factory=dict)
    """(S, B), for the same steps as `finals`."""
