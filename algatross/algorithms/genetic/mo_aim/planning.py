"""Checks the config of a run that has mainlands against its environment, before anything starts."""

from collections.abc import Mapping

from algatross.algorithms.genetic.mo_aim.islands.planning import list_island_settings, plan_island
from algatross.algorithms.genetic.mo_aim.mainlands.planning import (
    list_fed_mainlands,
    list_mainland_settings,
    plan_mainland,
)
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.rivals import join_league, plan_leagues
from algatross.algorithms.genetic.mo_aim.roster import Roster
from algatross.algorithms.genetic.mo_aim.warm_start import apply_warm_start
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, describe_unknown
from algatross.core.spec import EnvSpec
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.sources import EnvSources
from algatross.evaluation.validation import check_utility
from algatross.policies.front import Front


def plan_archipelago(
    config: Config,
    sources: EnvSources,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
    *,
    has_islands: bool,
) -> ArchipelagoPlan:
    """Return the plan, or raise ConfigError for the first thing that is wrong."""
    fed = list_fed_mainlands(config) if has_islands else []
    roster = Roster(
        config, sources, external_teams, list(config.islands) if has_islands else [], fed
    )
    roster.check_names()
    roster.check_environments()
    names = [*roster.islands, *config.mainlands]
    strangers = [name for name in config.ray.units if name not in names]
    if strangers and has_islands:
        raise ConfigError(
            describe_unknown("unit", strangers[0], names), ("ray", "units", strangers[0])
        )

    islands = tuple(plan_island(roster, name, number) for number, name in enumerate(roster.islands))
    mainlands = tuple(plan_mainland(roster, name, islands) for name in config.mainlands)
    leagues = plan_leagues(roster, mainlands)
    mainlands = tuple(join_league(roster, each, leagues) for each in mainlands)
    units: list[IslandPlan | MainlandPlan] = [*islands, *mainlands]
    for unit in units:
        _check_components(unit, roster.get_spec(unit.name))
    used = {"ray", "mainlands", "opponents", "eval_opponents", "front", "udp", "composition"}
    used = used.union(
        *(list_island_settings(x, config.is_frozen) for x in islands),
        *map(list_mainland_settings, mainlands),
    )
    if leagues or config.coevolution.method == "latest":  # That is honoured by keeping no hall.
        used.add("coevolution" if leagues else "coevolution.method")
    unused = [f"ray.units.{name}" for name in strangers]
    unused += [
        f"mainlands.{each.name}.preference"
        for each in mainlands
        if each.config.preference is not None and not each.is_in_league
    ]
    if config.uda is None or any(unit.components["uda"].key == ("uda",) for unit in units):
        used.add("uda")
    plan = ArchipelagoPlan(
        config,
        external_teams,
        worker_context,
        islands,
        mainlands,
        leagues,
        scores=_list_scores(islands, mainlands),
        used_settings=frozenset(used),
        needs_state=any(map(_may_read_state, units)),
        unused_entries=tuple(unused),
        notes=tuple(
            note for each in mainlands for note in each.components["uda"].make().list_notes(each)
        ),
    )
    return apply_warm_start(plan) if config.warm_start else plan


def _check_components(unit: IslandPlan | MainlandPlan, spec: EnvSpec) -> None:
    """Construct each component once, so that a wrong class or parameter is found now."""
    made = {slot: choice.make() for slot, choice in unit.components.items()}
    for utility in made["udp"].utilities:
        check_utility(spec, utility, unit.components["udp"].key)
    if isinstance(unit, MainlandPlan):
        try:
            made["uda"].check(unit)
        except ConfigError as error:
            raise ConfigError(str(error), error.key or unit.components["uda"].key) from error


def _may_read_state(unit: IslandPlan | MainlandPlan) -> bool:
    """Built-in parts read the global state only in a centralised critic."""
    if unit.assignment and unit.assignment.algorithm != "ippo":
        return True
    return any(unit.components[slot].describe() for slot in ("uda", "udp"))


def _list_scores(
    islands: tuple[IslandPlan, ...], mainlands: tuple[MainlandPlan, ...]
) -> dict[str, int]:
    scores: dict[str, int] = {}
    for mainland in mainlands:
        best = {f"best/{name}": each.sign for name, each in mainland.config.objectives.items()}
        own = {"hypervolume": 1, "expected_utility": 1, "front_size": 1, **best}
        own |= {f"violation/{name}": -1 for name in mainland.config.constraints}
        own |= {"equilibrium_gain": -1} if mainland.is_in_league else {}
        scores |= {f"{mainland.name}/{name}": sign for name, sign in own.items()}
    return scores | {f"{x.name}/{kind}_fitness": 1 for x in islands for kind in ("best", "mean")}
