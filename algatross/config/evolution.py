"""MO-AIM's settings. Given at the top level they hold for every unit, which may override them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from algatross.config import registry
from algatross.config.base import (
    AnyCase,
    Component,
    Count,
    Fraction,
    Name,
    Natural,
    NonNegative,
    Number,
    OneOrMany,
    Settings,
)
from algatross.config.goals import Objective, Reference, Weights
from algatross.config.learning import LearnerConfig, PolicyConfig

Algorithm = Annotated[str, AfterValidator(registry.algorithm_name)]


class SelectionConfig(Settings):
    """NSGA-II on a mainland."""

    elite_fraction: Annotated[Number, Field(gt=0, lt=1)] = 0.25
    """The share of teams that survive an iteration unchanged; at least one does."""
    episodes: Count = 16
    """Episodes per team in each iteration."""
    tournament: Count = 2
    """Teams that compete to be each parent."""


class VariationConfig(Settings):
    """How a child team is made from a parent and an elite mate, member by member."""

    swap: Fraction = 0.3
    """The chance of taking the mate's member whole."""
    crossover: Fraction = 0.2
    """The chance of simulated binary crossover, if the two members have the same home island."""
    eta: NonNegative = 15.0
    """Crossover's distribution index. Higher keeps genes nearer the parent's."""
    mutation: Fraction = 0.5
    """The chance of adding Gaussian noise to all of the actor's weights."""
    sigma: NonNegative = 0.01
    """That noise's deviation."""


class FrontConfig(Settings):
    """The best teams found so far."""

    size: Count = 100
    """The most teams kept."""
    episodes: Count = 64
    """Episodes that decide whether a team is kept; as many others give its row in `front.csv`."""


class RefinementConfig(Settings):
    """How the kept front is pushed outward and filled in, in each epoch."""

    teams: Natural | None = None
    """The most teams that PPO trains, toward the front's ends and its middle. By default 2, or none
    if an island that feeds the mainland has a centralised critic."""
    updates: Count | None = None
    """PPO updates for each; fewer teams share the same total. By default enough for 32 times
    `front.episodes`, within 20 and 100; or more, until every world has had two episodes."""
    blends: Natural = 6
    """Teams in a round of blending. Their weights lie between those of neighbours on the front."""


class MigrationConfig(Settings):
    """What moves between a mainland and the islands after each epoch."""

    fraction: Fraction = 0.5
    """The share of non-elite teams that are rebuilt from migrants."""
    tournament: Count = 3
    """Archive members that compete on fitness to be each migrant. 1 draws uniformly."""
    alike: Fraction = 0.5
    """The chance that one migrant fills all of a rebuilt team's slots of its type."""
    return_elites: bool = True
    """Whether members of elite teams go home to compete for a place in the archive."""


class TopologyConfig(Settings):
    """The softmax by which a mainland draws on islands."""

    lr: NonNegative = 1.0
    """The step size α. 0 keeps the topology uniform."""
    entropy: NonNegative = 0.2
    """The weight ν of the pull toward uniform."""
    softmax_reset_interval: Count = 100
    """Epochs between returns to uniform."""
    credit: Annotated[Literal["rank", "conspecific"], AnyCase] = "rank"
    """An island's credit: the standardised `rank` of its members' teams, or their summed
    `conspecific` reward under the island's own weights."""


class NetworkSettings(Settings):
    policy: PolicyConfig = PolicyConfig()
    """The networks."""
    learner: LearnerConfig = LearnerConfig()
    """The gradient learner."""


class LearningSettings(NetworkSettings):
    opponents: dict[str, Reference] = Field(default_factory=dict)
    """Who plays each other type or agent in training. By default the elites of a mainland that
    fields it, else an island that plays it, else `random`."""


