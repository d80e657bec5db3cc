"""The whole config."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from algatross.config.base import AnyCase, Count, Name, Natural, OneOrMany, Positive, Settings
from algatross.config.baselines import SweepSettings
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

Pooling = Annotated[Literal["own", "sum", "mean"], AnyCase]
DEFAULT_EPOCHS = 10
# What a resume may change without starting a new run: the stopping point, placement and logging.
STOPPING = ("epochs", "max_env_steps")
INCIDENTAL = (
    *(*STOPPING, "ckpt_interval_epochs", "device", "threads", "ray", "faults", "memory_gb"),
    *MonitoringSettings.model_fields,
)
# The settings that the first release lacked: whole ones, and keys within its blocks.
_ADDED_SETTINGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("uda", "udp", "scalariser"), ()),
    **dict.fromkeys(("selection", "variation", "migration", "topology"), ("name", "params")),
}


class RunSettings(Settings):
    algorithm: Algorithm = Algorithm(name="moaim")
    """What trains. `moaim` finds a front with islands and mainlands. `momappo`, `nsga2` and
    subclasses of `algatross.MainlandAlgorithm` find one with no islands. A single team is trained
    by `ippo`, `mappo`, `happo`, `hatrpo`, `haa2c`, `hasac`, `hatd3`, `haddpg`, `had3qn`, `maddpg`,
    `matd3`, `rllib_ppo`, `cleanrl_ppo`, or a subclass of `algatross.Learner`. A class's parameters
    go in `{name: …, params: {…}}`."""
    seed: Natural = 1000
    """Every random draw derives from this."""
    epochs: Natural | None = None
    """Stop after this epoch, also on a resume. By default 10, unless `max_env_steps` is set."""
    max_env_steps: Count | None = None
    """Stop after the first epoch that reaches this many world steps."""
    ckpt_interval_epochs: Count = 1
    """Epochs between checkpoints. The first and the last epoch are always saved."""
    log_dir: Annotated[str, Field(min_length=1)] = "experiments"
    """The folder that holds runs."""
    experiment_name: Name | None = None
    """The run's folder in `log_dir`. By default eight hex digits."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """Where tensors live. `auto` takes a GPU if there is one."""
    threads: Count = 1
    """Threads of torch and BLAS in each process. Results repeat exactly at one value."""
    ray: RayConfig = RayConfig()
    """Placement."""
    faults: FaultConfig = FaultConfig()
    """Retries and time limits."""
    memory_gb: Positive | None = None
    """A config that needs more GiB than this is refused. By default, the machine's memory."""
    warm_start: WarmStart | None = None
    """Another run to begin from: its folder, or a block."""
    plugins: Annotated[tuple[str, ...], OneOrMany] = ()
    """Modules to import first, which may call `algatross.register`."""
    env: EnvConfig
    """The task."""


class ArchipelagoSettings(Settings):
    warmup_iterations: Count = 2
    """Island iterations before epoch 0, alone."""
    island_iterations: Count = 1
    """Rounds of proposing, training and archiving in an epoch."""
    mainland_iterations: Count = 1
    """Generations of teams in an epoch."""
    islands: dict[Name, IslandConfig] = Field(default_factory=dict)
    """The islands, by name. By default one for each agent type and objective of each mainland."""
    mainlands: dict[Name, MainlandConfig] = Field(default_factory=dict)
    """The mainlands, by name."""


class OtherLearner(Overrides):
    """What differs for some agents. The rest comes from the top level."""

    algorithm: Algorithm | None = None
    """The single-team learner that trains them."""
    team_reward: Pooling | None = None
    """How their reward is pooled."""


class SelfPlayConfig(Settings):
    """The snapshots that `opponents: {b: {earlier: a}}` draws on."""

    snapshots: Count = 8
    """How many are kept."""
    interval_epochs: Count = 1
    """Epochs between them."""


class SingleTeamSettings(Settings):
    reward: Weights = Field(default_factory=lambda: {"reward": 1.0})
    """What a single-team learner trains on, as a signed weight for each utility. A task with a
    vector reward needs them."""
    team_reward: Pooling | None = None
    """How that is pooled within a team. By default `mean` with a centralised critic and in MO-AIM's
    refinement, else `own`."""
    teams: tuple[Agents, ...] = ()
    """Types or agents that pool their reward, as in `[[agent], [adversary]]`. Those that are not
    named make one team. By default, the task's own teams."""
    learners: dict[Text, OtherLearner] = Field(default_factory=dict)
    """Types or agents that have another `algorithm`, `policy` or `learner`."""
    self_play: SelfPlayConfig = SelfPlayConfig()
    """Earlier snapshots, as opponents."""


class Config(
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
    def _algorithm_defaults(cls, data: Any) -> Any:
        """They go into the config itself, so that a run's config.yml records them."""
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

    def dump_for_hash(self) -> dict[str, Any]:
        """Return the settings that define a result, as the first release would have written them.

        Settings that were added later are left out while they are at their defaults, so a hash of
        this stays the same from one release to the next.
        """
        left_out: dict[str, Any] = {**dict.fromkeys(INCIDENTAL, True), "env": {"workers"}}
        for key, inner in _ADDED_SETTINGS.items():
            value, default = getattr(self, key), Config.model_fields[key].default
            if inner:
                left_out[key] = {k for k in inner if getattr(value, k) == getattr(default, k)}
            elif value == default:
                left_out[key] = True
        return self.model_dump(mode="json", exclude=left_out)

    def finished(self, epoch: int, env_steps: int) -> bool:
        return (self.epochs is not None and epoch >= self.epochs) or (
            self.max_env_steps is not None and env_steps >= self.max_env_steps
        )


class ResumeConfig(Settings):
    """The keys of a resume file. Any other key overrides the run's own config."""

    checkpoint_folder: Annotated[str, Field(min_length=1)]
    """The run to resume: its folder, or its name in `log_dir`."""
    resume_epoch: Natural | None = None
    """The epoch to go on from; by default the latest."""
    trust_code: bool = False
    """Import the modules that the run's own config names."""
