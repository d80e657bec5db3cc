"""The `simple_spread` task."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from algatross.config.base import Bodies, Count, Fraction
from algatross.environments.native.particles import Body, ParticleEnv

AGENT = Body(0.15, (89, 89, 217))
LANDMARK = Body(0.05, (64, 64, 64), solid=False)
ON_LANDMARK = 0.1
"""An agent is on a landmark when their centres are closer than this."""


class SimpleSpread(ParticleEnv):
    """N agents cover N landmarks without colliding, as in mpe2's `simple_spread_v4`.

    `local_ratio` is the weight of an agent's own collisions in its reward. The team's coverage has
    the rest of the weight.
    """

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        N: Bodies = 3,
        local_ratio: Fraction = 0.5,
        max_cycles: Count = 25,
        continuous_actions: bool = False,
    ) -> None:
        agents = {f"agent_{i}": AGENT for i in range(N)}
        self._local_ratio = local_ratio
        landmarks = [LANDMARK] * N
        super().__init__(num_worlds, device, agents, landmarks, 1.0, max_cycles, continuous_actions)

    def observed_velocities(self, agent: int) -> list[None]:
        # These zeros stand for mpe2's messages, which the agents of this task never send.
        return [None] * (self.n_agents - 1)

    def utilities(self) -> dict[str, Callable[[], Tensor]]:
        return {
            "reward": lambda: self._coverage().lerp(-self._collisions(), self._local_ratio),
            "landmarks_occupied": lambda: self._on_landmark().sum(0),
            "success": lambda: self._on_landmark().amax(1).mean(0).expand(self.n_agents, -1),
            "time_penalty": lambda: self._on_landmark().amax(0) - 1,
            "collisions": self._collisions,
            "coverage": self._coverage,
        }

    def compiled_utilities(self, *arrays: Any) -> None:
        from algatross.backends.cpu.particles import spread_utilities

        spread_utilities(*arrays, float(self._local_ratio), ON_LANDMARK)

    def scripted_push(self) -> Tensor:
        """Pair the nearest free agent and landmark until none is left, then steer and brake."""
        n = self.n_agents
        cost = self.distance[n:]
        paired = torch.zeros_like(cost)
        for _ in range(n):
            nearest = cost.flatten(0, 1).argmin(0, keepdim=True)
            pair = torch.zeros_like(cost).flatten(0, 1).scatter_(0, nearest, 1).view_as(cost)
            cost = cost.masked_fill(pair.sum(0, True) + pair.sum(1, True) > 0, torch.inf)
            paired += pair
        return 4 * (self.offset[:, n:] * paired).sum(1) - self.velocity

    def _on_landmark(self) -> Tensor:
        """Return (L, A, B) values that are 1 where an agent is on a landmark, and otherwise 0."""
        return (self.distance[self.n_agents :] < ON_LANDMARK).to(self.distance.dtype)

    def _collisions(self) -> Tensor:
        n = self.n_agents
        return (self.distance[:n] < self.reach[:n]).to(self.distance.dtype).sum(0) - 1

    def _coverage(self) -> Tensor:
        return -self.distance[self.n_agents :].amin(1).sum(0).expand(self.n_agents, -1)
