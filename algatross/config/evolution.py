"""The settings of MO-AIM's units, which are its islands and mainlands.

A setting at the top level applies to every unit that does not override it.
"""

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
    ComponentSettings,
    Count,
    Fraction,
    Name,
    Natural,
    NonNegative,
    Number,
    OneOrMany,
    Settings,
)
from algatross.config.environment import UnitEnvConfig
from algatross.config.goals import Constraint, Objective, Reference, Weights
from algatross.config.learning import LearnerConfig, PolicyConfig


class Algorithm(Component):
    """An algorithm's name, alone or with parameters."""

    name: Annotated[str, AfterValidator(registry.normalise_algorithm_name)]
    """A built-in or registered name, or `package.module:Class`."""

    @model_serializer(mode="wrap")
    def _dump_as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.params else self.name


class SelectionConfig(ComponentSettings):
    """Decides which of a mainland's teams survive, and which of them breed."""

    name: str = "auto"
    """The selection rule: `nsga2`, `nsga3`, or a subclass of `algatross.Selection`. `auto` is
    `nsga2` for up to three objectives, and `nsga3` for more."""
    elite_fraction: Annotated[Number, Field(gt=0, lt=1)] = 0.25
    """The share of teams that survive an iteration unchanged. At least one team always does."""
    episodes: Count = 16
    """The number of episodes that each team plays in each iteration."""
    tournament: Count = 2
    """The number of teams that compete to be each parent."""


class VariationConfig(ComponentSettings):
    """Says how a child team is made from a parent and an elite mate, member by member."""

    name: str = "crossover_mutation"
    """The variation operator: `crossover_mutation`, `swap`, which changes no weight, or a subclass
    of `algatross.Variation`."""
    swap: Fraction = 0.3
    """The chance that a child takes the mate's member whole."""
    crossover: Fraction = 0.2
    """The chance of simulated binary crossover, if the two members come from the same island."""
    eta: NonNegative = 15.0
    """The distribution index of crossover. A higher one keeps genes nearer to the parent's."""
    mutation: Fraction = 0.5
    """The chance of adding Gaussian noise to all of the actor's weights."""
    sigma: NonNegative = 0.01
    """The standard deviation of that noise."""
    make_up: Fraction = 0.5
    """With `composition`, the chance that a child gains, loses or exchanges some members."""


class CompositionConfig(Settings):
    """Makes a team's make-up part of the search: how many agents of each type take part."""

    capacity: Count | None = None
    """The most agents in a team. By default it is all that the environment has."""
    min: dict[str, Natural] = Field(default_factory=dict)
    """The fewest agents of each type. If these add up to `capacity`, the make-up is fixed."""
    max: dict[str, Natural] = Field(default_factory=dict)
    """The most agents of each type."""


class FrontConfig(Settings):
    """Says how a mainland scores and limits its kept front, the best teams found so far."""

    size: Count = 100
    """The most teams that the front keeps."""
    episodes: Count = 64
    """The number of episodes that decide whether a team is kept. As many other episodes give its
    row in `front.csv`. The default is 256 on a mainland with constraints."""
    steps: Count | None = None
    """If `episodes` would take more than this many world steps, a team plays fewer, but at least
    two. Selection then takes at most a quarter as many steps for each team. A new run sets this to
    a sixteenth of `epoch_steps`, unless the config gives a number of episodes for either."""


class RefinementConfig(Settings):
    """Says how the kept front is pushed outward and filled in, in each epoch."""

    teams: Natural | None = None
    """Refinement trains in this many times `learner.num_envs` worlds. The default is 2, or 1 if
    episodes are long for `epoch_steps`. With 0 it does not train."""
    updates: Count | None = None
    """The number of PPO updates in an epoch. By default they fill `epoch_steps`. Without that there
    are 40, or more until every world has finished two episodes."""
    imitations: Natural = 16
    """The most teams in an epoch that are trained to repeat one good episode each."""
    blends: Natural = 6
    """The number of teams in a round of blending. Their weights lie between those of neighbours on
    the front. `momappo` reads this too."""
    restart: bool = False
    """Whether the conditioned team starts again from the front, once migrants and their children
    have displaced all the teams that were there. The default is true for islands that you name in
    a run with a budget."""


class MigrationConfig(ComponentSettings):
    """Says what moves between a mainland and the islands after each epoch."""

    name: str = "tournament"
    """The migration rule: `tournament`, or a subclass of `algatross.Migration`."""
    fraction: Fraction = 0.5
    """The share of the non-elite teams that are rebuilt from migrants."""
    tournament: Count = 3
    """The number of archive members that compete on fitness to be each migrant. With 1, migrants
    are drawn uniformly."""
    alike: Fraction = 0.5
    """The chance that one migrant fills all of a rebuilt team's slots of its type."""
    join: Fraction = 0.0
    """The chance that a rebuilt team is a copy of an elite, in which migrants replace members of
    one type only. The default is 0.75 for islands that you name in a run with a budget."""
    return_elites: bool = True
    """Whether the members of elite teams go back to their islands, to compete for the archive."""


