"""Checks a `momappo` or `nsga2` config against its environment, before anything starts."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from algatross.algorithms.base import Plan, Trainer
from algatross.algorithms.genetic.mainlands import MainlandPlanner, MainlandTask
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.on_policy.learners import OnPolicyLearner
from algatross.algorithms.learners.policy_mapping import assign, find_learner, group_by_policy
from algatross.algorithms.learners.pretrained import nothing_inherited, with_pretrained
from algatross.config.evolution import inherit
from algatross.config.learning import ROLLOUTS
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.snapshot import Snapshot
from algatross.core.spec import EnvSpec
from algatross.distributed.executor import Executor
from algatross.distributed.worker_context import WorkerContext
from algatross.evaluation import validation
from algatross.policies.front import Front, PolicySource
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicySpec, Teams

if TYPE_CHECKING:
    from algatross.algorithms.baselines.search import Search
    from algatross.environments.runners import VecEnvCache

_WEIGHTS_PER_OBJECTIVE = 3


@dataclass(frozen=True)
class Lineup(MainlandTask):
    """A mainland whose teams have one genome for each policy, which several slots may share."""

    policies: tuple[PolicyPlan, ...]

    @property
    def members(self) -> list[int]:
        """The number of each slot's policy."""
        return [next(i for i, p in enumerate(self.policies) if a in p.agents) for a in self.seats]

    def fielded(self, teams: Teams) -> Front:
        """Teams of one genome per policy, seated in their slots and not yet scored."""
        objectives, source_ids = (
            self.config.objectives,
            [policy.policy_source for policy in self.policies],
        )
        scores = np.zeros((len(teams), len(objectives)))
        return Front(self.slots, source_ids, objectives, teams.members(self.members), scores)


@dataclass(frozen=True)
class Sweep(Lineup):
    assignment: Assignment
    lanes: int
    """The weight vectors that train at once."""


@dataclass(frozen=True)
class SearchPlan(Plan):
    """What the two baselines have in common. Each says how it searches one mainland."""

    mainlands: tuple[Lineup, ...]

    def __post_init__(self) -> None:
        policies = [policy for each in self.mainlands for policy in each.policies]
        if self.config.warm_start and all(policy.inherited is None for policy in policies):
            raise nothing_inherited(self.external_teams)

    @abstractmethod
    def search(self, mainland: Lineup, worlds: "VecEnvCache") -> "Search": ...

    def start(self, executor: Executor) -> Trainer:
        from algatross.algorithms.baselines.search import SearchServer

        return self.start_one(SearchServer, executor)

    def scores(self) -> dict[str, int]:
        return {name: sign for each in self.mainlands for name, sign in each.scores().items()}

    def used_settings(self) -> set[str]:
        return {"mainlands", "opponents", "eval_opponents", "front"}

    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        if list(self.config.mainlands) != list(snapshot.mainlands):
            saved = ", ".join(snapshot.mainlands)
            raise ConfigError(f"the run's are {saved}. {FIXED_ON_RESUME}", ("mainlands",))
        for mainland in self.mainlands:
            mainland.check_same_team(before, snapshot)
            front = Front.from_record(snapshot.mainlands[mainland.name])
            own = self.config.mainlands[mainland.name].policy.model_fields_set
            unit = ("mainlands", mainland.name)
            if front.teams.source_ids[0].tolist() != mainland.members:
                raise ConfigError(
                    f"the teams of '{mainland.name}' have the policies "
                    f"{', '.join(each.name for each in front.sources)}. {FIXED_ON_RESUME}",
                    (*(unit if "share" in own else ()), "policy", "share"),
                )
            for policy_source, policy in zip(front.sources, mainland.policies, strict=True):
                policy_source.check_same(policy.policy_source, own, unit)


class NSGA2Plan(SearchPlan):
    def search(self, mainland: Lineup, worlds: "VecEnvCache") -> "Search":
        from algatross.algorithms.baselines.nsga2 import Evolution

        return Evolution(self, mainland, worlds)

    def used_settings(self) -> set[str]:
        actor = ("hidden", "activation", "actor", "normalise_observations", "share")
        own = {"mainland_iterations", "n_teams", "selection", "variation"}
        return super().used_settings() | own | {f"policy.{key}" for key in actor}


