"""The base of the SMACv2 and SMAX adapters, where a team of units fights a scripted enemy."""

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


def make_smac_spec(
    allies: int,
    observation_size: int,
    action_space: spaces.Space,
    state_size: int,
    max_steps: int,
    utilities: Sequence[str] = UTILITIES,
) -> EnvSpec:
    """Build the spec of a team whose agents, `ally_0`, `ally_1` and so on, have equal spaces."""
    return EnvSpec(
        agents=tuple(f"ally_{i}" for i in range(allies)),
        observation_spaces=[spaces.Box(-np.inf, np.inf, (observation_size,))] * allies,
        action_spaces=[action_space] * allies,
        max_steps=max_steps,
        utilities=tuple(utilities),
        state_size=state_size,
    )


class SmacBaseEnv(BatchedEnv):
    """Presents a simulator's battles as a `BatchedEnv`. A finished battle is not stepped.

    Every utility is the team's and goes to dead units too, so an episode's sum is the benchmark's
    figure whoever survives. A unit is terminated when it dies. With `keep_dead` it stays until the
    battle ends, so that it is credited with what its death made possible.

    A subclass implements `reset_worlds` and `step_worlds`. They fill in rows of the public arrays,
    whose first axis is the world.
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
        self.alive = np.zeros(units, bool)
        self.step_utilities = np.zeros((num_worlds, len(spec.utilities)), np.float32)
        self.decided = np.zeros(num_worlds, bool)  # One side has lost.
        self.interrupted = np.zeros(num_worlds, bool)  # It was cut short with no loser.
        self._steps = np.zeros(num_worlds, np.int64)
        self._done = np.ones(num_worlds, bool)

    @abstractmethod
    def reset_worlds(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        """Start a battle in each of `worlds`, and set `features`, `mask`, `state` and `alive`."""

    @abstractmethod
    def step_worlds(self, worlds: NDArray[np.int64], actions: NDArray[np.float32]) -> None:
        """Apply (worlds, A, D) actions, and update the arrays that `reset_worlds` sets.

        Also set `step_utilities`, and `decided` or `interrupted` if a battle has ended.
        """

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        worlds = np.arange(self.num_worlds) if where is None else np.flatnonzero(where.cpu())
        if len(worlds):
            self._steps[worlds] = 0
            self._done[worlds] = self.decided[worlds] = self.interrupted[worlds] = False
            self.reset_worlds(worlds, seeds.cpu().numpy()[worlds])
        return self._observe()

    def step(self, actions: Tensor) -> Transition:
        running = ~self._done
        before = self._present() & running[:, None]
        self.step_utilities[:] = 0
        if len(worlds := np.flatnonzero(running)):
            self._steps[worlds] += 1
            self.step_worlds(worlds, actions.detach().cpu().numpy().T[worlds])
        self._done |= self.decided | self.interrupted | (self._steps >= self.spec.max_steps)
        terminated = before & (~self._present() | self.decided[:, None])
        truncated = before & ~terminated & self._done[:, None]
        step_utilities = self._to_tensor(self.step_utilities)[:, None].expand(
            -1, len(self.spec.agents), -1
        )
        return Transition(
            self._observe(),
            dict(zip(self.spec.utilities, step_utilities, strict=True)),
            self._to_tensor(terminated),
            self._to_tensor(truncated),
            self._to_tensor(self._done),
        )

    def _present(self) -> NDArray[np.bool_]:
        return self.alive | self._keep_dead

    def _to_tensor(self, values: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(values.T.copy(order="C")).to(self.device)

    def _observe(self) -> Observation:
        return Observation(
            self._to_tensor(self.features),
            alive=None if self._keep_dead else self._to_tensor(self.alive),
            mask=self._to_tensor(self.mask) if self.spec.mask_size else None,
            state=self._to_tensor(self.state),
        )
