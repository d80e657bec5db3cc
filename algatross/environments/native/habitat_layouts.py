"""Where the sites of the `habitat` task lie, in each of its five scenarios."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.environments.randomness import uniform

_CLUSTERS, _CLUSTER_RADIUS = 6, 6.0
_CAMP = 7.0
"""No site is nearer than this to the centre, where the agents start."""


@dataclass(frozen=True)
class Scenario:
    """One variant of the task."""

    side: float
    """The side of the square map, whose centre is the origin."""
    place: Callable[["Scenario", Tensor, Tensor], Tensor]
    """Turns (2, K, B) uniform numbers for the sites and (2, clusters, B) more into positions."""
    coarse_share: float = 1 / 2
    mark_steps: int | None = None
    """A mark lapses after this many further steps. With None it lasts."""
    values_rise_outward: bool = False
    """Whether a coarse site's value follows from its distance to the centre."""

    def count_coarse(self, sites: int) -> int:
        """Return how many of the sites are coarse. They come first."""
        return round(self.coarse_share * sites)

    def draw(self, seeds: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return the (2, K, B) positions and the (K, B) values of `count` sites."""
        own, clusters = uniform(seeds, 3 * count + 2 * _CLUSTERS).split([3 * count, 2 * _CLUSTERS])
        own, coarse = own.view(3, count, -1), self.count_coarse(count)
        positions, shares = self.place(self, own[:2], clusters.view(2, _CLUSTERS, -1)), own[2]
        if self.values_rise_outward:
            outward = (torch.hypot(*positions[:, :coarse]) - _CAMP) / (self.side / 2 - _CAMP)
            shares = torch.cat([outward, shares[coarse:]])
        return positions, 1 + 4 * shares


def _place_in_ring(draws: Tensor, inner: float, outer: float) -> Tensor:
    """Spread points evenly over a ring, from (2, ...) uniform numbers."""
    angle = 2 * math.pi * draws[0]
    radius = (inner**2 + draws[1] * (outer**2 - inner**2)).sqrt()
    return radius * torch.stack([angle.cos(), angle.sin()])


def _place_evenly(scenario: Scenario, draws: Tensor, _clusters: Tensor) -> Tensor:
    """Spread sites evenly over the map, outside a square round the camp."""
    points, half = 2 * draws - 1, scenario.side / 2
    size = points.abs().amax(0).clamp_min(1e-6)
    return points / size * (_CAMP**2 + size.square() * (half**2 - _CAMP**2)).sqrt()


def _place_in_clusters(scenario: Scenario, draws: Tensor, clusters: Tensor) -> Tensor:
    """Each cluster has a sector of the map, and the sites are dealt to the clusters in turn."""
    numbers = torch.arange(max(draws.shape[1], _CLUSTERS), device=draws.device) % _CLUSTERS
    turns = (numbers[:_CLUSTERS, None] + clusters[0]) / _CLUSTERS
    limits = _CAMP + _CLUSTER_RADIUS, scenario.side / 2 - _CLUSTER_RADIUS
    centres = _place_in_ring(torch.stack([turns, clusters[1]]), *limits)
    return centres[:, numbers[: draws.shape[1]]] + _place_in_ring(draws, 0, _CLUSTER_RADIUS)


def _place_in_rings(scenario: Scenario, draws: Tensor, _clusters: Tensor) -> Tensor:
    """Fine sites lie round the camp, and coarse ones in a ring outside them."""
    coarse, fine = draws.tensor_split([scenario.count_coarse(draws.shape[1])], 1)
    return torch.cat([_place_in_ring(coarse, 18, 26), _place_in_ring(fine, _CAMP, 16)], 1)


SCENARIOS = {
    "flock": Scenario(60, _place_in_clusters, coarse_share=1 / 3),
    "volatile": Scenario(60, _place_in_rings, mark_steps=8),
    "constrained": Scenario(25, _place_evenly),
    "dispersed": Scenario(120, _place_evenly),
    "variegated": Scenario(60, _place_in_clusters, mark_steps=8, values_rise_outward=True),
}
