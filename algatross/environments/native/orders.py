"""The `orders` task, which has many objectives and a known front, and which needs roles.

In each step every product has an order whose price is drawn afresh. Each worker fills one order,
and an order pays once, however many workers choose it. All workers observe the same prices, so a
team of copies would always choose alike.
"""

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.config.base import Bodies, Count, Fraction
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import hash_counters, uniform


class Orders(BatchedEnv):
    """Workers share out the orders for several products. Each product's takings are an objective.

    Args:
        N: The number of workers.
        products: The number of products, whose utilities are `product_0` onward.
        price_range: A price is uniform within 1 ± this. With 0 the front is flat.
        max_cycles: The number of steps in an episode.
    """

    capturable = True

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        N: Bodies = 2,
        products: Bodies = 4,
        price_range: Fraction = 0.5,
        max_cycles: Count = 10,
    ) -> None:
        super().__init__(num_worlds, device)
        self._shape, self._price_range = (N, num_worlds), price_range
        self._products = torch.arange(products, device=self.device)[:, None, None]
        self._seeds = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self._steps = torch.zeros_like(self._seeds)
        self._draws = torch.zeros(products, num_worlds, device=self.device)
        self._filled = torch.zeros_like(self._draws, dtype=torch.bool)
        self._never = torch.zeros(self._shape, dtype=torch.bool, device=self.device)
        self.spec = EnvSpec(
            agents=tuple(f"worker_{i}" for i in range(N)),
            observation_spaces=[spaces.Box(0, 1, (products,))] * N,
            action_spaces=[spaces.Discrete(products)] * N,
            max_steps=max_cycles,
            utilities=("reward", *(f"product_{j}" for j in range(products))),
            fixed_length=True,
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        self._seeds, self._steps = seeds.where(where, self._seeds), self._steps * ~where
        self._filled = self._filled & ~where
        return self._draw_orders()

    def step(self, actions: Tensor) -> Transition:
        choices = (
            actions[0] if self.chosen_agents is None else actions[0].where(self.chosen_agents, -1)
        )
        self._filled = (choices == self._products).any(1)
        takings = self._filled * (1 + self._price_range * (2 * self._draws - 1))
        values = [x.expand(self._shape) for x in (takings.sum(0), *takings)]
        self._steps = self._steps + 1
        done = self._steps >= self.spec.max_steps
        utilities = dict(zip(self.spec.utilities, values, strict=True))
        return Transition(
            self._draw_orders(), utilities, self._never, done.expand(self._shape), done
        )

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        # Each bar is the price of the next order. It is blue if the product's last one was filled.
        picture = Image.new("RGB", (360, 360), "white")
        pen, width = ImageDraw.Draw(picture), 320 / len(self._products)
        prices = 1 + self._price_range * (2 * self._draws[:, world] - 1)
        for j, price in enumerate(prices.tolist()):
            box = [20 + width * (j + 0.1), 340 - 160 * price, 20 + width * (j + 0.9), 340]
            pen.rectangle(box, "#1f77b4" if self._filled[j, world] else "lightgray")
        return np.asarray(picture)

    def _draw_orders(self) -> Observation:
        self._draws = uniform(hash_counters(self._seeds, self._steps), len(self._products))
        features = self._draws[:, None].expand(-1, *self._shape).contiguous()
        return Observation(features, self.chosen_agents)
