"""Children of teams. A team stays together, each member in its slot."""

import numpy as np
from numpy.typing import NDArray

from algatross.config.evolution import VariationConfig
from algatross.policies.teams import Floats, Integers, Teams


def simulated_binary(first: Floats, second: Floats, eta: float, rng: np.random.Generator) -> Floats:
    """The child nearer `first`, of simulated binary crossover (Deb and Agrawal 1995)."""
    u = rng.random(first.shape, np.float32)
    spread = np.where(u <= 0.5, 2 * u, 0.5 / (1 - u)) ** np.float32(1 / (eta + 1))
    return first + (1 - spread) / 2 * (second - first)


def breed(
    parents: Teams,
    mates: Teams,
    ids: Integers,
    actor_sizes: Integers,
    config: VariationConfig,
    rng: np.random.Generator,
) -> Teams:
    """One child of each parent and its mate. `actor_sizes` gives, by home, the genes that vary."""
    swapped, crossed, mutated = (
        rng.random(parents.source_ids.shape) < chance
        for chance in (config.swap, config.crossover, config.mutation)
    )
    crossed &= ~swapped & (parents.source_ids == mates.source_ids)
    source_ids = np.where(swapped, mates.source_ids, parents.source_ids)
    genomes = np.where(swapped[..., None], mates.genomes, parents.genomes)
    for size in np.unique(actor_sizes[source_ids]):
        actors, sized = genomes[..., :size], actor_sizes[source_ids] == size
        rows = crossed & sized
        actors[rows] = simulated_binary(actors[rows], mates.genomes[rows, :size], config.eta, rng)
        rows = mutated & sized
        actors[rows] += config.sigma * rng.standard_normal((rows.sum(), size), np.float32)
    return Teams(ids, source_ids, genomes)


def interpolate_teams(
    first: Teams, second: Teams, shares: NDArray[np.float64], kinds: Integers
) -> Teams:
    """Teams whose weights lie (N, 1) or (N, S) `shares` of the way from `first` to `second`.

    Members whose homes are of different `kinds` of network do not mix: the nearer one is taken.
    """
    share = np.broadcast_to(shares.astype(np.float32), first.source_ids.shape)
    share = np.where(kinds[first.source_ids] == kinds[second.source_ids], share, share.round())
    genomes = (1 - share[..., None]) * first.genomes + share[..., None] * second.genomes
    return Teams(first.ids, np.where(share > 0.5, second.source_ids, first.source_ids), genomes)


def perturb_teams(
    teams: Teams, sigmas: NDArray[np.float64], actor_sizes: Integers, rng: np.random.Generator
) -> Teams:
    """With Gaussian noise of each team's deviation on its actors. Copies of a member stay alike."""
    genomes = teams.genomes.copy()
    for team in np.flatnonzero(sigmas):
        sizes = actor_sizes[teams.source_ids[team]]
        noise = float(sigmas[team]) * rng.standard_normal(sizes.max(), np.float32)
        for genome, size in zip(genomes[team], sizes, strict=True):
            genome[:size] += noise[:size]
    return Teams(teams.ids, teams.source_ids, genomes)