class TopologyConfig(ComponentSettings):
    """Says how much a mainland draws on each island."""

    name: str = "softmax"
    """The topology: `softmax`, which is each mainland's over the islands of a type, `allocation`,
    which is each island's over the mainlands, or a subclass of `algatross.Topology`."""
    lr: NonNegative = 1.0
    """The step size α of the softmax. With 0, every island keeps an equal share. That is the
    default for islands that you name in a run with a budget, if the config has no `topology`."""
    entropy: NonNegative = 0.2
    """The weight ν of the pull toward equal shares."""
    softmax_reset_interval: Count = 100
    """The number of epochs between returns to equal shares."""
    credit: Annotated[Literal["rank", "migrants", "conspecific", "return"], AnyCase] = "rank"
    """What an island is credited with. `rank` is the standardised rank of the teams of all its
    descendants, and `migrants` counts only those that have just arrived. The others are the sum of
    their rewards under the island's own weights: per step for `conspecific`, and per episode for
    `return`. The default is `migrants` where a run has a budget, named islands and a `topology`."""


class NetworkSettings(Settings):
    """The settings that every kind of unit may override."""

    policy: PolicyConfig = PolicyConfig()
    """The networks of each agent."""
    learner: LearnerConfig = LearnerConfig()
    """The settings of the gradient learner."""


class LearningSettings(NetworkSettings):
    """The settings that islands and mainlands have in common."""

    opponents: dict[str, Reference] = Field(default_factory=dict)
    """Who plays each other type or agent in training. By default it is a mainland that fields
    it, else an island that plays it, else `random`. A list mixes several, by `weight`."""
    uda: Component | None = None
    """The user-defined algorithm of an island or a mainland. An island's is `qd_ppo`, or a subclass
    of `algatross.IslandAlgorithm`. A mainland's is `refined_nsga2`, `nsga2`, `momappo`, or a
    subclass of `algatross.MainlandAlgorithm`. The first of each is the default. At the top level,
    it applies to the kind of unit that it is for."""
    udp: Component = Component(name="standard")
    """The user-defined problem, which turns genomes into fitness, scores and rewards: `standard`,
    or a subclass of `algatross.Problem`."""


class IslandSettings(LearningSettings):
    """The settings that the top level gives to every island."""

    archive: Component = Component(name="proximity")
    """The kind of archive: `proximity`, `grid`, `cvt`, or a subclass of `algatross.Archive`."""
    archive_size: Count = 16
    """The most members that an archive holds. The default is 6 with a budget, or if the config
    names no islands."""
    immigrants: Count = 1000
    """The most policies that an island takes back from each mainland, since it must score them all.
    The default is 2 for islands that you name in a run with a budget."""
    emitters: Annotated[tuple[Component, ...], OneOrMany, Field(min_length=1)] = (
        Component(name="gaussian"),
    )
    """The emitters that propose candidates: `gaussian`, `iso_line`, `sep_cma_es`, `lm_ma_es`,
    `openai_es`, or subclasses of `algatross.Emitter`. Their `batch_size`s add up to the number of
    candidates in an iteration. That is 4 by default, and 1 if the config names no islands."""
    parent_tournament: Count = 3
    """The number of members that compete on fitness each time an emitter draws one. With 1, they
    are drawn uniformly."""
    descriptor: Component = Component(name="pca")
    """What describes a policy's behaviour: `pca`, `step_pca`, `utilities`, or a subclass of
    `algatross.Descriptor`."""
    candidate_updates: Count | None = None
    """The learner's updates for each candidate. By default there are 10, or more until every world
    has had two episodes."""
    fitness_episodes: Count = 16
    """The number of episodes that measure a policy's fitness and behaviour. The default is 8 with
    a budget, or if the config names no islands."""
    seats: Annotated[Literal["one", "all"], AnyCase] | None = None
    """Whether a candidate plays `one` agent beside frozen partners, or `all` of its type. The
    default is `one` if each member has a critic of its own, as under `ippo`, and otherwise `all`.
    It is `all` if the config names no islands, and with a budget if no island has `opponents`."""


