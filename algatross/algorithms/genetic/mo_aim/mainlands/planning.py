"""Checks a mainland's config against its environment, before anything starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.scalarisers import Scalariser
from algatross.algorithms.genetic.mo_aim.migration import Migration
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan, MainlandPlan, locate_setting
from algatross.algorithms.genetic.mo_aim.problem import Problem
from algatross.algorithms.genetic.mo_aim.roster import Roster, choose_uda
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.algorithms.genetic.mo_aim.topology import Topology
from algatross.algorithms.genetic.selection import Selection
from algatross.algorithms.genetic.variation import Variation
from algatross.algorithms.learners.assignment import PolicyPlan
from algatross.algorithms.learners.policy_mapping import (
    assign,
    find_learner,
    find_population_learner,
    group_by_policy,
)
from algatross.algorithms.learners.pretrained import with_pretrained
from algatross.config import registry
from algatross.config.base import Component
from algatross.config.evolution import MainlandConfig, MainlandSettings, inherit
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.core.seeding import derive
from algatross.evaluation import validation
from algatross.evaluation.make_up import list_absent
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.policies.front import PolicySource
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicySpec

_ACTOR_SETTINGS = ("hidden", "activation", "actor", "normalise_observations", "share")


def choose_mainland_uda(config: Config, name: str) -> Choice:
    """Return a mainland's algorithm. If no `uda` is for it, that follows from `algorithm`."""
    if config.algorithm.name == "moaim":
        named = Component(name="nsga2" if config.is_frozen else "refined_nsga2")
        default = Choice(MainlandAlgorithm, named, ("algorithm",))
    else:
        is_built_in = registry.is_built_in("uda", config.algorithm.name)
        slot: registry.ComponentSlot = "uda" if is_built_in else "algorithm"
        default = Choice(MainlandAlgorithm, config.algorithm, ("algorithm",), slot)
    return choose_uda(config, "mainlands", name, default)


def list_fed_mainlands(config: Config) -> list[str]:
    """Return the names of the mainlands whose algorithms take migrants."""
    classes = {name: choose_mainland_uda(config, name).find_class() for name in config.mainlands}
    return [name for name, cls in classes.items() if cls.islands != "unused"]


def plan_mainland(roster: Roster, name: str, islands: Sequence[IslandPlan]) -> MainlandPlan:
    """Return the plan of one mainland, or raise ConfigError for what is wrong with it."""
    spec, own, key = roster.get_spec(name), roster.config.mainlands[name], ("mainlands", name)
    config = inherit(own, roster.config, MainlandSettings.model_fields)
    seats = tuple(sorted(a for kind in roster.find_team_types[name] for a in spec.types[kind]))
    objectives = validation.resolve_objectives(spec, config.objectives, seats, (*key, "objectives"))
    constraints = validation.resolve_constraints(spec, config, seats, key)
    _check_reference_point(own, key)
    _check_shaping(roster, name, config)
    for block in ("opponents", "eval_opponents"):
        validation.check_not_seated(spec, getattr(own, block), seats, (*key, block))
    opponents = roster.resolve_opponents(key, own.opponents, seats)
    fixed = validation.resolve_eval_references(spec, roster.config, name, roster.external_teams)
    fixed = {a: each for a, each in fixed.items() if a not in seats}

    composition = roster.compositions[name]
    seed, episodes = derive(roster.config.seed, name, "front"), config.front.episodes
    eval_opponents = validation.resolve_opponents(fixed, roster.external_teams)
    config_hash = derive(
        seed,
        [each.label for each in fixed.values()],
        [(label, each.model_dump()) for label, each in config.objectives.items()],
        roster.config.get_env(key).model_dump(mode="json", exclude={"workers"}),
        episodes,
        config.reference_point is not None,
        *((label, each.model_dump()) for label, each in config.constraints.items()),
        *([config.composition.model_dump()] if config.composition else []),
    )
    plan = MainlandPlan(
        name,
        config,
        roster.config,
        seats,
        validation.make_slots(spec, seats),
        objectives,
        constraints,
        {a: each for a, each in opponents.items() if a not in seats},
        EvalTask(
            RolloutSpec(
                seats, eval_opponents, episodes, seed, absent=list_absent(composition, seats)
            ),
            objectives + constraints,
            step_limit=config.front.steps,
        ),
        config_hash,
        _choose_components(roster.config, name, config),
        spec.max_steps,
        composition=composition,
    )
    if name not in roster.fed_mainlands:
        return _add_policies(roster, plan)
    for agent_type in roster.find_team_types[name]:
        if not any(island.type == agent_type for island in islands):
            raise ConfigError(
                f"no island plays '{agent_type}', so its teams cannot be filled. Add one with "
                f"`plays: {agent_type}`, or leave that type out of `team`.",
                (*key, "team"),
            )
    for island in islands if config.topology.credit != "rank" else ():
        for utility in island.config.reward if island.type in roster.find_team_types[name] else ():
            if utility not in spec.utilities:
                raise ConfigError(
                    f"this needs the reward of the island '{island.name}', and the task of "
                    f"'{name}' has no utility '{utility}'. Use rank.",
                    plan.locate("topology", "credit"),
                )
    return replace(plan, islands=islands)


