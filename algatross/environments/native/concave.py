"""The `concave` task, whose Pareto front is known and cannot be found by weighted sums.

If u is the team's mean x at the end and q is its mean y, it earns `west` = q·(1 − u)² and `east` =
q·u². The front is q = 1, where √west + √east = 1. It bows inward, so every weighted sum is best at
one of its two ends.
"""

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.config.base import Bodies, NonNegative
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import uniform

STEPS = 8
STRIDE = 0.2


class Concave(BatchedEnv):
    """A team walks to a wall, and where it arrives trades `west` against `east` on a concave front.

    Every episode starts in the same state. Otherwise a team could choose an end of the wall by what
    it saw, and its mean return would lie on the line between the ends, beyond the front.

    Args:
        N: The number of walkers.
        noise: The standard deviation of the uniform noise that is added to `west` and to `east`.
            The walkers cannot observe it, and it leaves the front of mean scores as it is.
    """

    capturable = True
    position: Tensor
    """The (2, A, B) positions of the walkers, in the unit square."""

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        N: Bodies = 2,
        noise: NonNegative = 0.0,
    ) -> None:
        super().__init__(num_worlds, device)
        self._shape, self._noise = (N, num_worlds), noise
        self._errors = torch.zeros(2, num_worlds, device=self.device)
        self._start = torch.tensor([0.5, 0.0], device=self.device)[:, None, None]
        self.position = self._start.expand(2, *self._shape)
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self._never_truncated = torch.zeros(self._shape, dtype=torch.bool, device=self.device)
        self.spec = EnvSpec(
            agents=tuple(f"walker_{i}" for i in range(N)),
            observation_spaces=[spaces.Box(0, 1, (3,))] * N,
            action_spaces=[spaces.Box(-1, 1, (2,))] * N,
            max_steps=STEPS,
            utilities=("reward", "west", "east"),
            fixed_length=True,
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        self.position, self._steps = self._start.where(where, self.position), self._steps * ~where
        if self._noise:
            errors = self._noise * 12**0.5 * (uniform(seeds, 2) - 0.5)
            self._errors = errors.where(where, self._errors)
        return self._observe()

    def step(self, actions: Tensor) -> Transition:
        self.position = self.position.add(actions.clamp(-1, 1), alpha=STRIDE).clamp_(0, 1)
        self._steps = self._steps + 1
        done = self._steps >= STEPS
        u, q = self.position.mean(1)
        west, east = (q * torch.stack([1 - u, u]).square() + self._errors) * done
        rewards = {"reward": west + east, "west": west, "east": east}
        utilities = {name: value.expand(self._shape) for name, value in rewards.items()}
        return Transition(
            self._observe(), utilities, done.expand(self._shape), self._never_truncated, done
        )

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        # Draw at twice the final size, for smooth edges.
        picture = Image.new("RGB", (720, 720), "white")
        pen = ImageDraw.Draw(picture)
        pen.rectangle([60, 60, 660, 660], outline="lightgray", width=2)
        pen.line([60, 60, 660, 60], "black", 8)
        for x, y in self.position[..., world].T.tolist():
            pen.circle((60 + 600 * x, 660 - 600 * y), 20, "#1f77b4")
        return np.asarray(picture.reduce(2))

    def _observe(self) -> Observation:
        time = (self._steps / STEPS).clamp_max_(1).expand(1, *self._shape)
        return Observation(torch.cat([self.position, time]).float())
