"""What SMACv2 and SMAX share: a team of units against a scripted enemy, in B worlds."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.core.spec import EnvSpec

UTILITIES = ("reward", "battle_won", "enemies_killed", "allies_lost")


def battle_spec(
    allies: int,
    observation_size: int,
    action_space: spaces.Space,
    state_size: int,
    max_steps: int,
    utilities: Sequence[str] = UTILITIES,
) -> EnvSpec:
    return EnvSpec(
        agents=tuple(f"ally_{i}" for i in range(allies)),
        observation_spaces=[spaces.Box(-np.inf, np.inf, (observation_size,))] * allies,
        action_spaces=[action_space] * allies,
        max_steps=max_steps,
        utilities=tuple(utilities),
        state_size=state_size,
    )


class Battles(BatchedEnv):
    """Turns a simulator's battles into the batched protocol. One that is over is not stepped.

    Every utility is the team's and goes to the dead too, so an episode's sum is the benchmark's
    figure whoever survives. A unit is terminated when it dies or, with `keep_dead`, stays until
    the battle ends, so that it is credited with what its death made possible.

    A subclass fills in the rows of the arrays below, which have worlds first.
    """

    def __init__(
        self, spec: EnvSpec, num_worlds: int, device: torch.device | str, keep_dead: bool
    ) -> None:
        super().__init__(num_worlds, device)
        self.spec, self._keep_dead = spec, keep_dead
        units = (num_worlds, len(spec.agents))
        self.features = np.zeros((*units, spec.observation_size), np.float32)
        self.mask = np.ones((*units, spec.mask_size), bool)
        self.state = np.zeros((num_worlds, spec.state_size), np.float32)
        self.standing = np.zeros(units, bool)
        self.earned = np.zeros((num_worlds, len(spec.utilities)), np.float32)
        self.decided = np.zeros(num_worlds, bool)  # One side has lost.
        self.interrupted = np.zeros(num_worlds, bool)  # It cannot go on, though neither has.
        self._steps = np.zeros(num_worlds, np.int64)
        self._over = np.ones(num_worlds, bool)

    @abstractmethod
    def begin(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        """Start a battle in each of `worlds`: set `features`, `mask`, `state` and `standing`."""

    @abstractmethod
    def fight(self, worlds: NDArray[np.int64], actions: NDArray[np.float32]) -> None:
        """Apply (worlds, A, D) actions: set those again, and `earned` and how a battle ended."""

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        worlds = np.arange(self.num_worlds) if where is None else np.flatnonzero(where.cpu())
        if len(worlds):
            self._steps[worlds] = 0
            self._over[worlds] = self.decided[worlds] = self.interrupted[worlds] = False
            self.begin(worlds, seeds.cpu().numpy()[worlds])
        return self._observe()

    def step(self, actions: Tensor) -> Transition:
        running = ~self._over
        before = self._present() & running[:, None]
        self.earned[:] = 0
        if len(worlds := np.flatnonzero(running)):
            self._steps[worlds] += 1
            self.fight(worlds, actions.detach().cpu().numpy().T[worlds])
        self._over |= self.decided | self.interrupted | (self._steps >= self.spec.max_steps)
        terminated = before & (~self._present() | self.decided[:, None])
        truncated = before & ~terminated & self._over[:, None]
        earned = self._tensor(self.earned)[:, None].expand(-1, len(self.spec.agents), -1)
        return Transition(
            self._observe(),
            dict(zip(self.spec.utilities, earned, strict=True)),
            self._tensor(terminated),
            self._tensor(truncated),
            self._tensor(self._over),
        )

    def _present(self) -> NDArray[np.bool_]:
        return self.standing | self._keep_dead

    def _tensor(self, values: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(values.T.copy(order="C")).to(self.device)

    def _observe(self) -> Observation:
        return Observation(
            self._tensor(self.features),
            alive=None if self._keep_dead else self._tensor(self.standing),
            mask=self._tensor(self.mask) if self.spec.mask_size else None,
            state=self._tensor(self.state),
        )
