"""An island algorithm that needs no gradients: separable CMA-ES (Ros and Hansen 2008), by pyribs.

algatross train examples/search/cma_es.yml
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from ribs.emitters.opt import SeparableCMAEvolutionStrategy

import algatross


class CMAES(algatross.IslandAlgorithm):
    """Samples actors from a Gaussian, and moves the Gaussian toward the fitter half of them.

    Args:
        sigma: The first standard deviation of each weight.
        batch_size: The number of actors in a generation.
    """

    def __init__(
        self, sigma: PositiveFloat = 0.1, batch_size: Annotated[int, Field(ge=4)] = 16
    ) -> None:
        self.sigma, self.batch_size = sigma, batch_size

    def setup(self, island: algatross.Island) -> None:
        # From the second epoch on, the saved state is loaded into this new strategy.
        self._start(island, seed=0)

    def evolve(self, island: algatross.Island) -> None:
        if island.epoch == 0:
            self._start(island, island.next_rng())
        for _ in range(island.iterations):
            genomes = np.tile(island.initial_genome, (self.batch_size, 1))
            genomes[:, : island.actor_size] = self.strategy.ask()
            assessment = island.evaluate(genomes)
            island.add(genomes, assessment)

            order = np.argsort(-assessment.fitness, kind="stable")
            self.strategy.tell(order, assessment.fitness, self.batch_size // 2)
            if self.strategy.check_stop(assessment.fitness[order]):
                self._start(island, island.next_rng())
        island.metrics["sigma"] = self.strategy.sigma

    def _start(self, island: algatross.Island, seed: int | np.random.Generator) -> None:
        """Centre a new strategy on the archive's best member, or else on random weights."""
        best = island.genomes[0] if len(island.genomes) else island.initial_genome
        self.strategy = SeparableCMAEvolutionStrategy(
            self.sigma, island.actor_size, self.batch_size, seed
        )
        self.strategy.reset(best[: island.actor_size])
