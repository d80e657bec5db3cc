"""Finds the mainlands that play against each other, and plans their leagues."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.genetic.mo_aim.roster import Roster
from algatross.coevolution.league import LeaguePlan
from algatross.coevolution.payoffs import Pairing, Side
from algatross.core.errors import ConfigError, describe_unknown
from algatross.core.seeding import derive
from algatross.evaluation import validation


def plan_leagues(roster: Roster, mainlands: Sequence[MainlandPlan]) -> tuple[LeaguePlan, ...]:
    """Return a league for each environment in which mainlands meet.

    Two mainlands are paired if they field different agents, and one of them trains against the
    other.
    """
    config = roster.config.coevolution
    by_task: dict[int, list[Pairing]] = {}
    for first, second in combinations(mainlands if config.method != "latest" else (), 2):
        spec = roster.get_spec(first.name)
        meet = second.name in _list_met(first) or first.name in _list_met(second)
        if meet and spec is roster.get_spec(second.name) and not {*first.seats} & {*second.seats}:
            seats = {*first.seats, *second.seats}
            others = [each.label for a, each in first.opponents.items() if a not in seats]
            seed = derive(first.config_hash, second.config_hash, others)
            pairing = Pairing(_make_side(first), _make_side(second), seed)
            by_task.setdefault(id(spec), []).append(pairing)
    return tuple(LeaguePlan(each, config, config.hall_size) for each in by_task.values())


def join_league(roster: Roster, plan: MainlandPlan, leagues: Sequence[LeaguePlan]) -> MainlandPlan:
    """Return a mainland's plan with its place in a league, if it has one."""
    pairs = [{x.first.name, x.second.name} for league in leagues for x in league.pairings]
    rivals = {name for pair in pairs if plan.name in pair for name in pair} - {plan.name}
    spec, judges = roster.get_spec(plan.name), {}
    shared = validation.keep_known(spec, roster.config, roster.config.eval_opponents)
    names = [*shared, *plan.config.eval_opponents]
    if all({*validation.find_agents(spec, name, ())} <= {*plan.seats} for name in names):
        judges = {
            a: part.mainland
            for a, reference in plan.opponents.items()
            for part in reversed(reference.parts)
            if part.evolves and part.mainland in rivals
        }
    meets_rivals = bool(rivals & _list_met(plan))
    return replace(plan, is_in_league=bool(rivals), meets_rivals=meets_rivals, judges=judges)


def _list_met(plan: MainlandPlan) -> set[str | None]:
    return {x.mainland for each in plan.opponents.values() for x in each.parts if x.evolves}


def _make_side(plan: MainlandPlan) -> Side:
    given, names, preference = plan.config.preference, list(plan.config.objectives), None
    key = ("mainlands", plan.name, "preference")
    if given is not None:
        for name in (name for name in given if name not in names):
            raise ConfigError(describe_unknown("objective", name, names), (*key, name))
        if not any(given.values()):
            raise ConfigError("a preference needs a weight above 0 for some objective.", key)
        preference = np.array([given.get(name, 0.0) for name in names])
    return Side(
        plan.name,
        plan.seats,
        plan.slots,
        range(len(plan.slots)),
        [source.policy for source in plan.sources],
        dict(zip(names, plan.objective_specs, strict=True)),
        plan.signs,
        preference,
    )
