"""A native environment: all worlds step at once, as tensors with worlds on the last axis.

algatross train examples/environments/rendezvous.yml
"""

import torch
from gymnasium import spaces
from torch import Tensor

from algatross import BatchedEnv, EnvSpec, Observation, Transition
from algatross.environments.randomness import uniform

STEPS = 20


class Rendezvous(BatchedEnv):
    """Robots on a plane gather at their centre, and burn fuel to get there."""

    def __init__(self, num_worlds: int, device: torch.device | str, robots: int = 3) -> None:
        super().__init__(num_worlds, device)
        self.spec = EnvSpec(
            agents=[f"robot_{i}" for i in range(robots)],
            observation_spaces=[spaces.Box(-8, 8, (2,))] * robots,
            action_spaces=[spaces.Box(-1, 1, (2,))] * robots,
            max_steps=STEPS,
            utilities=("reward", "distance", "fuel"),
            fixed_length=True,
        )
        self.position = torch.zeros(2, robots, num_worlds, device=self.device)
        self.steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        # Each world's draws come from its own seed, whatever the size of the batch.
        draws = uniform(seeds, 2 * len(self.spec.agents), torch.float32).view_as(self.position)
        self.position = (2 * draws - 1).where(where, self.position)
        self.steps = self.steps.masked_fill(where, 0)
        return Observation(self._to_centre())

    def step(self, actions: Tensor) -> Transition:
        self.position = self.position + 0.1 * actions
        self.steps = self.steps + 1
        seen = self._to_centre()  # (2, A, B)
        distance, fuel = seen.norm(dim=0), actions.square().sum(0)  # (A, B)
        done = self.steps >= STEPS  # (B,)
        return Transition(
            Observation(seen),
            {"reward": -distance, "distance": distance, "fuel": fuel},
            terminated=torch.zeros_like(distance, dtype=torch.bool),
            truncated=done.expand_as(distance),
            done=done,
        )

    def _to_centre(self) -> Tensor:
        return self.position.mean(1, keepdim=True) - self.position
