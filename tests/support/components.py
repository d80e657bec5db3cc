"""A user's own components. Importing this module registers `wobble` and `tiny`."""

import numpy as np
import torch
from ribs.archives import GridArchive

import algatross


class Tiny(algatross.Network):
    def __init__(self, inputs, outputs, width: int = 4):
        super().__init__()
        self.first, self.last = torch.nn.Linear(inputs, width), torch.nn.Linear(width, outputs)

    def forward(self, x):
        return self.last(self.first(x).relu())


class Wobble(algatross.Emitter):
    """Proposes from a point of its own, which moves to the fittest result that it is told."""

    def __init__(self, archive, x0, seed, batch_size: int = 3):
        super().__init__(
            archive, solution_dim=len(x0), bounds=None, lower_bounds=None, upper_bounds=None
        )
        self.batch_size, self.centre, self.told = batch_size, x0, []
        self.rng = np.random.default_rng(seed)

    def ask(self):
        return self.centre + self.rng.normal(0, 0.3, (self.batch_size, len(self.centre)))

    def tell(self, solution, objective, measures, add_info, **fields):
        self.centre = solution[objective.argmax()]
        self.told.append((float(objective.max()), int(add_info["status"].sum())))


class Appetite(algatross.Descriptor):
    dimensions = 1
    utilities = ("apples",)

    def describe(self, behaviours):
        return behaviours.utilities["apples"].mean(1, keepdims=True)


class Shelves(GridArchive):
    def __init__(self, shelves: int, **kwargs):
        super().__init__(dims=[shelves], ranges=[(0, 13)], **kwargs)


algatross.register("emitter", "wobble", Wobble)
algatross.register("network", "tiny", Tiny)
