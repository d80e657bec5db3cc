"""Selection decides which teams survive, and which of them breed."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar

import numpy as np

from algatross.algorithms.genetic.component import SearchComponent
from algatross.config.evolution import SelectionConfig
from algatross.pareto.dominance import Indices, SignedScores, sort_best_first
from algatross.pareto.niching import sort_by_directions

_MOST_DRAWS = 10_000


class Selection(SearchComponent, ABC):
    """Ranks a mainland's teams by their scores. Subclass it, and name it under `selection`.

    Attributes:
        config: The mainland's `selection` block.

    Example:
        class BestSum(algatross.Selection):
            def rank(self, scores, n_elites, rng):
                return np.argsort(-scores.sum(1), kind="stable")
    """

    slot = "selection"
    settings: ClassVar[Collection[str]] = ("tournament",)
    config = SelectionConfig()

    @abstractmethod
    def rank(self, scores: SignedScores, n_elites: int, rng: np.random.Generator) -> Indices:
        """Order the teams from best to worst.

        Args:
            scores: The (N, M) scores of N teams on M objectives, signed so that more is better.
            n_elites: The number of teams that will survive, which are the first in the order.
            rng: The source of any random draws.

        Returns:
            The N row numbers, each exactly once.
        """

    def choose_parents(
        self, order: Indices, n_elites: int, count: int, rng: np.random.Generator
    ) -> tuple[Indices, Indices]:
        """Choose who breeds. By default a parent wins a tournament, and its mate is any elite.

        Args:
            order: What `rank` returned.
            n_elites: The number of teams that survive.
            count: The number of children to be made.
            rng: The source of any random draws.

        Returns:
            The `count` row numbers of the parents, and those of their mates.
        """
        parents = run_tournaments(order, count, self.config.tournament, rng)
        return parents, order[rng.integers(min(n_elites, len(order)), size=count)]


class CrowdingSelection(Selection):
    """Ranks teams by non-dominated front and then by crowding distance, as NSGA-II does."""

    def rank(self, scores: SignedScores, n_elites: int, rng: np.random.Generator) -> Indices:
        return sort_best_first(scores)


class DirectionSelection(Selection):
    """Ranks teams by non-dominated front and then by reference direction, as NSGA-III does."""

    def rank(self, scores: SignedScores, n_elites: int, rng: np.random.Generator) -> Indices:
        return sort_by_directions(scores, n_elites, rng)


class AutoSelection(Selection):
    """Uses crowding distance for up to three objectives, and reference directions for more."""

    def rank(self, scores: SignedScores, n_elites: int, rng: np.random.Generator) -> Indices:
        rule = CrowdingSelection() if scores.shape[1] <= 3 else DirectionSelection()
        return rule.rank(scores, n_elites, rng)


def run_tournaments(order: Indices, winners: int, size: int, rng: np.random.Generator) -> Indices:
    """Return winners, each the best of `size` uniform draws from `order`, which is best first."""
    if size > _MOST_DRAWS:  # The least of n uniform numbers has the distribution Beta(1, n).
        return order[(rng.beta(1, size, winners) * len(order)).astype(np.int64)]
    return order[rng.integers(len(order), size=(winners, size)).min(1)]
