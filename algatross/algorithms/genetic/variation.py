"""Variation makes children from parents. A team stays together, with each member in its slot."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import SearchComponent
from algatross.config.evolution import VariationConfig
from algatross.policies.teams import Floats, Integers, Teams


class Variation(SearchComponent, ABC):
    """Makes a child of each parent and its mate. Subclass it, and name it under `variation`.

    Attributes:
        config: The mainland's `variation` block.

    Example:
        class Noise(algatross.Variation):
            def vary(self, parents, mates, actor_sizes, rng):
                genomes = parents.genomes.copy()
                in_actor = np.arange(genomes.shape[2]) < actor_sizes[parents.source_ids, None]
                genomes += 0.02 * in_actor * rng.standard_normal(genomes.shape, np.float32)
                return algatross.Teams(parents.ids, parents.source_ids, genomes)
    """

    slot = "variation"
    config = VariationConfig()

    @abstractmethod
    def vary(
        self, parents: Teams, mates: Teams, actor_sizes: Integers, rng: np.random.Generator
    ) -> Teams:
        """Make the children.

        Args:
            parents: N teams.
            mates: N teams, one for each parent.
            actor_sizes: For each source id, how many of a genome's first genes are its actor. The
                rest are a critic and running statistics, which should be left as they are.
            rng: The source of any random draws.

        Returns:
            N teams. Their ids do not matter, since each is given a new one.
        """


class CrossoverMutation(Variation):
    """Swaps whole members, crosses members of one source, and adds Gaussian noise to actors."""

    settings = ("swap", "crossover", "eta", "mutation", "sigma")

    def vary(
        self, parents: Teams, mates: Teams, actor_sizes: Integers, rng: np.random.Generator
    ) -> Teams:
        config = self.config
        swapped, crossed, mutated = (
            rng.random(parents.source_ids.shape) < chance
            for chance in (config.swap, config.crossover, config.mutation)
        )
        crossed &= ~swapped & (parents.source_ids == mates.source_ids)
        source_ids = np.where(swapped, mates.source_ids, parents.source_ids)
        genomes = np.where(swapped[..., None], mates.genomes, parents.genomes)
        for size in np.unique(actor_sizes[source_ids]):
            actors, has_size = genomes[..., :size], actor_sizes[source_ids] == size
            rows = crossed & has_size
            actors[rows] = cross_binary(actors[rows], mates.genomes[rows, :size], config.eta, rng)
            rows = mutated & has_size
            actors[rows] += config.sigma * rng.standard_normal((rows.sum(), size), np.float32)
        return Teams(parents.ids, source_ids, genomes)


class MemberSwap(Variation):
    """Swaps whole members, and changes no weight.

    Besides, one slot of each child takes any member of its parent or mate from the same island.
    """

    settings = ("swap",)

    def vary(
        self, parents: Teams, mates: Teams, actor_sizes: Integers, rng: np.random.Generator
    ) -> Teams:
        swapped = rng.random(parents.source_ids.shape) < self.config.swap
        source_ids = np.where(swapped, mates.source_ids, parents.source_ids)
        genomes = np.where(swapped[..., None], mates.genomes, parents.genomes)
        for row, slot in enumerate(rng.integers(source_ids.shape[1], size=len(parents))):
            alike = [
                x.genomes[row, x.source_ids[row] == source_ids[row, slot]] for x in (parents, mates)
            ]
            genomes[row, slot] = rng.choice(np.concatenate(alike))
        return Teams(parents.ids, source_ids, genomes)


def cross_binary(first: Floats, second: Floats, eta: float, rng: np.random.Generator) -> Floats:
    """Return the child nearer `first`, by simulated binary crossover (Deb and Agrawal 1995)."""
    u = rng.random(first.shape, np.float32)
    spread = np.where(u <= 0.5, 2 * u, 0.5 / (1 - u)) ** np.float32(1 / (eta + 1))
    return first + (1 - spread) / 2 * (second - first)


def interpolate_teams(
    first: Teams, second: Teams, shares: NDArray[np.float64], architectures: Integers
) -> Teams:
    """Return teams whose weights lie (N, 1) or (N, S) `shares` of the way from `first` to `second`.

    `architectures` numbers each source's kind of network. Members of different kinds cannot be
    mixed, so the nearer of the two is taken whole.
    """
    share = np.broadcast_to(shares.astype(np.float32), first.source_ids.shape)
    alike = architectures[first.source_ids] == architectures[second.source_ids]
    share = np.where(alike, share, share.round())
    genomes = (1 - share[..., None]) * first.genomes + share[..., None] * second.genomes
    return Teams(first.ids, np.where(share > 0.5, second.source_ids, first.source_ids), genomes)
