"""The base class of controllers, which choose the actions of some agents in some worlds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from algatross.core.protocol import BatchedEnv, Observation


@dataclass(frozen=True)
class Turn:
    """Everything that a controller may use to choose its actions for one step."""

    env: BatchedEnv
    observation: Observation
    acting: Tensor | None
    """(A, B) flags for the agents that act in this step, or None if all do."""
    noise: Tensor | None
    """(D, A, B) standard normal noise, or None if no controller is stochastic."""


def gather_cells(values: Tensor, cells: Tensor) -> Tensor:
    """Pick the (K, N) `cells` out of (..., A, B) `values`, and return them as (..., K, N)."""
    flat = values.reshape(-1, values.shape[-2] * values.shape[-1])
    return flat.index_select(1, cells.flatten()).view(*values.shape[:-2], *cells.shape)


class Controller(ABC):
    """Chooses the actions for a (K, N) tensor of `cells`.

    A cell is one agent in one world: agent a in world b is cell a·B + b. Each of the K rows is
    played by one policy. A subclass that reads `Turn.noise` sets `stochastic`.
    """

    stochastic = False

    def __init__(self, cells: Tensor) -> None:
        self.cells = cells

    @abstractmethod
    def act(self, turn: Turn) -> Tensor:
        """Return (K, entries, N) actions, in the form that the environment takes."""

    def write(self, turn: Turn, actions: Tensor) -> None:
        """Choose actions, and write them into this controller's cells of (D, A, B) `actions`."""
        chosen = self.act(turn).transpose(0, 1).flatten(1)
        actions[: len(chosen)].flatten(1).index_copy_(1, self.cells.flatten(), chosen)

    def is_idle(self, turn: Turn) -> bool:
        """Return whether none of this controller's agents acts in this step.

        On a GPU the answer is always False, because finding out would mean waiting for the device.
        """
        if turn.acting is None or not turn.acting.is_cpu:
            return False
        return not turn.acting.numpy().ravel()[self.cells.numpy()].any()

    def skip(self) -> None:  # noqa: B027
        """Let a step pass without acting. It replaces `write` when the controller is idle."""

    def forget(self, ended: Tensor) -> None:  # noqa: B027
        """Clear the memory of the agents whose trajectories are marked in (A, B) `ended`."""

    def has_memory(self) -> bool:
        """Return whether the controller keeps state, so that `forget` must be called each step."""
        return False

    def checksums(self) -> Tensor | None:
        """Return a number for each of the K rows that is finite only if that row's weights are.

        A controller without weights returns None.
        """
        return None

    def select_cells(self, values: Tensor | None, entries: int) -> Tensor | None:
        """Return the first `entries` of (F, A, B) `values` in these cells, as (K, entries, N).

        The result is None if there are no values or no entries.
        """
        if values is None or not entries:
            return None
        return gather_cells(values[:entries], self.cells).transpose(0, 1)