class IslandSettings(LearningSettings):
    archive: Component = Component(name="proximity")
    """`proximity`, `grid`, `cvt`, or a subclass of `algatross.Archive`."""
    archive_size: Count = 16
    """The most members that an archive holds."""
    emitters: Annotated[tuple[Component, ...], OneOrMany, Field(min_length=1)] = (
        Component(name="gaussian"),
    )
    """`gaussian`, `iso_line`, `sep_cma_es`, `lm_ma_es`, `openai_es`, or subclasses of
    `algatross.Emitter`. Their `batch_size`s add up to the candidates of an iteration."""
    parent_tournament: Count = 3
    """Members that compete on fitness each time an emitter draws one. 1 draws uniformly."""
    descriptor: Component = Component(name="pca")
    """`pca`, `utilities`, or a subclass of `algatross.Descriptor`."""
    candidate_updates: Count | None = None
    """PPO updates per candidate. By default 10, or more until every world has had two episodes."""
    fitness_episodes: Count = 16
    """Episodes that measure a policy's fitness and behaviour."""
    seats: Annotated[Literal["one", "all"], AnyCase] | None = None
    """Whether a candidate plays `one` agent beside frozen partners, or `all` of its type. By
    default `one` under `ippo`, and `all` with a centralised critic."""


class MainlandSettings(LearningSettings):
    n_teams: Annotated[Count, Field(ge=2)] = 16
    """Teams on a mainland."""
    selection: SelectionConfig = SelectionConfig()
    """Who survives and breeds."""
    variation: VariationConfig = VariationConfig()
    """How children differ from parents."""
    front: FrontConfig = FrontConfig()
    """The kept front."""
    refinement: RefinementConfig = RefinementConfig()
    """Training and blending of the front's teams."""
    migration: MigrationConfig = MigrationConfig()
    """Movement to and from islands."""
    topology: TopologyConfig = TopologyConfig()
    """Which islands migrants come from."""
    eval_opponents: dict[str, Reference] = Field(default_factory=dict)
    """The fixed opponents of `front.csv`, progress and `evaluate`. By default `random`."""


class Overrides(NetworkSettings):
    def sets(self, path: Sequence[str | int]) -> bool:
        """Whether the setting at `path` was written here, rather than inherited."""
        if not path or path[0] not in self.model_fields_set:
            return False
        block = getattr(self, str(path[0]))
        return not (_merges(block) and path[1:]) or path[1] in block.model_fields_set

    @model_serializer(mode="wrap")
    def _only_its_own(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Inherited settings stay unwritten, so that a later change at the top level reaches it."""
        inherited = IslandSettings.model_fields | MainlandSettings.model_fields
        written = {}
        for name, data in dump(self).items():
            value = getattr(self, name)
            if name in inherited and name not in self.model_fields_set:
                continue
            partial = name in inherited and _merges(value)
            written[name] = (
                {k: data[k] for k in data if k in value.model_fields_set} if partial else data
            )
        return written


class IslandConfig(IslandSettings, Overrides):
    """An island: a diverse archive of policies for one agent type."""

    plays: str
    """The agent type."""
    algorithm: Algorithm = "ippo"
    """What trains its candidates: `ippo`, `mappo`, `happo`, `hatrpo` or `haa2c`."""
    reward: Weights = Field(default_factory=lambda: {"reward": 1.0})
    """A signed weight per utility: what PPO trains on, and what fitness sums."""


class MainlandConfig(MainlandSettings, Overrides):
    """A mainland: teams that evolve against several objectives.

    Its `policy` and `learner` are those of its members, so they pass to the islands that feed it.
    """

    team: Annotated[tuple[str, ...], OneOrMany] = ()
    """The agent types that it fields; by default all. Other agents are opponents."""
    objectives: Annotated[dict[Name, Objective], Field(min_length=1)]
    """What it selects on, by name."""
    reference_point: dict[str, Number] | None = None
    """The corner from which hypervolume is measured, by objective. By default it lies well below
    random play, and is the same for every algorithm and seed."""


Unit = TypeVar("Unit", bound=BaseModel)


def _merges(value: object) -> bool:
    """Blocks of settings are overridden key by key; components and lists as a whole."""
    return isinstance(value, Settings) and not isinstance(value, Component)


def inherit(own: Unit, defaults: BaseModel, names: Any) -> Unit:
    """`own`, with those of the settings `names` that it does not set taken from `defaults`."""
    update = {}
    for name in names:
        value, default = getattr(own, name), getattr(defaults, name)
        if name not in own.model_fields_set:
            update[name] = default
        elif _merges(value):
            update[name] = default.model_copy(
                update={k: getattr(value, k) for k in value.model_fields_set}
            )
    return own.model_copy(update=update)
