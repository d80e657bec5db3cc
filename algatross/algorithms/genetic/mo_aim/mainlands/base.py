"""The base of the user-defined algorithms (UDAs) of mainlands."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import ClassVar, Literal

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.mainlands.initial_teams import make_initial_teams
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.memory import Need, UnitMemory
from algatross.config.schema import Config
from algatross.core.snapshot import Record


class MainlandAlgorithm(SearchComponent, ABC):
    """Evolves a mainland's teams toward a Pareto front. Subclass it, and name it under `uda`.

    It may also be named as the run's `algorithm`, and then works with no islands.

    In `settings`, list whichever of `n_teams`, `mainland_iterations`, `selection`, `variation`,
    `scalariser` and `learner` it uses. The last two serve `Mainland.train`.

    Example:
        class HillClimbing(algatross.MainlandAlgorithm):
            def evolve(self, mainland, population):
                teams = population.teams
                best = teams[[mainland.evaluate(teams).sum(1).argmax()]]
                parents = best[[0] * (mainland.config.n_teams - 1)]
                children = mainland.breed(parents, parents, mainland.next_rng())
                return algatross.Population(best, children)
    """

    slot = "uda"
    settings: ClassVar[Collection[str]] = (
        "n_teams",
        "mainland_iterations",
        "selection",
        "variation",
    )
    islands: ClassVar[Literal["optional", "needed", "unused"]] = "optional"
    """Whether it can take migrants from islands, and whether it can work without any."""
    scalariser: ClassVar[str] = "tchebycheff"
    """Its default for the key `scalariser`."""
    learner_key: ClassVar[str | None] = None
    """The key of the config that names its learner, if it trains networks of its own with one."""

    def check(self, plan: MainlandPlan) -> None:
        """Raise ConfigError, before any training, if it cannot work with `plan.config`."""

    def setup(self, mainland: Mainland) -> None:
        """Make any attributes whose size depends on the mainland. This must not play or draw.

        It is called at the start of every epoch, just before the saved state is loaded into them.
        """

    def initialise(self, mainland: Mainland) -> Population:
        """Return the first teams of a mainland that has no islands. By default they are random."""
        teams, elites = make_initial_teams(mainland), mainland.plan.n_elites
        return Population(teams[:elites], teams[elites:])

    @abstractmethod
    def evolve(self, mainland: Mainland, population: Population) -> Population:
        """Play one epoch, and return the next population.

        The elites that it returns are offered to the kept front, unless it has called
        `mainland.front.add` itself.

        Args:
            mainland: The means to evaluate, breed and train teams.
            population: What it returned last time, with migrants in place of some offspring.
        """

    def list_settings(self, plan: MainlandPlan) -> set[str]:
        """Return the keys of the config that it reads, if those depend on the plan."""
        return set(self.settings)

    def list_notes(self, plan: MainlandPlan) -> list[str]:
        """Return any messages that the user should see before training."""
        return []

    def check_resume(self, plan: MainlandPlan, before: Config, record: Record) -> None:
        """Raise ConfigError if it cannot go on from the `record` that the config `before` made."""

    @classmethod
    def estimate_memory(cls, unit: UnitMemory, config: Config) -> Iterator[Need]:
        """Yield the memory that its teams need, besides that of scoring them."""
        yield unit.estimate_genomes("teams", unit.settings.n_teams, "n_teams")
