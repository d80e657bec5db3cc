"""A weighted choice among players, from which each episode draws one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from algatross.core.seeding import generator
from algatross.policies.teams import Integers, PolicyPool

Player = Literal["random", "scripted"] | PolicyPool
Chances = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Players with a chance for each. All the agents that one mixture plays draw together."""

    players: Sequence[Player]
    chances: Sequence[Chances]
    """For each player, the chance of each of its teams. Together they add up to 1."""
    name: str
    """Mixtures with different names draw independently of each other."""

    @classmethod
    def of_teams(cls, pool: PolicyPool, weights: Chances, name: str) -> "Mixture":
        """Return the mixture of a pool's teams. Those that weigh 0 are left out."""
        used = weights > 0
        return cls([replace(pool, teams=pool.teams[used])], [weights[used] / weights.sum()], name)

    @classmethod
    def join(cls, parts: Sequence[tuple["Opponent", float]], name: str) -> "Mixture":
        """Return the mixture of weighted opponents. A pool's teams share its weight evenly."""
        players: list[Player] = []
        chances, total = [], sum(weight for _, weight in parts)
        for part, weight in parts:
            if not isinstance(part, Mixture):
                count = len(part.teams) if isinstance(part, PolicyPool) else 1
                part = cls([part], [np.full(count, 1 / count)], name)
            players += part.players
            chances += [own * weight / total for own in part.chances]
        return cls(players, chances, name)

    def draw(self, episodes: int, seed: int) -> tuple[Integers, Integers]:
        """Return the number of each episode's player, and the row of its team in that player."""
        rng, sizes = generator(seed, "mixture", self.name), [*map(len, self.chances)]
        drawn = rng.permutation(sample_evenly(np.concatenate(self.chances), episodes, rng))
        players = np.repeat(np.arange(len(sizes)), sizes)[drawn]
        return players, drawn - np.cumsum([0, *sizes])[players]


Opponent = Player | Mixture


def sample_evenly(chances: Chances, count: int, rng: np.random.Generator) -> Integers:
    """Draw `count` indices by systematic sampling, so that each is within 1 of its due number."""
    edges = np.cumsum(chances)
    return np.searchsorted(edges / edges[-1], (np.arange(count) + rng.random()) / count, "right")


def varies(opponent: Opponent) -> bool:
    """Return whether different episodes may meet different teams of this opponent."""
    if isinstance(opponent, Mixture):
        return sum(map(len, opponent.chances)) > 1
    return isinstance(opponent, PolicyPool) and len(opponent.teams) > 1
