"""Migration moves policies from islands to mainlands, and back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.selection import run_tournaments
from algatross.config.evolution import MigrationConfig
from algatross.core.errors import RunError
from algatross.pareto.dominance import Indices
from algatross.policies.teams import Floats, Teams


@dataclass(frozen=True)
class Route:
    """What a migration rule knows of one mainland and of the islands. Lists are by island."""

    epoch: int
    """The epoch that has just ended. It is 0 too when the mainland gets its first teams."""
    types: Sequence[str]
    """The agent type of each slot of a team."""
    by_type: Mapping[str, list[int]]
    """For each of those types, the places of the islands that play it."""
    shares: NDArray[np.float64]
    """The topology's chance of drawing on each island. Those of one type add up to 1."""
    genomes: Sequence[Floats]
    """Each archive's (N, G) members, with the fittest first."""
    fitness: Sequence[NDArray[np.float64]]
    """The (N,) fitness of those members."""
    descriptors: Sequence[NDArray[np.float64]]
    """The (N, dimensions) descriptors of those members."""
    rng: np.random.Generator
    """The source of any random draws."""


class Migration(SearchComponent):
    """Rebuilds some teams from each archive's fitter members, and sends elites' members back.

    Subclass it, override any of its methods, and name it under `migration`. Each mainland has an
    instance of its own, which is called at the end of every epoch.

    Attributes:
        config: The mainland's `migration` block.

    Example:
        class EveryFifthEpoch(algatross.Migration):
            def to_mainland(self, route, population):
                count = len(population.offspring) if route.epoch % 5 == 0 else 0
                return self.make_teams(route, count)
    """

    slot = "migration"
    settings: ClassVar[Collection[str]] = (
        "fraction",
        "tournament",
        "alike",
        "join",
        "return_elites",
    )
    config = MigrationConfig()

    def to_islands(self, route: Route, population: Population) -> Teams:
        """Return the teams whose members go back to their islands, to compete for the archives."""
        return population.elites if self.config.return_elites else population.elites[:0]

    def to_mainland(self, route: Route, population: Population) -> Teams:
        """Return new teams, which replace as many of the population's last offspring."""
        count = int(np.ceil(len(population.offspring) * self.config.fraction))
        teams = self.make_teams(route, count)
        return self._join(route, teams, population.elites) if self.config.join else teams

    def make_teams(self, route: Route, count: int) -> Teams:
        """Return `count` teams of migrants. This also makes a mainland's first teams.

        For each slot an island is drawn by the topology, and then one of its members is chosen.
        """
        rng, types = route.rng, list(route.types)
        width = max(route.genomes[i].shape[1] for each in route.by_type.values() for i in each)
        source_ids = np.zeros((count, len(types)), np.int64)
        genomes = np.zeros((*source_ids.shape, width), np.float32)
        for slot, agent_type in enumerate(types):
            islands = route.by_type[agent_type]
            source_ids[:, slot] = rng.choice(islands, count, p=route.shares[islands])
        for island in np.unique(source_ids).tolist():
            members, places = route.genomes[island], source_ids == island
            rows = np.asarray(self.choose_members(route, island, wanted := int(places.sum())))
            if rows.shape != (wanted,) or not np.isin(rows, np.arange(len(members))).all():
                raise RunError(
                    f"{type(self).__name__}.choose_members must return {wanted} row numbers below "
                    f"{len(members)}."
                )
            genomes[places, : members.shape[1]] = members[rows.astype(np.int64)]
        # Independent draws would hardly ever give a team of copies, which is often a good one.
        alike, firsts = rng.random(count) < self.config.alike, [*map(types.index, types)]
        source_ids[alike], genomes[alike] = source_ids[alike][:, firsts], genomes[alike][:, firsts]
        return Teams(np.arange(count), source_ids, genomes)

    def choose_members(self, route: Route, island: int, count: int) -> Indices:
        """Return `count` rows of `route.genomes[island]`. By default each wins a tournament."""
        order = np.arange(len(route.genomes[island]))
        return run_tournaments(order, count, self.config.tournament, route.rng)

    def _join(self, route: Route, teams: Teams, elites: Teams) -> Teams:
        """In a share of the teams, give every type but one the members of an elite."""
        rng, types, count = route.rng, np.array(route.types), len(teams)
        hosts = elites[rng.integers(len(elites), size=count)]
        stays = types != rng.choice(list(route.by_type), (count, 1))
        stays &= rng.random((count, 1)) < self.config.join
        return Teams(
            teams.ids,
            np.where(stays, hosts.source_ids, teams.source_ids),
            np.where(stays[..., None], hosts.genomes, teams.genomes),
        )
