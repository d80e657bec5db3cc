"""A warm start of MO-AIM: another run's members and teams, given homes in this one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.inheritance import mismatch, nothing_inherited, slot_for, transplanted
from algatross.policies.teams import Floats, Teams
from algatross.runs.fronts import Front, Home
from algatross.runs.warm_start import ancestors


def settled(plan: ArchipelagoPlan) -> ArchipelagoPlan:
    """Units take from their namesakes. One that has none takes from all that fit it."""
    archives, fronts = ancestors(plan.guests, "islands"), ancestors(plan.guests, "mainlands")
    islands = tuple(_island(each, archives, list(fronts.values())) for each in plan.islands)
    for kind in dict.fromkeys(each.type for each in islands):
        own = [each for each in islands if each.type == kind]
        offered = [x for f in [*archives.values(), *fronts.values()] for x in _members(f, kind)]
        if offered and all(each.inherited is None for each in own):
            raise mismatch(offered[0][1], own[0].home) or nothing_inherited(plan.guests)
    if all(each.inherited is None for each in islands):
        raise nothing_inherited(plan.guests)
    mainlands = tuple(_mainland(each, islands, fronts) for each in plan.mainlands)
    return replace(plan, islands=islands, mainlands=mainlands)


def _members(front: Front, kind: str) -> Iterator[tuple[Floats, Home]]:
    slots = [number for number, slot in enumerate(front.slots) if slot.type == kind]
    for genomes, homes in zip(front.teams.genomes, front.teams.homes, strict=True):
        yield from ((genomes[slot], front.homes[homes[slot]]) for slot in slots)


def _island(island: IslandPlan, archives: dict[str, Front], fronts: list[Front]) -> IslandPlan:
    def fitting(front: Front) -> list[tuple[Floats, Home]]:
        fit = {home.name for home in front.homes if not mismatch(home, island.home)}
        return [each for each in _members(front, island.type) if each[1].name in fit]

    namesake = fitting(archives[island.name]) if island.name in archives else []
    pools = [namesake] if namesake else [*map(fitting, [*archives.values(), *fronts])]
    genomes: dict[bytes, Floats] = {}
    for genome, home in (each for row in zip_longest(*pools) for each in row if each):
        if len(genomes) < max(len(namesake), 4 * island.config.archive_size):
            own = transplanted(genome, home, island.home, island.founder)
            genomes.setdefault(own[: island.actor_size].tobytes(), own)
    return replace(island, inherited=np.stack(list(genomes.values())) if genomes else None)


def _mainland(
    mainland: MainlandPlan, islands: Sequence[IslandPlan], fronts: dict[str, Front]
) -> MainlandPlan:
    types = [slot.type for slot in mainland.slots]
    whole = {name: x for name, x in fronts.items() if {s.type for s in x.slots} >= set(types)}
    width = max(len(islands[i].founder) for own in mainland.feeders.values() for i in own)
    homes, genomes = [], []
    for front in [whole[mainland.name]] if mainland.name in whole else whole.values():
        slots = [
            slot_for(front, slot.agent, slot.type, types[:number].count(slot.type))
            for number, slot in enumerate(mainland.slots)
        ]
        for members, origins in zip(front.teams.genomes, front.teams.homes, strict=True):
            olds = [front.homes[origins[slot]] for slot in slots]
            news = [
                _new_home(old, [islands[i] for i in mainland.feeders[kind]])
                for old, kind in zip(olds, types, strict=True)
            ]
            homes.append([new.number for new in news])
            team = [
                transplanted(members[slot], old, new.home, new.founder)
                for slot, old, new in zip(slots, olds, news, strict=True)
            ]
            genomes.append([np.pad(genome, (0, width - len(genome))) for genome in team])
    if not homes:
        return mainland
    teams = Teams(np.arange(len(homes)), np.array(homes), np.array(genomes))
    return replace(mainland, inherited=teams)


def _new_home(old: Home, feeders: Sequence[IslandPlan]) -> IslandPlan:
    return min(feeders, key=lambda each: (bool(mismatch(old, each.home)), each.name != old.name))
