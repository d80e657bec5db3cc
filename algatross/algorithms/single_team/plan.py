"""Checks a single team's config against its environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from algatross.algorithms.base import Plan
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.policy_mapping import (
    assign,
    find_learner,
    group_by_policy,
    resolve_teams,
)
from algatross.algorithms.learners.pretrained import explain_empty_warm_start, with_pretrained
from algatross.config.evolution import inherit
from algatross.config.goals import Objective, Reference
from algatross.config.learning import ROLLOUTS
from algatross.config.schema import Config, OtherLearner
from algatross.core.errors import ConfigError, Key
from algatross.core.spec import EnvSpec
from algatross.distributed.worker_context import WorkerContext
from algatross.evaluation import validation
from algatross.policies.front import Front, Slot
from algatross.policies.teams import Floats, Teams

TEAM = "team"
"""The name of the one mainland, whose front has one row."""
SETTINGS = (
    "policy",
    "opponents",
    "eval_opponents",
    "front.episodes",
    "reward",
    "team_reward",
    "teams",
)
"""The keys that every single team reads."""


@dataclass(frozen=True)
class SingleTeamPlan(Plan):
    """Says which learner trains which agents, and who plays the others."""

    assignments: tuple[Assignment, ...]
    seats: tuple[int, ...]
    """The indices of the agents that learn."""
    slots: tuple[Slot, ...]
    opponents: Mapping[int, Reference]
    """The opponents that stay fixed."""
    earlier: Mapping[int, str]
    """For each agent that is played by earlier snapshots, the policy that they are of."""
    eval_opponents: Mapping[int, Reference]
    objectives: Mapping[str, Objective]
    self_play: Mapping[int, Reference]
    """The whole entry of each agent in `earlier`, which may list other opponents too."""

    @property
    def policies(self) -> list[PolicyPlan]:
        """The policies of all the learners."""
        return [policy for assignment in self.assignments for policy in assignment.policies]

    def list_objectives(self) -> dict[str, dict[str, validation.ObjectiveSpec]]:
        return {TEAM: {x: validation.ObjectiveSpec(x, self.seats) for x in self.objectives}}

    def make_front(self, genomes: Sequence[Floats]) -> Front:
        """Return the learning agents as one unscored team, given each policy's genome."""
        source_ids = [
            next(i for i, p in enumerate(self.policies) if a in p.agents) for a in self.seats
        ]
        teams = Teams.of([genomes[number][None] for number in source_ids], source_ids)
        described = [policy.policy_source for policy in self.policies]
        return Front(self.slots, described, self.objectives, teams, np.zeros((1, 0)))


