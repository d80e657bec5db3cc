"""A topology: the islands form a ring, round which each mainland travels.

algatross train examples/search/ring.yml
"""

from typing import Annotated

import numpy as np
from pydantic import Field

import algatross


class Ring(algatross.Topology):
    """Feeds each mainland from a few neighbouring islands, which change as it goes round the ring.

    Each agent type has a ring of its own, on which the mainlands are evenly spaced. So different
    mainlands meet an island's members at different times, which keeps their teams apart.

    Args:
        width: The number of neighbouring islands that feed a mainland at once.
        interval: The number of epochs after which a mainland moves on by one island.
    """

    settings = ()

    def __init__(
        self, width: Annotated[int, Field(ge=1)] = 2, interval: Annotated[int, Field(ge=1)] = 1
    ) -> None:
        self.width, self.interval = width, interval

    def weigh(self, links: algatross.Links) -> np.ndarray:
        weights = np.zeros(len(links.islands))
        for ring in links.by_type.values():
            start = links.mainland * len(ring) // len(links.mainlands)
            first = start + links.epoch // self.interval
            weights[np.take(ring, first + np.arange(self.width), mode="wrap")] = 1
        return weights
