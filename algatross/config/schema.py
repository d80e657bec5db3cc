"""The schema of a whole config, and of a resume file."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from algatross.config.base import (
    AnyCase,
    Count,
    Name,
    Natural,
    Number,
    OneOrMany,
    Positive,
    RunName,
    Settings,
)
from algatross.config.baselines import SweepSettings
from algatross.config.coevolution import CoevolutionConfig
from algatross.config.environment import Agents, EnvConfig, Text
from algatross.config.evolution import (
    Algorithm,
    IslandConfig,
    IslandSettings,
    MainlandConfig,
    MainlandSettings,
    Overrides,
)
from algatross.config.goals import WarmStart, Weights
from algatross.config.operations import FaultConfig, MonitoringSettings, RayConfig
from algatross.config.registry import ALGORITHM_DEFAULTS
from algatross.core.errors import Key

Pooling = Annotated[Literal["own", "sum", "mean"], AnyCase]
DEFAULT_EPOCHS = 10
STOPPING = ("epochs", "max_env_steps")
# A resume may change these without starting a new run: the stopping point, placement and logging.
INCIDENTAL = (
    *(*STOPPING, "ckpt_interval_epochs", "device", "threads", "ray", "faults", "memory_gb"),
    *MonitoringSettings.model_fields,
)
# The settings that the first release lacked: whole ones, and keys within its blocks.
_ADDED_SETTINGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("uda", "udp", "scalariser", "shaping", "epoch_steps", "island_share"), ()),
    **dict.fromkeys(("composition", "immigrants", "coevolution"), ()),
    **dict.fromkeys(("selection", "topology"), ("name", "params")),
    "migration": ("name", "params", "join"),
    "variation": ("name", "params", "make_up"),
    "front": ("steps",),
    "learner": ("epsilon_steps", "sequence_steps", "td_lambda"),
    "refinement": ("imitations", "restart"),
}


class RunSettings(Settings):
    """The top-level settings that every algorithm reads."""

    algorithm: Algorithm = Algorithm(name="moaim")
    """The algorithm to train with. `moaim` finds a front with islands and mainlands. `momappo`,
    `nsga2` and subclasses of `algatross.MainlandAlgorithm` find one with no islands. A single team
    is trained by `ippo`, `mappo`, `happo`, `hatrpo`, `haa2c`, `hasac`, `hatd3`, `haddpg`, `had3qn`,
    `maddpg`, `matd3`, `qmix`, `vdn`, `rllib_ppo`, `cleanrl_ppo`, or a subclass of
    `algatross.Learner`. To give a class parameters, write `{name: …, params: {…}}`."""
    seed: Natural = 1000
    """The seed from which every random draw derives."""
    epochs: Natural | None = None
    """The run stops after this epoch. A resume counts from the start of the run too. The default is
    10, unless `max_env_steps` is set."""
    max_env_steps: Count | None = None
    """The run stops after the first epoch that reaches this many world steps. A world step is one
    step of one copy of the environment."""
    epoch_steps: Count | None = None
    """The world steps that an epoch should take. A new run sets it to a thirtieth of
    `max_env_steps`, unless the config gives `epochs`, or a number of updates or iterations for an
    epoch. Without it, those numbers decide an epoch's size."""
    ckpt_interval_epochs: Count = 1
    """The number of epochs between checkpoints. The first and the last epoch are always saved."""
    log_dir: Annotated[str, Field(min_length=1)] = "experiments"
    """The folder in which run folders are made."""
    experiment_name: RunName | None = None
    """The name of the run's folder in `log_dir`. By default it is eight hex digits."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """The device that holds the tensors. `auto` takes a GPU if one works and should be faster."""
    threads: Annotated[Count, Field(le=1024)] = 1
    """The number of threads that torch and BLAS use in each process. Results repeat exactly only at
    the same number."""
    ray: RayConfig = RayConfig()
    """This block says where the work runs."""
    faults: FaultConfig = FaultConfig()
    """This block sets retries and time limits."""
    memory_gb: Positive | None = None
    """A config that needs more GiB of memory than this is refused. By default the limit is the
    machine's memory."""
    warm_start: WarmStart | None = None
    """Starts from the networks of another run. Give that run's folder, or this block."""
    plugins: Annotated[tuple[str, ...], OneOrMany] = ()
    """These modules are imported first, and may call `algatross.register`."""
    env: EnvConfig
    """The environment to train in."""


class ArchipelagoSettings(Settings):
    """The units of a run that has mainlands, and how much each does in an epoch."""

    warmup_iterations: Count = 2
    """The number of iterations that islands run in epoch 0, before the mainlands get their first
    teams."""
    island_iterations: Count = 1
    """The number of iterations that an island runs in each later epoch. An iteration proposes
    candidates, trains them and offers them to the archive."""
    mainland_iterations: Count = 1
    """The number of generations that a mainland breeds in an epoch."""
    island_share: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """With `epoch_steps`, the islands take turns or run more iterations, so as to spend about this
    share of the steps. By default it follows what they add to the fronts, compared with
    refinement. It is 0.3 where there is no refinement, and 0.05 if the config names no islands."""
    islands: dict[Name, IslandConfig] = Field(default_factory=dict)
    """The islands, by name. By default there is one for each agent type and objective of each
    mainland."""
    mainlands: dict[Name, MainlandConfig] = Field(default_factory=dict)
    """The mainlands, by name."""