def plan_single_team(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> SingleTeamPlan:
    """Return the plan, or raise ConfigError for what is wrong."""
    find_learner(config.algorithm.name)
    validation.check_reward(spec, config.reward, ("reward",))
    meant = {name: each for name, each in config.opponents.items() if not _names_a_unit(each)}
    given = {name: each for name, each in meant.items() if not each.evolves}
    opponents = validation.resolve_fixed_references(spec, given, external_teams, ("opponents",))
    everyone = validation.map_references_to_agents(spec, meant, external_teams, ("opponents",))
    seats = tuple(a for a in range(len(spec.agents)) if a not in everyone)
    if not seats:
        raise ConfigError("no agent is left to learn. Remove an entry.", ("opponents",))
    unused = [f"opponents.{name}" for name in config.opponents if name not in meant]
    for name in config.eval_opponents:
        if set(validation.find_agents(spec, name, ("eval_opponents", name))) <= set(seats):
            unused.append(f"eval_opponents.{name}")
    fixed = validation.resolve_eval_references(spec, config, None, external_teams)
    assignments = tuple(
        replace(each, policies=with_pretrained(each.policies, config, spec, external_teams, TEAM))
        for each in _assign_learners(config, spec, seats)
    )
    if config.warm_start and all(p.inherited is None for x in assignments for p in x.policies):
        raise explain_empty_warm_start(external_teams)
    slots = validation.make_slots(spec, seats)
    objectives = {
        name: Objective(goal="max" if x >= 0 else "min") for name, x in config.reward.items()
    }
    earlier = {
        a: _find_earlier_policy(config, spec, a, x, assignments)
        for a, x in everyone.items()
        if x.evolves
    }
    if earlier:
        latest = config.coevolution.method == "latest"
        keys = ("method",) if latest else ("method", "exploration", "payoff_share")
        self_play = {"self_play", *(f"coevolution.{key}" for key in keys)}
    scores = {f"{TEAM}/best/{name}": objective.sign for name, objective in objectives.items()}
    read = {key for each in assignments for key in find_learner(each.algorithm).settings}
    used = {*SETTINGS, "learners", *(f"learner.{key}" for key in (*ROLLOUTS, *read))}
    return SingleTeamPlan(
        config,
        external_teams,
        worker_context,
        assignments,
        seats,
        slots,
        {a: each for a, each in opponents.items() if everyone[a] is each},
        earlier,
        {a: each for a, each in fixed.items() if a not in seats},
        objectives,
        {a: everyone[a] for a in earlier},
        scores=scores | {f"{slot.agent}/episode_return": 1 for slot in slots},
        used_settings=frozenset(used | (self_play if earlier else set())),
        unused_entries=tuple(unused),
    )


def _names_a_unit(reference: Reference) -> bool:
    return any(part.evolves and part.earlier is None for part in reference.parts)


def _assign_learners(
    config: Config, spec: EnvSpec, seats: tuple[int, ...]
) -> tuple[Assignment, ...]:
    """Return one assignment for the top-level algorithm, and one for each entry of `learners`."""
    owners: dict[int, str | None] = dict.fromkeys(seats)
    for name in sorted(config.learners, key=lambda each: each in spec.index):
        owners |= {
            a: name for a in validation.find_agents(spec, name, ("learners", name)) if a in seats
        }
    teams = resolve_teams(config, spec)
    assignments: list[Assignment] = []
    for owner in [None, *config.learners]:
        own = config.learners[owner] if owner else OtherLearner()
        agents = [a for a in seats if owners[a] == owner]
        if owner and not agents:
            message = f"'{owner}' is played by `opponents` or by other entries. Remove this one."
            raise ConfigError(message, ("learners", owner))
        if shared := sorted(own.learner.model_fields_set & set(ROLLOUTS)):
            message = "all learners play in the same worlds. Set this at the top level."
            raise ConfigError(message, ("learners", owner or "", "learner", shared[0]))
        if not agents:
            continue

        def key(*path: str, owner: str | None = owner, own: OtherLearner = own) -> Key:
            return ("learners", owner, *path) if owner and own.sets(path) else path

        merged, algorithm = (
            inherit(own, config, ("policy", "learner")),
            own.algorithm or config.algorithm,
        )
        share = merged.policy.share or find_learner(algorithm.name, key("algorithm")).share
        taken = [policy.name for each in assignments for policy in each.policies]
        groups = group_by_policy(spec, agents, share, taken, key("policy", "share"))
        pooling = own.team_reward or config.team_reward
        assignments.append(
            assign(
                algorithm,
                groups,
                spec,
                merged.policy,
                merged.learner,
                teams,
                pooling,
                config.seed,
                key,
            )
        )
    return tuple(assignments)


def _find_earlier_policy(
    config: Config,
    spec: EnvSpec,
    agent: int,
    reference: Reference,
    assignments: tuple[Assignment, ...],
) -> str:
    """Return the policy whose snapshots `reference` names."""
    key = ("opponents", next(name for name, each in config.opponents.items() if each is reference))
    reference, *others = (part for part in reference.parts if part.earlier is not None)
    if others:
        raise ConfigError("a list may have only one `earlier`. Remove the others.", key)
    named = validation.find_agents(spec, reference.earlier or "", key)
    policies = [p for each in assignments for p in each.policies if set(p.agents) & set(named)]
    if len(policies) != 1:
        raise ConfigError(
            f"'{reference.earlier}' has {len(policies)} policies. Name one agent that learns.",
            key,
        )
    if not policies[0].policy_source.policy.fits(
        spec.observation_spaces[agent], spec.action_spaces[agent]
    ):
        raise ConfigError(
            f"'{reference.earlier}' has other spaces than '{spec.agents[agent]}'. Name another.",
            key,
        )
    return policies[0].name
