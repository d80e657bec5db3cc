"""A warm start of MO-AIM: another run's members and teams, given homes in this one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.learners.pretrained import (
    convert_genome,
    mismatch,
    nothing_inherited,
    slot_for,
)
from algatross.policies.front import Front, PolicySource
from algatross.policies.teams import Floats, Teams
from algatross.runs.warm_start import pretrained_fronts


def apply_warm_start(plan: ArchipelagoPlan) -> ArchipelagoPlan:
    """Units take from their namesakes. One that has none takes from all that fit it."""
    archives, fronts = (
        pretrained_fronts(plan.external_teams, "islands"),
        pretrained_fronts(plan.external_teams, "mainlands"),
    )
    islands = tuple(_island(each, archives, list(fronts.values())) for each in plan.islands)
    for kind in dict.fromkeys(each.type for each in islands):
        own = [each for each in islands if each.type == kind]
        offered = [x for f in [*archives.values(), *fronts.values()] for x in _members(f, kind)]
        if offered and all(each.inherited is None for each in own):
            raise mismatch(offered[0][1], own[0].policy_source) or nothing_inherited(
                plan.external_teams
            )
    if all(each.inherited is None for each in islands):
        raise nothing_inherited(plan.external_teams)
    mainlands = tuple(_mainland(each, islands, fronts) for each in plan.mainlands)
    return replace(plan, islands=islands, mainlands=mainlands)


def _members(front: Front, kind: str) -> Iterator[tuple[Floats, PolicySource]]:
    slots = [number for number, slot in enumerate(front.slots) if slot.type == kind]
    for genomes, source_ids in zip(front.teams.genomes, front.teams.source_ids, strict=True):
        yield from ((genomes[slot], front.sources[source_ids[slot]]) for slot in slots)


def _island(island: IslandPlan, archives: dict[str, Front], fronts: list[Front]) -> IslandPlan:
    def fitting(front: Front) -> list[tuple[Floats, PolicySource]]:
        fit = {
            policy_source.name
            for policy_source in front.sources
            if not mismatch(policy_source, island.policy_source)
        }
        return [each for each in _members(front, island.type) if each[1].name in fit]

    namesake = fitting(archives[island.name]) if island.name in archives else []
    pools = [namesake] if namesake else [*map(fitting, [*archives.values(), *fronts])]
    genomes: dict[bytes, Floats] = {}
    for genome, policy_source in (each for row in zip_longest(*pools) for each in row if each):
        if len(genomes) < max(len(namesake), 4 * island.config.archive_size):
            own = convert_genome(genome, policy_source, island.policy_source, island.initial_genome)
            genomes.setdefault(own[: island.actor_size].tobytes(), own)
    return replace(island, inherited=np.stack(list(genomes.values())) if genomes else None)


def _mainland(
    mainland: MainlandPlan, islands: Sequence[IslandPlan], fronts: dict[str, Front]
) -> MainlandPlan:
    types = [slot.type for slot in mainland.slots]
    whole = {name: x for name, x in fronts.items() if {s.type for s in x.slots} >= set(types)}
    width = max(
        len(islands[i].initial_genome) for own in mainland.source_islands.values() for i in own
    )
    source_ids, genomes = [], []
    for front in [whole[mainland.name]] if mainland.name in whole else whole.values():
        slots = [
            slot_for(front, slot.agent, slot.type, types[:number].count(slot.type))
            for number, slot in enumerate(mainland.slots)
        ]
        for members, origins in zip(front.teams.genomes, front.teams.source_ids, strict=True):
            olds = [front.sources[origins[slot]] for slot in slots]
            news = [
                _new_home(old, [islands[i] for i in mainland.source_islands[kind]])
                for old, kind in zip(olds, types, strict=True)
            ]
            source_ids.append([new.number for new in news])
            team = [
                convert_genome(members[slot], old, new.policy_source, new.initial_genome)
                for slot, old, new in zip(slots, olds, news, strict=True)
            ]
            genomes.append([np.pad(genome, (0, width - len(genome))) for genome in team])
    if not source_ids:
        return mainland
    teams = Teams(np.arange(len(source_ids)), np.array(source_ids), np.array(genomes))
    return replace(mainland, inherited=teams)


def _new_home(old: PolicySource, source_islands: Sequence[IslandPlan]) -> IslandPlan:
    return min(
        source_islands,
        key=lambda each: (bool(mismatch(old, each.policy_source)), each.name != old.name),
    )
