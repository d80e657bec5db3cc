"""Counts how well each island's members do on a mainland, for the topology to learn from."""

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.evaluation.validation import ObjectiveSpec
from algatross.pareto.dominance import SignedScores, front_ranks
from algatross.policies.teams import Flags, Teams


class IslandCredit:
    """Adds up one epoch's credit, in the way that `topology.credit` says."""

    def __init__(self, plan: MainlandPlan, population: Population | None) -> None:
        kind, self._is_fed = plan.config.topology.credit, bool(plan.islands)
        self._by_rank = kind in ("rank", "migrants") or not plan.islands
        self._migrants = _find_migrants(population) if kind == "migrants" and population else None
        self._earned, self._members = np.zeros((2, len(plan.sources)))
        rewards = [island.config.reward for island in plan.islands]
        fed = [rewards[i] for islands in plan.source_islands.values() for i in islands]
        names = [] if self._by_rank else list(dict.fromkeys(name for each in fed for name in each))
        self._weights = np.array([[reward.get(name, 0.0) for name in names] for reward in rewards])
        time = "sum" if plan.config.topology.credit == "return" else "mean"
        self.objective_specs = [ObjectiveSpec(x, (a,), time) for a in plan.seats for x in names]
        """What credit by reward needs: each member's mean or sum of its island's utilities."""

    def add_scores(self, teams: Teams, scores: SignedScores) -> None:
        """Credit each member with its team's non-dominated rank, standardised over the teams."""
        if self._by_rank:
            ranks = front_ranks(scores)
            standing = (ranks.mean() - ranks) / (ranks.std() or 1)
            # Where there are no islands, a team's columns are policies, and not its agents.
            counted = np.ones(teams.source_ids.shape, bool)
            if self._is_fed and teams.present is not None:
                counted &= teams.present
            if self._migrants is not None:
                for flags, team in zip(counted, teams.ids.tolist(), strict=True):
                    flags &= self._migrants.get(team, False)
            np.add.at(self._earned, teams.source_ids, standing[:, None] * counted)
            np.add.at(self._members, teams.source_ids, counted)

    def add_utilities(self, teams: Teams, means: NDArray[np.float64]) -> None:
        """Credit each member with its reward, given the means of `objective_specs`."""
        if not self._by_rank:
            weights = self._weights[teams.source_ids]
            np.add.at(
                self._earned, teams.source_ids, (means.reshape(weights.shape) * weights).sum(2)
            )

    def total(self) -> NDArray[np.float64]:
        """Return each island's credit."""
        return self._earned / np.maximum(self._members, 1)


def _find_migrants(population: Population) -> dict[int, Flags]:
    """By the id of each new team of migrants, flag the members that no elite has in their slot."""
    teams = population.offspring[len(population.offspring) - population.n_migrants :]
    return {
        team: ~(genomes == population.elites.genomes).all(2).any(0)
        for team, genomes in zip(teams.ids.tolist(), teams.genomes, strict=True)
    }
