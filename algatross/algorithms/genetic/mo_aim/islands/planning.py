"""Checks an island's config against its environment, before anything starts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from algatross.algorithms.genetic.mo_aim.islands import components
from algatross.algorithms.genetic.mo_aim.islands.base import IslandAlgorithm
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan, locate_setting
from algatross.algorithms.genetic.mo_aim.problem import Problem
from algatross.algorithms.genetic.mo_aim.roster import Roster, choose_uda
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.algorithms.learners.policy_mapping import (
    assign,
    find_learner,
    find_population_learner,
    make_learner,
)
from algatross.config.base import Component
from algatross.config.evolution import IslandSettings, inherit
from algatross.config.learning import PolicyConfig
from algatross.core.errors import ConfigError
from algatross.evaluation import validation
from algatross.policies.stacked import CPU, stacked_policy

_ALWAYS_USED = (
    *("islands", "warmup_iterations", "island_iterations", "archive", "archive_size"),
    *("descriptor", "fitness_episodes", "seats", "immigrants"),
    *(f"policy.{key}" for key in PolicyConfig.model_fields if key != "share"),
)


def plan_island(roster: Roster, name: str, number: int) -> IslandPlan:
    """Return the plan of one island, or raise ConfigError for what is wrong with it."""
    spec, own, agent_type = (
        roster.get_spec(name),
        roster.config.islands[name],
        roster.island_types[name],
    )
    config = inherit(own, _gather_defaults(roster, name), IslandSettings.model_fields)
    locate = partial(locate_setting, roster.config, "islands", name)
    cls = find_population_learner(config.algorithm.name, locate("algorithm"))
    validation.check_reward(spec, config.reward, ("islands", name, "reward"))

    config = components.fill_descriptor(config, spec)

    together = config.seats == "all" or (config.seats is None and not cls.local_critic)
    opponents = roster.resolve_opponents(("islands", name), own.opponents, spec.types[agent_type])
    # An agent that is given an opponent by its own name is never a candidate's.
    named = own.opponents.keys() - {agent_type}
    seats = [a for a in spec.types[agent_type] if spec.agents[a] not in named]
    if not seats or ((together or len(seats) == 1) and agent_type in own.opponents):
        raise ConfigError(
            f"the island's candidates play every '{agent_type}' themselves. Remove this entry.",
            ("islands", name, "opponents"),
        )
    playing = tuple(seats if together else seats[:1])
    teams = (playing, *((a,) for a in range(len(spec.agents)) if a not in playing))
    assignment = assign(
        config.algorithm,
        {name: playing},
        spec,
        config.policy,
        config.learner,
        teams,
        None,
        roster.config.seed,
        locate,
    )
    # A first genome is drawn by name. A type's islands share one, so that their weights can mix.
    (policy,) = assignment.policies
    by_type = replace(policy, policy_source=replace(policy.policy_source, name=agent_type))
    first = make_learner(replace(assignment, policies=(by_type,)), spec, CPU).networks()
    genome = torch.cat([weights[0] for weights in first.values()]).detach().numpy()
    actor_size = stacked_policy(policy.policy_source.policy).actor_size
    components.check_parts(config, spec, genome[:actor_size], locate)
    default = Choice(IslandAlgorithm, Component(name="qd_ppo"), ("uda",))
    return IslandPlan(
        name,
        number,
        config,
        agent_type,
        tuple(seats),
        opponents,
        policy.policy_source,
        assignment,
        genome,
        {name if key == agent_type else key: x.shape[1] for key, x in first.items()},
        actor_size,
        {
            "uda": choose_uda(roster.config, "islands", name, default),
            "udp": Choice(Problem, config.udp, locate("udp")),
        },
        absent=tuple(a for a in _list_absent(roster, name) if a != seats[0]),
    )


def list_island_settings(plan: IslandPlan, is_frozen: bool) -> set[str]:
    """Return the keys of the config that an island reads."""
    used = {*_ALWAYS_USED, *(() if is_frozen else plan.components["uda"].find_class().settings)}
    if "learner" in used:
        read = ("num_envs", "rollout_steps", *find_learner(plan.assignment.algorithm).settings)
        used = used - {"learner"} | {f"learner.{key}" for key in read}
    return used


def _list_absent(roster: Roster, island: str) -> Iterator[int]:
    """Yield the agents of each type that the even make-up of its nearest mainland leaves out."""
    for agent_type, agents in roster.get_spec(island).types.items():
        for mainland in roster.list_fielding(island, agent_type)[:1]:
            if own := roster.compositions[mainland]:
                yield from agents[own.even[own.types.index(agent_type)] :]


def _gather_defaults(roster: Roster, island: str) -> IslandSettings:
    """Return the top-level settings, under the `policy` and `learner` of the mainlands it feeds."""
    config, blocks = roster.config, {}
    fed = [
        x for x in roster.fed_mainlands if roster.island_types[island] in roster.find_team_types[x]
    ]
    for block in ("policy", "learner"):
        own = getattr(config.islands[island], block)
        passed: dict[str, Any] = {}
        for name in fed:
            settings = getattr(config.mainlands[name], block)
            for setting in sorted(settings.model_fields_set):
                value = getattr(settings, setting)
                wanted = getattr(own, setting) if setting in own.model_fields_set else value
                if passed.setdefault(setting, wanted) != value:
                    raise ConfigError(
                        f"this passes to the island '{island}', which has another value from "
                        "itself or from another mainland. Set it on the islands alone.",
                        ("mainlands", name, block, setting),
                    )
        blocks[block] = getattr(config, block).model_copy(update=passed)
    return config.model_copy(update=blocks)