class MainlandSettings(LearningSettings):
    """The settings that the top level gives to every mainland."""

    n_teams: Annotated[Count, Field(ge=2)] = 16
    """The number of teams on a mainland."""
    selection: SelectionConfig = SelectionConfig()
    """Decides which teams survive and breed."""
    variation: VariationConfig = VariationConfig()
    """Says how children differ from their parents."""
    front: FrontConfig = FrontConfig()
    """Says how the kept front is scored and limited."""
    refinement: RefinementConfig = RefinementConfig()
    """Says how teams of the front are trained and blended."""
    scalariser: Component | None = None
    """What turns the objectives into one reward when teams train: `tchebycheff`, `linear`, or a
    subclass of `algatross.Scalariser`. Refinement's default is `tchebycheff`, and `momappo`'s is
    `linear`."""
    shaping: dict[str, Weights] = Field(default_factory=dict)
    """For each agent type, a signed weight for each of some utilities. When a team trains, their
    sum is added to that type's reward on every objective. It is never added to a score."""
    composition: CompositionConfig | None = None
    """Lets the search choose how many agents of each type take part. By default all do."""
    migration: MigrationConfig = MigrationConfig()
    """Says who moves to and from the islands."""
    topology: TopologyConfig = TopologyConfig()
    """Says which islands the migrants come from."""
    eval_opponents: dict[str, Reference] = Field(default_factory=dict)
    """The fixed opponents of `front.csv`, of progress and of `evaluate`. They are `random` by
    default, except that a side which co-evolves keeps its front against the other's hall of fame.
    A list mixes several, by `weight`."""


class Overrides(NetworkSettings):
    """The base of a unit's block, in which any setting that is left out is inherited."""

    def sets(self, path: Sequence[str | int]) -> bool:
        """Return whether the setting at `path` was written here, rather than inherited."""
        if not path or path[0] not in self.model_fields_set:
            return False
        block = getattr(self, str(path[0]))
        return not (_merges(block) and path[1:]) or path[1] in block.model_fields_set

    @model_serializer(mode="wrap")
    def _dump_own_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out inherited settings, so that a later change at the top level reaches them."""
        inherited = IslandSettings.model_fields | MainlandSettings.model_fields
        written = {}
        for name, data in dump(self).items():
            value = getattr(self, name)
            if name in inherited and name not in self.model_fields_set:
                continue
            if (
                name in ("constraints", "env", "preference") and not value
            ):  # The first release's hashes lack these.
                continue
            partial = name in inherited and _merges(value)
            written[name] = (
                {k: data[k] for k in data if k in value.model_fields_set} if partial else data
            )
        return written


class IslandConfig(IslandSettings, Overrides):
    """An island, which keeps a diverse archive of policies for one agent type."""

    plays: str
    """The agent type whose policies it breeds."""
    env: UnitEnvConfig | None = None
    """How its environment differs from the top level's."""
    algorithm: Algorithm = Algorithm(name="ippo")
    """What trains its candidates: `ippo`, `mappo`, `happo`, `hatrpo`, `haa2c`, `cleanrl_ppo`, or an
    on-policy subclass of `algatross.Learner`."""
    reward: Weights = Field(default_factory=lambda: {"reward": 1.0})
    """A signed weight for each utility. Candidates train on this sum, and it is their fitness."""


class MainlandConfig(MainlandSettings, Overrides):
    """A mainland, on which teams evolve against several objectives.

    Its `policy` and `learner` are those of its members, so they pass to the islands that feed it.
    """

    team: Annotated[tuple[str, ...], OneOrMany] = ()
    """The agent types in its teams, which by default are all. Other agents are opponents."""
    env: UnitEnvConfig | None = None
    """How its task differs from the top level's environment."""
    objectives: Annotated[dict[Name, Objective], Field(min_length=1)]
    """The objectives by which it selects teams, each under its name."""
    constraints: dict[Name, Constraint] = Field(default_factory=dict)
    """The bounds that its teams must keep within, each under its name. They steer training and
    selection, and are columns of `front.csv`."""
    preference: dict[str, NonNegative] | None = None
    """If it co-evolves with another mainland, the weight of each objective in its payoff, in units
    of that objective's spread. By default the payoff is the objective that depends most on the
    opponents."""
    reference_point: dict[str, Number] | None = None
    """The corner from which hypervolume is measured, by objective. By default it lies well below
    random play, and is the same for every algorithm and seed."""


Unit = TypeVar("Unit", bound=BaseModel)


def _merges(value: object) -> bool:
    """Return whether a unit overrides this value key by key, rather than replacing it whole."""
    return isinstance(value, Settings) and not isinstance(value, Component)


def inherit(own: Unit, defaults: BaseModel, names: Any) -> Unit:
    """Return `own`, with each of the settings `names` that it leaves out taken from `defaults`."""
    update = {}
    for name in names:
        value, default = getattr(own, name), getattr(defaults, name)
        if name not in own.model_fields_set:
            update[name] = default
        elif _merges(value) and default is not None:
            given = {key: getattr(value, key) for key in value.model_fields_set}
            if isinstance(value, ComponentSettings):
                # Parameters mean nothing to another class than the one they were written for.
                same = given.get("name", default.name) == default.name
                given["params"] = {**(default.params if same else {}), **value.params}
            update[name] = default.model_copy(update=given)
    return own.model_copy(update=update)