class MOMAPPOPlan(SearchPlan):
    def search(self, mainland: Lineup, worlds: "VecEnvCache") -> "Search":
        from algatross.algorithms.genetic.mo_aim.mainlands.weight_sweep import WeightSweep

        return WeightSweep(self, mainland, worlds)

    def used_settings(self) -> set[str]:
        used = super().used_settings() | {"policy", "team_reward", "selection.episodes"}
        settings = (*ROLLOUTS, *find_learner(self.config.sweep_algorithm).settings)
        used |= {"sweep_algorithm", *(f"learner.{key}" for key in settings)}
        if any(len(mainland.objective_specs) > 1 for mainland in self.mainlands):
            used |= {"weights", "n_weights"}
            used |= {"ols_interval_epochs"} if self.config.weights == "ols" else set()
        return used

    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        if before.sweep_algorithm != self.config.sweep_algorithm:
            message = f"the run's is {before.sweep_algorithm}. {FIXED_ON_RESUME}"
            raise ConfigError(message, ("sweep_algorithm",))
        super().check_continues(before, snapshot)
        for mainland in self.mainlands:
            assert isinstance(mainland, Sweep)
            name, objectives = mainland.name, mainland.config.objectives
            if list(objectives.items()) != list(before.mainlands[name].objectives.items()):
                raise ConfigError(
                    f"each team has been trained on its own mix of these. {FIXED_ON_RESUME}",
                    ("mainlands", name, "objectives"),
                )
            old = inherit(before.mainlands[name], before, ["learner"]).learner
            if old.critic_values != mainland.config.learner.critic_values:
                message = (
                    f"the critics of '{name}' value the {old.critic_values}. {FIXED_ON_RESUME}"
                )
                raise ConfigError(message, ("learner", "critic_values"))
            if (lanes := len(snapshot.mainlands[name].arrays["teams.ids"])) != mainland.lanes:
                raise ConfigError(f"'{name}' trains {lanes}. {FIXED_ON_RESUME}", ("n_weights",))


def plan_nsga2(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> SearchPlan:
    planner = _Planner(config, spec, external_teams)
    planner.check_units("nsga2", ["mainlands"])
    return NSGA2Plan(
        config, external_teams, worker_context, tuple(map(planner.lineup, config.mainlands))
    )


def plan_momappo(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> SearchPlan:
    planner = _Planner(config, spec, external_teams)
    planner.check_units("momappo", ["mainlands"])
    return MOMAPPOPlan(
        config, external_teams, worker_context, tuple(map(planner.sweep, config.mainlands))
    )


class _Planner(MainlandPlanner):
    def lineup(self, name: str) -> Lineup:
        task, spec, policies = self.task(name), self.spec, []
        for group, agents in self._groups(task).items():
            spaces = spec.observation_spaces[agents[0]], spec.action_spaces[agents[0]]
            described = PolicySpec.of(*spaces, task.config.policy, "actor")
            try:
                policy_source = PolicySource(group, described, stacked_policy(described).layout)
            except ConfigError as error:
                raise ConfigError(str(error), self.key(name, "policy", *error.key)) from error
            policies.append(PolicyPlan(policy_source, agents, validation.get_type(spec, agents[0])))
        count = task.config.n_teams
        return Lineup(
            **vars(task),
            policies=with_pretrained(policies, self.config, spec, self.external_teams, name, count),
        )

    def sweep(self, name: str) -> Sweep:
        task, config = self.task(name), self.config
        objectives = len(task.objective_specs)
        lanes = config.n_weights or _WEIGHTS_PER_OBJECTIVE * objectives
        # Under `ols` the extremes keep training, so a corner needs a place beside them.
        if objectives > 1 and lanes < (least := objectives + (config.weights == "ols")):
            raise ConfigError(
                f"'{name}' has {objectives} objectives, so `weights: {config.weights}` needs at "
                f"least {least} weight vectors. Raise this.",
                ("n_weights",),
            )
        cls = find_learner(config.sweep_algorithm, ("sweep_algorithm",))
        if not issubclass(cls, OnPolicyLearner):
            raise ConfigError(
                "this must be on-policy: mappo, ippo, happo, hatrpo or haa2c.", ("sweep_algorithm",)
            )
        others = ((a,) for a in range(len(self.spec.agents)) if a not in task.seats)
        assignment = assign(
            config.sweep_algorithm,
            self._groups(task, cls.share),
            self.spec,
            task.config.policy,
            task.config.learner,
            (task.seats, *others),
            config.team_reward,
            config.seed,
            lambda *path: self.key(name, *path),
        )
        policies = with_pretrained(
            assignment.policies, config, self.spec, self.external_teams, name
        )
        assignment = replace(assignment, policies=policies)
        return Sweep(
            **vars(task),
            policies=assignment.policies,
            assignment=assignment,
            lanes=lanes if objectives > 1 else 1,
        )

    def _groups(self, task: MainlandTask, share: str = "type") -> dict[str, tuple[int, ...]]:
        key = self.key(task.name, "policy", "share")
        return group_by_policy(self.spec, task.seats, task.config.policy.share or share, [], key)
