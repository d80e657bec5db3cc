"""The default algorithm of an island."""

from algatross.algorithms.genetic.mo_aim.islands.base import IslandAlgorithm
from algatross.algorithms.genetic.mo_aim.islands.island import Island


class QualityDiversityPPO(IslandAlgorithm):
    """Has emitters propose candidates, trains them all at once, and lets the archive choose."""

    settings = ("emitters", "parent_tournament", "candidate_updates", "learner")

    def evolve(self, island: Island) -> None:
        for _ in range(island.iterations):
            trained = island.train(island.ask())
            island.tell(trained, island.evaluate(trained))
