"""The base of the user-defined algorithms (UDAs) of islands."""

from abc import ABC, abstractmethod

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.islands.island import Island


class IslandAlgorithm(SearchComponent, ABC):
    """Improves an island's archive of policies. Subclass it, and name it under `uda`.

    In `settings`, list whichever of `emitters`, `parent_tournament`, `candidate_updates` and
    `learner` it uses. The first two serve `Island.ask`, and the others `Island.train`.

    Example:
        class RandomSearch(algatross.IslandAlgorithm):
            def evolve(self, island):
                best = island.genomes[0] if len(island.genomes) else island.initial_genome
                genomes = np.tile(best, (16, 1))
                noise = island.next_rng().normal(0, 0.05, (16, island.actor_size))
                genomes[:, : island.actor_size] += noise
                island.add(genomes, island.evaluate(genomes))
    """

    slot = "uda"

    def setup(self, island: Island) -> None:
        """Make any attributes whose size depends on the island. This must not play or draw.

        It is called at the start of every epoch, just before the saved state is loaded into them.
        """

    @abstractmethod
    def evolve(self, island: Island) -> None:
        """Play one epoch, in which new policies are given to `island.add` or `island.tell`.

        The archive's members and immigrants have just been evaluated on this epoch's episodes.
        """
