"""An archipelago with every setting settled. `planning` makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from algatross.algorithms.base import Plan, Trainer
from algatross.algorithms.genetic.mainlands import MainlandTask
from algatross.algorithms.learners.assignment import Assignment
from algatross.config.evolution import IslandConfig, IslandSettings, MainlandSettings
from algatross.config.goals import Reference
from algatross.config.learning import PolicyConfig
from algatross.config.schema import ArchipelagoSettings, Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.snapshot import Snapshot
from algatross.distributed.executor import Executor
from algatross.policies.front import PolicySource
from algatross.policies.teams import Floats, Teams


@dataclass(frozen=True)
class IslandPlan:
    name: str
    number: int
    """Its place among the islands, by which members remember their home."""
    config: IslandConfig
    type: str
    seats: tuple[int, ...]
    """The agents that a candidate plays: all at once, or one in each episode."""
    opponents: Mapping[int, Reference]
    """Who plays each agent when a candidate does not."""
    policy_source: PolicySource
    assignment: Assignment
    initial_genome: Floats
    """The genome that the first candidates come from, then that of any centralised critic."""
    actor_size: int
    cost: float
    """A rough measure of an epoch's work, for placement."""
    inherited: Floats | None = None
    """Another run's members, which compete for the archive before the warm-up."""


@dataclass(frozen=True)
class MainlandPlan(MainlandTask):
    source_islands: Mapping[str, Sequence[int]]
    """For each type that it fields, the numbers of the islands that play it."""
    refined: int
    """The teams that PPO trains in an epoch."""
    least_updates: int
    """For each, unless the config says how many."""
    cost: float
    inherited: Teams | None = None
    """Another run's teams, which are among its first."""


@dataclass(frozen=True)
class ArchipelagoPlan(Plan):
    islands: tuple[IslandPlan, ...]
    mainlands: tuple[MainlandPlan, ...]

    @property
    def units(self) -> dict[str, IslandPlan | MainlandPlan]:
        return {each.name: each for each in self.islands} | {m.name: m for m in self.mainlands}

    @property
    def sources(self) -> list[PolicySource]:
        return [island.policy_source for island in self.islands]

    @property
    def widths(self) -> set[int]:
        """The lengths of its genomes, and of their actors."""
        return {
            size for each in self.islands for size in (len(each.initial_genome), each.actor_size)
        }

    def start(self, executor: Executor) -> Trainer:
        from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import (
            MOAIMRayArchipelago,
        )
        from algatross.algorithms.genetic.mo_aim.archipelago.remote import RemoteArchipelago

        cls = RemoteArchipelago if executor.remote else MOAIMRayArchipelago
        return cls(self, executor, self.gpus(executor))

    def scores(self) -> dict[str, int]:
        fitness = [f"{x.name}/{kind}_fitness" for x in self.islands for kind in ("best", "mean")]
        fronts = {name: sign for each in self.mainlands for name, sign in each.scores().items()}
        return fronts | dict.fromkeys(fitness, 1)

    def used_settings(self) -> set[str]:
        from algatross.algorithms.learners.policy_mapping import find_learner

        blocks = (ArchipelagoSettings, IslandSettings, MainlandSettings)
        used = {"ray", *(key for block in blocks for key in block.model_fields)} - {
            "learner",
            "policy",
        }
        read = {
            key for each in self.islands for key in find_learner(each.config.algorithm).settings
        }
        used |= {f"learner.{key}" for key in ("num_envs", "rollout_steps", *read)}
        if any(mainland.refined for mainland in self.mainlands):
            used |= {"team_reward", *(f"learner.{key}" for key in find_learner("ippo").settings)}
        else:
            used = used - {"refinement"} | {"refinement.teams", "refinement.blends"}
        return used | {f"policy.{key}" for key in PolicyConfig.model_fields if key != "share"}

    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        cure = FIXED_ON_RESUME
        if self.config.warmup_iterations != before.warmup_iterations:
            raise ConfigError(f"the warm-up is over. {cure}", ("warmup_iterations",))
        for kind in ("islands", "mainlands"):
            saved = list(getattr(snapshot, kind))
            if list(getattr(self.config, kind)) != saved:
                raise ConfigError(f"the run's are {', '.join(saved)}. {cure}", (kind,))
        for island in self.islands:
            state = snapshot.islands[island.name].state
            if state["type"] != island.type:
                key = ("islands", island.name, "plays")
                raise ConfigError(f"it has been playing '{state['type']}'. {cure}", key)
            own = self.config.islands[island.name]
            if state["genes"] != len(island.initial_genome):
                key = ("islands", island.name, "algorithm")
                changed = own.algorithm != before.islands[island.name].algorithm
                if (
                    changed
                    or PolicySource.from_json(state["home"]).policy == island.policy_source.policy
                ):
                    raise ConfigError(
                        f"its members have another kind of critic. {cure}",
                        key if changed else ("env",),
                    )
            PolicySource.from_json(state["home"]).check_same(
                island.policy_source, own.policy.model_fields_set, ("islands", island.name)
            )
        for mainland in self.mainlands:
            mainland.check_same_team(before, snapshot)