def list_mainland_settings(plan: MainlandPlan) -> set[str]:
    """Return the keys of the config that a mainland reads."""
    used = plan.components["uda"].make().list_settings(plan) | {"selection.episodes"}
    if plan.islands:
        used |= {"n_teams", "migration", "topology"}
        used |= {"island_share"} if plan.run_config.epoch_steps else set()
    else:
        used |= {"policy"} if plan.assignment else {f"policy.{key}" for key in _ACTOR_SETTINGS}
    if "selection" in used:
        used.add("selection.elite_fraction")
    if "variation" in used and plan.searched_composition:
        used.add("variation.make_up")
    for slot in used & {"selection", "variation", "migration", "topology"}:
        keys = ("name", "params", *plan.components[slot].find_class().settings)
        used = used - {slot} | {f"{slot}.{key}" for key in keys}
    if "learner" in used:
        learner = find_learner(plan.assignment.algorithm if plan.assignment else "ippo")
        keys = ("num_envs", "rollout_steps", *learner.settings)
        used = used - {"learner"} | {"team_reward", "shaping", *(f"learner.{key}" for key in keys)}
    return used


def _choose_components(run: Config, name: str, config: MainlandConfig) -> dict[str, Choice]:
    locate, uda = partial(locate_setting, run, "mainlands", name), choose_mainland_uda(run, name)
    scalariser = config.scalariser or Component(name=uda.find_class().scalariser)
    choices = {
        "uda": uda,
        "udp": Choice(Problem, config.udp, locate("udp")),
        "scalariser": Choice(Scalariser, scalariser, locate("scalariser")),
    }
    for base in (Selection, Variation, Topology, Migration):
        is_own = run.mainlands[name].sets((base.slot, "name"))
        key = locate(base.slot, "name" if is_own else "params")[:-1]
        choices[base.slot] = Choice(base, getattr(config, base.slot), key)
    return _freeze(choices) if run.is_frozen else choices


def _freeze(choices: dict[str, Choice]) -> dict[str, Choice]:
    """Return the components that change no weight, or raise ConfigError if others were named."""
    uda, variation = choices["uda"], choices["variation"]
    for choice, allowed in ((uda, ["nsga2"]), (variation, ["crossover_mutation", "swap"])):
        if choice.named.name.lower() not in allowed:
            raise ConfigError(
                f"'{choice.named.name}' may change weights, which `warm_start.frozen` forbids. "
                f"Use {allowed[-1]}.",
                choice.key,
            )
    return choices | {"variation": Choice(Variation, Component(name="swap"), variation.key)}


def _add_policies(roster: Roster, plan: MainlandPlan) -> MainlandPlan:
    """Give a mainland that no island feeds the policies of its own."""
    config, spec, uda = roster.config, roster.get_spec(plan.name), plan.components["uda"]
    cls = uda.find_class()
    if cls.islands == "needed":
        raise ConfigError(f"{uda.named} needs islands. Use it with `algorithm: moaim`.", uda.key)

    def group_agents(share: str) -> dict[str, tuple[int, ...]]:
        key = plan.locate("policy", "share")
        return group_by_policy(spec, plan.seats, plan.config.policy.share or share, [], key)

    warm = partial(with_pretrained, config=config, spec=spec, mainland=plan.name)
    warm = partial(warm, external_teams=roster.external_teams)
    if cls.learner_key is None:
        actors = _plan_actors(roster, plan, group_agents("type"))
        return replace(plan, policies=warm(actors, count=plan.config.n_teams))
    algorithm = getattr(config, cls.learner_key)
    learner = find_population_learner(algorithm.name, (cls.learner_key,))
    assignment = assign(
        algorithm,
        group_agents(learner.share),
        spec,
        plan.config.policy,
        plan.config.learner,
        (plan.seats, *((a,) for a in plan.opponents)),
        config.team_reward,
        config.seed,
        lambda *path: (
            (cls.learner_key, *path[1:]) if path[:1] == ("algorithm",) else plan.locate(*path)
        ),
    )
    assignment = replace(assignment, policies=warm(assignment.policies))
    return replace(plan, policies=assignment.policies, assignment=assignment)


def _plan_actors(
    roster: Roster, plan: MainlandPlan, groups: Mapping[str, tuple[int, ...]]
) -> list[PolicyPlan]:
    spec, policies = roster.get_spec(plan.name), []
    for name, agents in groups.items():
        spaces = spec.observation_spaces[agents[0]], spec.action_spaces[agents[0]]
        policy = PolicySpec.of(*spaces, plan.config.policy, "actor")
        try:
            source = PolicySource(name, policy, stacked_policy(policy).layout)
        except ConfigError as error:
            raise ConfigError(str(error), plan.locate("policy", *error.key)) from error
        policies.append(PolicyPlan(source, agents, validation.get_type(spec, agents[0])))
    return policies


def _check_shaping(roster: Roster, name: str, config: MainlandConfig) -> None:
    """A top-level entry may be for another mainland's type, but it must be for some mainland's."""
    key = locate_setting(roster.config, "mainlands", name, "shaping")
    names = [name] if key[0] == "mainlands" else list(roster.config.mainlands)
    types = [kind for each in names for kind in roster.find_team_types[each]]
    for kind, weights in config.shaping.items():
        if kind not in types:
            raise ConfigError(describe_unknown("agent type of the team", kind, types), (*key, kind))
        for utility in weights if kind in roster.find_team_types[name] else ():
            validation.check_utility(roster.get_spec(name), utility, (*key, kind, utility))


def _check_reference_point(config: MainlandConfig, key: Key) -> None:
    if config.reference_point is None:
        return
    for name in config.reference_point:
        if name not in config.objectives:
            message = describe_unknown("objective", name, config.objectives)
            raise ConfigError(message, (*key, "reference_point", name))
    if missing := [name for name in config.objectives if name not in config.reference_point]:
        raise ConfigError(
            f"it needs a value for every objective. Add {', '.join(missing)}.",
            (*key, "reference_point"),
        )
