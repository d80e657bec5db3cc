"""The interface of environments: B worlds step together, on the last axis of every tensor.

A is the number of agents. O, D and M are the lengths of the longest flat observation, action and
mask among them (see `EnvSpec`). An agent with a shorter one uses the leading entries, and the rest
are padding.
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
    """What the A agents observe in each of B worlds.

    Only `features` is required. An environment must give each other field either always or never.
    """

    features: Tensor
    """(O, A, B) finite floats: the flat observations. An agent that is not acting keeps the last
    observation that it was given."""
    alive: Tensor | None = None
    """(A, B) flags for the agents that are in the world. None means that all are."""
    acting: Tensor | None = None
    """(A, B) flags for the agents that act in the next step. None means all that are alive."""
    mask: Tensor | None = None
    """(M, A, B) flags for the discrete choices that are allowed. None means that all are."""
    state: Tensor | None = None
    """The (S, B) global state, which is given if the spec has a `state_size`."""


@dataclass(frozen=True)
class Transition:
    """What `BatchedEnv.step` returns: the result of one step, before any world is reset."""

    observation: Observation
    """The next observation. In a world that has just ended, it is the final one."""
    utilities: Mapping[str, Tensor]
    """An (A, B) tensor for each utility in the spec. Agents that did not act may earn them too."""
    terminated: Tensor
    """(A, B) flags for the agents whose trajectories ended in this step, with no more to earn."""
    truncated: Tensor
    """(A, B) flags for the agents cut short in this step, whose values are bootstrapped."""
    done: Tensor
    """(B,) flags for the worlds whose episodes are over. Every agent that was still in such a world
    must be terminated or truncated."""


class BatchedEnv(ABC):
    """The base class of environments that step B worlds at once, as torch tensors.

    A subclass takes `num_worlds` and `device`, then its own parameters by keyword. It sets `spec`,
    and implements `reset` and `step`. It keeps all its tensors on `device`, and never changes a
    tensor after returning it. `algatross check-env` tests a subclass against these rules.

    Args:
        num_worlds: The number of worlds, B. They lie on the last axis of every tensor.
        device: The device on which the environment's tensors live.

    Example:
        Two agents each earn 1 for naming the sign of a number that they see::

            import torch
            from gymnasium.spaces import Box, Discrete

            from algatross import BatchedEnv, EnvSpec, Observation, Transition
            from algatross.environments.randomness import uniform

            class Signs(BatchedEnv):
                spec = EnvSpec(["a", "b"], [Box(-1, 1, (1,))] * 2, [Discrete(2)] * 2, max_steps=1)

                def reset(self, seeds, where=None):
                    fresh = 2 * uniform(seeds, 2)[None] - 1  # (O, A, B)
                    self.x = fresh if where is None else torch.where(where, fresh, self.x)
                    return Observation(self.x)

                def step(self, actions):
                    reward = (actions[0] == (self.x[0] > 0)).float()  # (A, B)
                    ended = torch.ones_like(reward, dtype=torch.bool)
                    return Transition(
                        Observation(self.x),
                        {"reward": reward},
                        terminated=ended,
                        truncated=~ended,
                        done=ended[0],
                    )
    """

    spec: EnvSpec
    capturable = False
    """Whether a rollout may run as a CUDA graph. If so, `reset` and `step` must keep all their
    state in tensor attributes, draw only from the seeds, and never read a value from the device."""
    chosen_agents: Tensor | None = None
    """(A, B) flags for the agents that take part, or None if all do. It changes only just before
    every world is reset. To support `composition`, leave the other agents out of play, and give
    these flags as `Observation.alive`."""

    def __init__(self, num_worlds: int, device: torch.device | str = "cpu") -> None:
        self.num_worlds = num_worlds
        self.device = torch.device(device)

    @abstractmethod
    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        """Start a new episode in some or all of the worlds.

        Args:
            seeds: (B,) non-negative int64 seeds. An episode must depend on its world's seed, and on
                nothing that happened before it.
            where: (B,) flags for the worlds to reset, or None for all. It may mark no world.

        Returns:
            The observation of every world, including those that were not reset.
        """

    @abstractmethod
    def step(self, actions: Tensor) -> Transition:
        """Advance every world by one step.

        A world that is done may be stepped again without a reset. That must not fail, but what is
        returned for that world is not read.

        Args:
            actions: (D, A, B) floats. An agent's continuous values come first, in the environment's
                units, and then an index from 0 for each discrete choice (see `ActionCodec`). The
                entries of an agent that is not acting mean nothing.

        Returns:
            The result of the step, before any reset.
        """

    def choose_agents(self, agents: Tensor | None) -> None:
        """Set `chosen_agents`. A subclass that holds another environment passes the call on.

        Args:
            agents: (A, B) flags for the agents that take part, or None if all do.
        """
        self.chosen_agents = agents

    def scripted_actions(self) -> Tensor:
        """Choose actions by a hand-written policy, for `opponents: scripted`.

        A subclass that implements this sets `scripted` in its spec.

        Returns:
            (D, A, B) actions for the next step, laid out as `step` takes them.
        """
        raise NotImplementedError

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        """Draw one world.

        Args:
            world: The index of the world in the batch.

        Returns:
            A (height, width, 3) RGB image, or None if the environment cannot be drawn.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Release any processes and windows that the environment holds."""


class Wrapper(BatchedEnv):
    """The base class of wrappers. It passes every call on to the environment `inner`."""

    def __init__(self, inner: BatchedEnv) -> None:
        super().__init__(inner.num_worlds, inner.device)
        self.inner = inner
        self.spec = inner.spec

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        return self.inner.reset(seeds, where)

    def step(self, actions: Tensor) -> Transition:
        return self.inner.step(actions)

    def choose_agents(self, agents: Tensor | None) -> None:
        self.inner.choose_agents(agents)

    def scripted_actions(self) -> Tensor:
        return self.inner.scripted_actions()

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.inner.render(world)

    def close(self) -> None:
        self.inner.close()


class LazyUtilities(Mapping[str, Tensor]):
    """A mapping of utilities that computes each one only when it is looked up.

    The functions may read the environment's current state, so look utilities up before the next
    step or reset.
    """

    def __init__(self, functions: Mapping[str, Callable[[], Tensor]]) -> None:
        self._functions = functions

    def __getitem__(self, name: str) -> Tensor:
        return self._functions[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


@dataclass(frozen=True)
class EnvSource:
    """Makes batches of any size of an environment that has been found and checked."""

    spec: EnvSpec
    make: Callable[[int, torch.device, bool], BatchedEnv]
    """Makes a batch from the number of worlds, the device, and whether `render` will be called."""
    notes: tuple[str, ...] = ()
    """Messages to show the user once, before training."""
    max_worlds: int | None = None
    """A limit for environments whose worlds are costly to make. Teams are then scored in batches of
    at most this size."""
    reads_infos: bool = False
    """Whether `env.info_keys` can add to the environment's utilities."""
    shareable: bool = True
    """Whether helper processes may open the environment too, in order to score teams in it."""
    on_device: bool = True
    """Whether its worlds are stepped as tensors on the device, so that a GPU speeds them up."""
