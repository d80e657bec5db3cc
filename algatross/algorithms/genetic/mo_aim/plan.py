"""An archipelago with every setting settled, as plain data. `planning` makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from algatross.algorithms.base import Plan
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.coevolution.league import LeaguePlan
from algatross.config.environment import EnvConfig
from algatross.config.evolution import IslandConfig, MainlandConfig
from algatross.config.goals import Reference
from algatross.config.schema import Config
from algatross.core.errors import Key
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.pareto.constraints import Matrix
from algatross.policies.composition import Composition
from algatross.policies.front import Front, PolicySource, Slot, stack_bounds
from algatross.policies.teams import Floats, Integers, Teams


@dataclass(frozen=True)
class IslandPlan:
    """All that an island needs to know of its config and its environment."""

    name: str
    number: int
    """Its place among the islands, which is the source id of its members."""
    config: IslandConfig
    """Its block of the config, with the settings that it inherits filled in."""
    type: str
    seats: tuple[int, ...]
    """The agents that a candidate plays, either all at once or one in each episode."""
    opponents: Mapping[int, Reference]
    """Who plays each agent when a candidate does not."""
    policy_source: PolicySource
    assignment: Assignment
    initial_genome: Floats
    """The genome that the first candidates come from, followed by any centralised critic's."""
    network_sizes: Mapping[str, int]
    """How many of a genome's genes belong to each of the learner's networks, in order."""
    actor_size: int
    components: Mapping[str, Choice]
    inherited: Floats | None = None
    """Another run's members, which compete for the archive before the warm-up."""
    absent: tuple[int, ...] = ()
    """The agents that an even make-up leaves out. That holds until a mainland has teams."""


@dataclass(frozen=True)
class MainlandPlan:
    """All that a mainland needs to know of its config and its environment.

    A mainland is either fed by islands or stands alone. One that stands alone has `policies` of
    its own, and its teams hold one genome for each policy, which several slots may share.
    """

    name: str
    config: MainlandConfig
    """Its block of the config, with the settings that it inherits filled in."""
    run_config: Config
    seats: tuple[int, ...]
    slots: tuple[Slot, ...]
    objective_specs: tuple[ObjectiveSpec, ...]
    constraint_specs: tuple[ObjectiveSpec, ...]
    opponents: Mapping[int, Reference]
    front_task: EvalTask
    """The episodes of the kept front. They depend on the seed and the name, not the algorithm."""
    config_hash: int
    """A hash of every setting that the front's scores depend on."""
    components: Mapping[str, Choice]
    max_steps: int
    """The length of the longest episode."""
    islands: Sequence[IslandPlan] = ()
    """All of the run's islands, if any feed this mainland."""
    policies: Sequence[PolicyPlan] = ()
    assignment: Assignment | None = None
    """What trains `policies`, if the mainland's algorithm has a learner."""
    inherited: Teams | None = None
    """Another run's teams, which are among the first ones of a mainland that islands feed."""
    composition: Composition | None = None
    """The make-ups that its teams may have, or None if every agent takes part."""
    is_in_league: bool = False
    """Whether it has a hall of fame, because it meets another mainland or another meets it."""
    meets_rivals: bool = False
    """Whether it trains against another's hall of fame."""
    judges: Mapping[int, str] = field(default_factory=dict)
    """For each of some agents, the mainland whose hall of fame plays it for this one's front."""

    @property
    def searched_composition(self) -> Composition | None:
        """The `composition`, if it leaves any choice."""
        return self.composition if self.composition and not self.composition.is_fixed else None

    @property
    def n_elites(self) -> int:
        """The number of teams that survive a generation."""
        wanted = round(self.config.n_teams * self.config.selection.elite_fraction)
        return min(max(wanted, 1), self.config.n_teams - 1)

    @property
    def signs(self) -> Integers:
        """For each objective, 1 if it is maximised and otherwise -1."""
        return np.array([objective.sign for objective in self.config.objectives.values()])

    @property
    def bounds(self) -> Matrix:
        """The (2, C) least and greatest mean that each constraint allows."""
        return stack_bounds(self.config.constraints)

    @cached_property
    def source_islands(self) -> dict[str, list[int]]:
        """For each type that it fields, the numbers of the islands that play it."""
        types = dict.fromkeys(slot.type for slot in self.slots) if self.islands else ()
        return {kind: [x.number for x in self.islands if x.type == kind] for kind in types}

    @cached_property
    def sources(self) -> list[PolicySource]:
        """What each source id stands for."""
        return [each.policy_source for each in self.islands or self.policies]

    @cached_property
    def columns(self) -> list[int]:
        """For each slot, the column of a team's genomes that plays it."""
        if self.islands:
            return list(range(len(self.slots)))
        return [next(i for i, p in enumerate(self.policies) if a in p.agents) for a in self.seats]

    @cached_property
    def slots_by_type(self) -> list[list[int]]:
        """For each type that it fields, the numbers of its slots."""
        types = [slot.type for slot in self.slots]
        return [[n for n, x in enumerate(types) if x == kind] for kind in dict.fromkeys(types)]

    def to_front(self, teams: Teams) -> Front:
        """Return the teams with a member in each slot, and with no scores yet."""
        seated = teams if self.islands else _take_columns(teams, self.columns)
        objectives, constraints = self.config.objectives, self.config.constraints
        scores = np.zeros((len(teams), len(objectives) + len(constraints)))
        return Front(self.slots, self.sources, objectives, seated, scores, constraints).scored(
            scores
        )

    def from_slots(self, teams: Teams) -> Teams:
        """Undo `to_front`: return teams with one genome for each column."""
        if self.islands:
            return teams
        return _take_columns(teams, [*map(self.columns.index, range(len(self.policies)))])

    def locate(self, *path: str | int) -> Key:
        """Return the key under which the setting at `path` was written."""
        return locate_setting(self.run_config, "mainlands", self.name, *path)


@dataclass(frozen=True)
class ArchipelagoPlan(Plan):
    """The plan of a run that has mainlands, with or without islands."""

    islands: tuple[IslandPlan, ...]
    mainlands: tuple[MainlandPlan, ...]
    leagues: tuple[LeaguePlan, ...] = ()

    @property
    def units(self) -> dict[str, IslandPlan | MainlandPlan]:
        """The islands and then the mainlands, by name."""
        return {each.name: each for each in self.islands} | {m.name: m for m in self.mainlands}

    def list_objectives(self) -> dict[str, dict[str, ObjectiveSpec]]:
        return {
            each.name: dict(zip(each.config.objectives, each.objective_specs, strict=True))
            for each in self.mainlands
        }

    def get_env(self, unit: str) -> EnvConfig:
        kind = "islands" if isinstance(self.units.get(unit), IslandPlan) else "mainlands"
        return self.config.get_env((kind, unit) if unit else ())


def _take_columns(teams: Teams, columns: list[int]) -> Teams:
    """Rearrange the genomes. The flags for who takes part are by slot, and stay as they are."""
    return replace(replace(teams, present=None).members(columns), present=teams.present)


def locate_setting(config: Config, kind: str, unit: str, *path: str | int) -> Key:
    """Return where a unit's setting was written: in its own block, or at the top level."""
    return (kind, unit, *path) if getattr(config, kind)[unit].sets(path) else path
