"""The batched protocol: B worlds that step together, as tensors with worlds on the last axis.

A is the number of agents, and O, D and M are the longest flat observation, action and mask among
them (`EnvSpec`). An agent with a shorter one uses the leading entries; the rest are padding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.spec import EnvSpec


@dataclass(frozen=True)
class Observation:
    """What the agents see. An environment leaves a field at None always, or never."""

    features: Tensor
    """(O, A, B) finite floats. An agent that is not acting keeps the last that it was given."""
    alive: Tensor | None = None
    """(A, B) bool: the agent is in the world. None means all."""
    acting: Tensor | None = None
    """(A, B) bool: the next step takes this agent's action. None means all that are alive."""
    mask: Tensor | None = None
    """(M, A, B) bool: the allowed choices. None means all."""
    state: Tensor | None = None
    """(S, B): the global state, if the spec has a `state_size`."""


@dataclass(frozen=True)
class Transition:
    """The result of one step, before any reset."""

    observation: Observation
    """In a world that has just ended, its final observation."""
    utilities: Mapping[str, Tensor]
    """(A, B) for each name in the spec. Agents that did not act may earn them too."""
    terminated: Tensor
    """(A, B) bool: the agent's trajectory ended in this step, with nothing more to earn."""
    truncated: Tensor
    """(A, B) bool: it was cut short in this step, so its value is bootstrapped."""
    done: Tensor
    """(B,) bool: the episode is over. Every agent still in it is terminated or truncated."""


class BatchedEnv(ABC):
    """Base of native environments and adapters.

    A subclass takes `num_worlds` and `device`, then its own parameters by keyword, and sets
    `spec`. All its tensors live on `device`. It never changes a tensor that it has returned.
    """

    spec: EnvSpec
    capturable = False
    """Whether a rollout may run as a CUDA graph. `reset` and `step` must then keep all their state
    in tensors among its attributes, draw only from the seeds, and never read from the device."""

    def __init__(self, num_worlds: int, device: torch.device | str = "cpu") -> None:
        self.num_worlds = num_worlds
        self.device = torch.device(device)

    @abstractmethod
    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        """Start an episode in the worlds marked by `where` (B,), or in all, and observe them all.

        An episode depends on its world's seed, a non-negative int64 in `seeds` (B,), and on
        nothing that went before. `where` may mark no world.
        """

    @abstractmethod
    def step(self, actions: Tensor) -> Transition:
        """Apply (D, A, B) float actions, laid out by `ActionCodec`.

        Those of agents that are not acting mean nothing. A world that is done may be stepped
        again without a reset: it must not fail, and what it returns is not read.
        """

    def scripted_actions(self) -> Tensor:
        """(D, A, B) actions of a hand-written policy, for `opponents: scripted`."""
        raise NotImplementedError

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        """A (height, width, 3) picture of one world, or None if there is no way to draw it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release processes and windows."""


class Wrapper(BatchedEnv):
    """Passes everything on to another environment."""

    def __init__(self, inner: BatchedEnv) -> None:
        super().__init__(inner.num_worlds, inner.device)
        self.inner = inner
        self.spec = inner.spec

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        return self.inner.reset(seeds, where)

    def step(self, actions: Tensor) -> Transition:
        return self.inner.step(actions)

    def scripted_actions(self) -> Tensor:
        return self.inner.scripted_actions()

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.inner.render(world)

    def close(self) -> None:
        self.inner.close()


class LazyUtilities(Mapping[str, Tensor]):
    """Utilities that are computed on demand. Read them before the next step or reset."""

    def __init__(self, recipes: Mapping[str, Callable[[], Tensor]]) -> None:
        self._recipes = recipes

    def __getitem__(self, name: str) -> Tensor:
        return self._recipes[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._recipes)

    def __len__(self) -> int:
        return len(self._recipes)


@dataclass(frozen=True)
class EnvSource:
    """An environment that has been found and checked, and can be made in any batch size."""

    spec: EnvSpec
    make: Callable[[int, torch.device, bool], BatchedEnv]
    """Takes the number of worlds, the device, and whether `render` will be called."""
    notes: tuple[str, ...] = ()
    """What the user should be told once, before training."""
    max_worlds: int | None = None
    """Set where each world is dear to make. Teams are then scored in batches of this size."""
    reads_infos: bool = False
    """Whether `env.info_keys` can add to its utilities."""
