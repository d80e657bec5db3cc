"""The `simple_tag` task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from algatross.config.base import MOST_BODIES, Bodies, Count, Natural
from algatross.environments.native.particles import Body, ParticleEnv, length

PREDATOR = Body(0.075, (217, 89, 89), acceleration=3.0, top_speed=1.0)
PREY = Body(0.05, (70, 180, 90), acceleration=4.0, top_speed=1.3)
OBSTACLE = Body(0.2, (64, 64, 64))
TAG = 10.0
"""What a predator gains, and a prey loses, for each step in which they touch."""


class SimpleTag(ParticleEnv):
    """Predators chase faster prey among obstacles, as in mpe2's `simple_tag_v4`.

    The `num_adversaries` predators have the type `adversary`, and the `num_good` prey have the type
    `agent`.
    """

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        num_good: Bodies = 1,
        num_adversaries: Bodies = 3,
        num_obstacles: Annotated[Natural, Field(le=MOST_BODIES)] = 2,
        max_cycles: Count = 25,
        continuous_actions: bool = False,
    ) -> None:
        agents = {f"adversary_{i}": PREDATOR for i in range(num_adversaries)}
        agents |= {f"agent_{i}": PREY for i in range(num_good)}
        self._predators = num_adversaries
        obstacles = [OBSTACLE] * num_obstacles
        super().__init__(num_worlds, device, agents, obstacles, 0.9, max_cycles, continuous_actions)
        self.spec = replace(self.spec, teams=(("adversary",), ("agent",)))
        ids = torch.arange(self.n_agents, device=self.device)[:, None]
        self._is_prey = ids >= num_adversaries  # (A, 1)
        self._others = ids[:, None] != ids
        self.choose_agents(None)

    def choose_agents(self, agents: Tensor | None) -> None:
        super().choose_agents(agents)
        rivals = self._is_prey[:, None] != self._is_prey  # (A, A, 1)
        others = self._others if agents is None else self._others & agents[:, None]
        self._rivals, self._allies = rivals & others, ~rivals & others

    def observed_velocities(self, agent: int) -> list[int]:
        return [prey for prey in range(self._predators, self.n_agents) if prey != agent]

    def utilities(self) -> dict[str, Callable[[], Tensor]]:
        n = self.n_agents
        return {
            "reward": self._reward,
            "tag_score": self._tag_score,
            "minimum_ally_speed": lambda: _min_among(self._signed_relative_speed(), self._allies),
            "minimum_adversary_speed": lambda: _min_among(
                self._signed_relative_speed(), self._rivals
            ),
            "closest_ally_distance": lambda: _min_among(self.distance[:n], self._allies),
            "closest_adversary_distance": lambda: _min_among(self.distance[:n], self._rivals),
            "closest_landmark_distance": self._closest_landmark,
            "boundary_penalty": self._boundary_penalty,
        }

    def compiled_utilities(self, *arrays: Any) -> None:
        from algatross.backends.cpu.particles import tag_utilities

        tag_utilities(*arrays, self._predators, TAG)

    def scripted_push(self) -> Tensor:
        """Predators head for where the nearest prey is going. Prey flee and avoid the edge."""
        n = self.n_agents
        distance = self.distance[:n].where(self._rivals, torch.inf).clamp_min(1e-3)
        ahead = self.offset[:, :n] + 0.3 * self.velocity[:, :, None]
        chase = (ahead * (distance == distance.amin(0))).sum(1)
        position = self.position[:, :n]
        flee = -(self.offset[:, :n] / distance**3).sum(1) - 20 * (
            position - position.clamp(-0.8, 0.8)
        )
        push = flee.where(self._is_prey, chase)
        return 2 * push / length(push).clamp_min(1e-6)

    def _tag_score(self) -> Tensor:
        n = self.n_agents
        touching = (self.distance[:n] < self.reach[:n]) & self._rivals
        score = touching.to(self.distance.dtype).sum(0) * TAG
        return (-score).where(self._is_prey, score)

    def _reward(self) -> Tensor:
        score = self._tag_score()
        shared = score[: self._predators].sum(0)
        return (score + self._boundary_penalty()).where(self._is_prey, shared)

    def _boundary_penalty(self) -> Tensor:
        x = self.position[:, : self.n_agents].abs()
        penalty = ((x - 0.9) * 10).clamp_min(0).where(x < 1, (2 * x - 2).exp().clamp_max(10))
        return (-penalty.sum(0)).where(self._is_prey, 0)

    def _closest_landmark(self) -> Tensor:
        landmarks = self.distance[self.n_agents :]
        return landmarks.amin(0) if len(landmarks) else torch.zeros_like(self.distance[0])

    def _signed_relative_speed(self) -> Tensor:
        """Return the (A, A, B) relative speeds, which are negative while two agents draw closer."""
        relative = self.velocity[:, :, None] - self.velocity[:, None]
        return length(relative) * (relative * self.offset[:, : self.n_agents]).sum(0).sign()


def _min_among(values: Tensor, among: Tensor) -> Tensor:
    """Return each agent's minimum of (A, A, B) `values` over the others that `among` marks.

    The minimum over nobody is 0.
    """
    return values.where(among, torch.inf).amin(0).where(among.any(0), 0)
