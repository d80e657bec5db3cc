"""The base of controllers, which choose the actions of some agents in some worlds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from algatross.core.protocol import BatchedEnv, Observation


@dataclass(frozen=True)
class Turn:
    """What a controller may use to choose."""

    env: BatchedEnv
    seen: Observation
    acting: Tensor | None  # (A, B); None means all
    noise: Tensor | None  # (D, A, B) standard normal, if any controller is stochastic


def gather(values: Tensor, cells: Tensor) -> Tensor:
    """(..., A, B) to (..., K, N)."""
    flat = values.reshape(-1, values.shape[-2] * values.shape[-1])
    return flat.index_select(1, cells.flatten()).view(*values.shape[:-2], *cells.shape)


class Controller(ABC):
    """Acts in (K, N) `cells`, where agent a in world b is cell a·B + b."""

    stochastic = False

    def __init__(self, cells: Tensor) -> None:
        self.cells = cells

    @abstractmethod
    def act(self, turn: Turn) -> Tensor:
        """(K, entries, N) actions, as the environment takes them."""

    def write(self, turn: Turn, actions: Tensor) -> None:
        """Put its actions into its cells of everyone's (D, A, B)."""
        own = self.act(turn).transpose(0, 1).flatten(1)
        actions[: len(own)].flatten(1).index_copy_(1, self.cells.flatten(), own)

    def idle(self, turn: Turn) -> bool:
        """Whether none of its agents acts. That is known without waiting only on a CPU."""
        if turn.acting is None or not turn.acting.is_cpu:
            return False
        return not turn.acting.numpy().ravel()[self.cells.numpy()].any()

    def skip(self) -> None:  # noqa: B027
        """Let a step pass in which it is idle."""

    def forget(self, ended: Tensor) -> None:  # noqa: B027
        """Clear the memory of agents whose trajectories have ended, marked in (A, B)."""

    def remembers(self) -> bool:
        """Whether it has anything to `forget`."""
        return False

    def checksums(self) -> Tensor | None:
        """(K,) numbers that are finite unless that row's weights are not."""
        return None

    def own(self, values: Tensor | None, entries: int) -> Tensor | None:
        """The first `entries` of (F, A, B) values, as (K, entries, N)."""
        if values is None or not entries:
            return None
        return gather(values[:entries], self.cells).transpose(0, 1)