class OtherLearner(Overrides):
    """The settings that differ for some agents. The rest come from the top level."""

    algorithm: Algorithm | None = None
    """The single-team learner that trains these agents."""
    team_reward: Pooling | None = None
    """How the rewards of these agents are pooled."""


class SelfPlayConfig(Settings):
    """Says which snapshots of a policy are kept for `opponents: {b: {earlier: a}}`."""

    snapshots: Count = 8
    """The number of snapshots that the hall of fame keeps."""
    interval_epochs: Count = 1
    """The number of epochs between snapshots."""


class SingleTeamSettings(Settings):
    """The settings of algorithms that train one team on one reward."""

    reward: Weights = Field(default_factory=lambda: {"reward": 1.0})
    """The reward that a single-team learner trains on, as a signed weight for each utility. It must
    be set for a task with a vector reward."""
    team_reward: Pooling | None = None
    """Whether each agent trains on its `own` reward, or on its team's `sum` or `mean`. The default
    is `mean` with a centralised critic and in MO-AIM's refinement, and otherwise `own`."""
    teams: tuple[Agents, ...] = ()
    """The groups of types or agents that pool their reward, as in `[[agent], [adversary]]`. Those
    that are not named make one more team. By default the task's own teams are used."""
    learners: dict[Text, OtherLearner] = Field(default_factory=dict)
    """Gives some types or agents another `algorithm`, `policy` or `learner`."""
    self_play: SelfPlayConfig = SelfPlayConfig()
    """This block says which earlier snapshots of a policy are kept as opponents."""


class CoevolutionSettings(Settings):
    """The settings of mainlands that play against each other, and of self-play."""

    coevolution: CoevolutionConfig = CoevolutionConfig()
    """This block says how a side's opponents are kept and drawn."""


class Config(
    CoevolutionSettings,
    SweepSettings,
    SingleTeamSettings,
    ArchipelagoSettings,
    MainlandSettings,
    IslandSettings,
    MonitoringSettings,
    RunSettings,
):
    """Everything that a YAML file can set."""

    @model_validator(mode="before")
    @classmethod
    def _add_algorithm_defaults(cls, data: Any) -> Any:
        """Write the algorithm's own defaults into the config, so that config.yml records them."""
        if not isinstance(data, dict):
            return data
        named = data.get("algorithm")
        named = named.get("name") if isinstance(named, dict) else named
        defaults = ALGORITHM_DEFAULTS.get(str(named).lower(), {})
        merged = {
            key: block | ({"name": data[key]} if isinstance(data[key], str) else data[key])
            for key, block in defaults.items()
            if isinstance(block, dict) and isinstance(data.get(key), dict | str)
        }
        return defaults | data | merged

    @property
    def unit_keys(self) -> list[Key]:
        """Where each island and each mainland is written."""
        return [(kind, name) for kind in ("islands", "mainlands") for name in getattr(self, kind)]

    @property
    def is_frozen(self) -> bool:
        """Whether the run changes no weight of those that it starts from."""
        return bool(self.warm_start and self.warm_start.frozen)

    def get_env(self, unit: Key = ()) -> EnvConfig:
        """Return the environment of the unit at a key such as `("islands", name)`, or the top's."""
        own = getattr(self, str(unit[0]))[unit[1]].env if unit else None
        return own.merge_over(self.env) if own else self.env

    def dump_for_hash(self) -> dict[str, Any]:
        """Return the settings that define a result, as the first release would have written them.

        Settings that were added later are left out while they are at their defaults, so a hash of
        this stays the same from one release to the next.
        """
        left_out: dict[str, Any] = {**dict.fromkeys(INCIDENTAL, True), "env": {"workers"}}
        for key, inner in _ADDED_SETTINGS.items():
            value = getattr(self, key)
            default = Config.model_fields[key].get_default(call_default_factory=True)
            if inner:
                left_out[key] = {k for k in inner if getattr(value, k) == getattr(default, k)}
            elif value == default:
                left_out[key] = True
        if self.warm_start and not self.warm_start.frozen:
            left_out["warm_start"] = {"frozen"}
        return self.model_dump(mode="json", exclude=left_out)

    def is_finished(self, epoch: int, env_steps: int) -> bool:
        """Return whether a run that has got this far has reached its stopping point."""
        return (self.epochs is not None and epoch >= self.epochs) or (
            self.max_env_steps is not None and env_steps >= self.max_env_steps
        )


class ResumeConfig(Settings):
    """The keys of a resume file. Any other key overrides the run's own config."""

    checkpoint_folder: Annotated[str, Field(min_length=1)]
    """The run to resume, given as its folder or as its name in `log_dir`."""
    resume_epoch: Natural | None = None
    """The epoch to go on from. By default it is the latest."""
    trust_code: bool = False
    """Whether to import the modules that only the run's own config names."""
