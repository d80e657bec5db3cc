"""A plain learner's config, checked against its environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from algatross.algorithms.on_policy.checks import checked_policy
from algatross.algorithms.placement import Inline
from algatross.algorithms.trainer import Plan, Trainer
from algatross.config.goals import Objective, Reference
from algatross.config.schema import Config
from algatross.environments.spec import EnvSpec
from algatross.errors import ConfigError
from algatross.evaluation import rules
from algatross.processes import Surroundings
from algatross.runs.fronts import Front, Home, Slot
from algatross.runs.snapshot import Snapshot

TEAM = "team"
"""The name of the one mainland, whose front has one row."""


@dataclass(frozen=True)
class PolicyPlan:
    """One network, and the agents that share it."""

    home: Home
    agents: tuple[int, ...]
    type: str


@dataclass(frozen=True)
class LearnerPlan(Plan):
    policies: tuple[PolicyPlan, ...]
    seats: tuple[int, ...]
    """The agents that learn."""
    slots: tuple[Slot, ...]
    opponents: Mapping[int, Reference]
    eval_opponents: Mapping[int, Reference]
    teams: tuple[tuple[int, ...], ...]
    objectives: Mapping[str, Objective]

    def start(self, placement: Inline) -> Trainer:
        from algatross.algorithms.plain.trainer import LearnerServer

        gpus = min(self.gpus(placement), 1)
        cpus = min(self.config.threads, placement.cpus())
        return placement.start(LearnerServer, self, "cuda" if gpus else "cpu", cpus=cpus, gpus=gpus)

    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        agents = [slot["agent"] for slot in snapshot.mainlands[TEAM].state["slots"]]
        names = [policy.home.name for policy in self.policies]
        if agents != [slot.agent for slot in self.slots] or names != list(snapshot.islands):
            raise ConfigError(
                f"the run trains {', '.join(agents)} with the policies "
                f"{', '.join(snapshot.islands)}. That cannot change on a resume.",
                ("env",) if self.config.opponents == before.opponents else ("opponents",),
            )
        for policy in self.policies:
            saved = Home.from_json(snapshot.islands[policy.home.name].state["home"])
            saved.check_same(policy.home, (), ())


def plan_learner(
    config: Config, spec: EnvSpec, guests: Mapping[str, Front], surroundings: Surroundings
) -> LearnerPlan:
    for utility in config.reward:
        rules.check_utility(spec, utility, ("reward", utility))
    if not any(config.reward.values()):
        raise ConfigError("every weight is 0, so nothing would be learnt.", ("reward",))
    opponents = rules.fixed_references(spec, config.opponents, guests, ("opponents",))
    seats = tuple(a for a in range(len(spec.agents)) if a not in opponents)
    if not seats:
        raise ConfigError("no agent is left to learn. Remove an entry.", ("opponents",))
    rules.check_not_seated(spec, config.eval_opponents, seats, ("eval_opponents",))
    fixed = rules.eval_references(spec, config, TEAM, guests)

    policies: list[PolicyPlan] = []
    for kind, positions in spec.types.items():
        if agents := tuple(a for a in positions if a in seats):
            cells = len(agents) * config.learner.num_envs
            described, policy = checked_policy(
                spec, agents[0], config.policy, config.learner, cells, lambda *key: key
            )
            name = _folder_name(kind, [each.home.name for each in policies])
            policies.append(PolicyPlan(Home(name, described, policy.layout), agents, kind))
    return LearnerPlan(
        config,
        guests,
        surroundings,
        tuple(policies),
        seats,
        rules.slots_of(spec, seats),
        opponents,
        {a: each for a, each in fixed.items() if a not in seats},
        _teams(config, spec),
        {
            name: Objective(goal="max" if weight >= 0 else "min")
            for name, weight in config.reward.items()
        },
    )


def _teams(config: Config, spec: EnvSpec) -> tuple[tuple[int, ...], ...]:
    """Agents by team. Those that no team names make one more."""
    teams: list[tuple[int, ...]] = []
    for number, names in enumerate(config.teams):
        key = ("teams", number)
        team = sorted({a for name in names for a in rules.positions_of(spec, name, key)})
        if twice := [a for a in team if any(a in other for other in teams)]:
            raise ConfigError(f"'{spec.agents[twice[0]]}' is in two teams. Keep it in one.", key)
        teams.append(tuple(team))
    rest = tuple(a for a in range(len(spec.agents)) if not any(a in team for team in teams))
    return (*teams, rest) if rest else tuple(teams)


def _folder_name(name: str, taken: list[str]) -> str:
    """An environment's name for an agent may hold anything."""
    safe = re.sub(r"[^\w-]", "_", name)[:50] or "_"
    while safe.casefold() in map(str.casefold, taken):
        safe += "_"
    return safe
