"""Gives another run's members and teams to the islands and mainlands of this one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product, zip_longest

import numpy as np

from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.learners.assignment import PolicyPlan
from algatross.algorithms.learners.pretrained import (
    convert_genome,
    explain_empty_warm_start,
    find_mismatch,
    find_slot,
)
from algatross.core.errors import ConfigError
from algatross.policies.front import Front, PolicySource
from algatross.policies.teams import Floats, Teams
from algatross.runs.warm_start import pretrained_fronts

_Member = tuple[Floats, PolicySource]


def apply_warm_start(plan: ArchipelagoPlan) -> ArchipelagoPlan:
    """Have each unit take from the one of the same name, or else from all that fit it.

    A mainland that has no islands has already been given its policies' first weights.
    """
    archives = pretrained_fronts(plan.external_teams, "islands")
    fronts = pretrained_fronts(plan.external_teams, "mainlands")
    islands = tuple(_fill_island(each, archives, list(fronts.values())) for each in plan.islands)
    for agent_type in dict.fromkeys(island.type for island in islands):
        own = [island for island in islands if island.type == agent_type]
        everything = [*archives.values(), *fronts.values()]
        offered = [source for x in everything for _, source in _iterate_members(x, agent_type)]
        if offered and all(island.inherited is None for island in own):
            error = find_mismatch(offered[0], own[0].policy_source)
            raise error or explain_empty_warm_start(plan.external_teams)
    inherited = [policy.inherited for mainland in plan.mainlands for policy in mainland.policies]
    if all(each is None for each in [*inherited, *(island.inherited for island in islands)]):
        raise explain_empty_warm_start(plan.external_teams)
    units: list[IslandPlan | PolicyPlan] = [
        *islands,
        *(policy for mainland in plan.mainlands for policy in mainland.policies),
    ]
    for unit in (x for x in units if x.inherited is None and plan.config.is_frozen):
        raise ConfigError(
            f"that run has no policy for the type '{unit.type}' that fits '{unit.name}', and none "
            "could be trained. Name another run, or leave that type out.",
            ("warm_start", "frozen"),
        )
    mainlands = tuple(
        _fill_mainland(each, fronts) if each.islands else each for each in plan.mainlands
    )
    return replace(plan, islands=islands, mainlands=mainlands)


def _iterate_members(front: Front, agent_type: str) -> Iterator[_Member]:
    slots = [number for number, slot in enumerate(front.slots) if slot.type == agent_type]
    teams = front.teams
    for row, slot in product(range(len(teams)), slots):
        if teams.present is None or teams.present[row, slot]:
            yield teams.genomes[row, slot], front.sources[teams.source_ids[row, slot]]


def _fill_island(
    island: IslandPlan, archives: Mapping[str, Front], fronts: list[Front]
) -> IslandPlan:
    def list_fitting(front: Front) -> list[_Member]:
        fit = {x.name for x in front.sources if not find_mismatch(x, island.policy_source)}
        return [member for member in _iterate_members(front, island.type) if member[1].name in fit]

    namesake = list_fitting(archives[island.name]) if island.name in archives else []
    pools = [namesake] if namesake else [*map(list_fitting, [*archives.values(), *fronts])]
    genomes: dict[bytes, Floats] = {}
    for genome, source in (member for row in zip_longest(*pools) for member in row if member):
        if len(genomes) < max(len(namesake), 4 * island.config.archive_size):
            converted = convert_genome(genome, source, island.policy_source, island.initial_genome)
            genomes.setdefault(converted[: island.actor_size].tobytes(), converted)
    return replace(island, inherited=np.stack(list(genomes.values())) if genomes else None)


def _fill_mainland(mainland: MainlandPlan, fronts: Mapping[str, Front]) -> MainlandPlan:
    types, islands = [slot.type for slot in mainland.slots], mainland.islands
    whole = {name: x for name, x in fronts.items() if {s.type for s in x.slots} >= set(types)}
    width = max(len(island.initial_genome) for island in islands if island.type in types)
    source_ids, genomes, present = [], [], []
    for front in [whole[mainland.name]] if mainland.name in whole else whole.values():
        slots = [
            find_slot(front, slot.agent, slot.type, types[:number].count(slot.type))
            for number, slot in enumerate(mainland.slots)
        ]
        counts = front.counts or {x: np.full(len(front.teams), len(types)) for x in types}
        ranks = [types[:number].count(kind) for number, kind in enumerate(types)]
        present.append(np.stack([counts[kind] for kind in types], 1) > ranks)
        for members, origins in zip(front.teams.genomes, front.teams.source_ids, strict=True):
            sources = [front.sources[origins[slot]] for slot in slots]
            chosen = [
                _choose_island(source, [island for island in islands if island.type == agent_type])
                for source, agent_type in zip(sources, types, strict=True)
            ]
            source_ids.append([island.number for island in chosen])
            team = [
                convert_genome(members[slot], source, island.policy_source, island.initial_genome)
                for slot, source, island in zip(slots, sources, chosen, strict=True)
            ]
            genomes.append([np.pad(genome, (0, width - len(genome))) for genome in team])
    if not source_ids:
        return mainland
    teams = Teams(np.arange(len(source_ids)), np.array(source_ids), np.array(genomes))
    if mainland.composition:
        teams = replace(teams, present=mainland.composition.repair_flags(np.concatenate(present)))
    return replace(mainland, inherited=teams)


def _choose_island(source: PolicySource, islands: Sequence[IslandPlan]) -> IslandPlan:
    """Return an island whose networks fit the source's, and if possible the one of its name."""
    return min(
        islands, key=lambda x: (bool(find_mismatch(source, x.policy_source)), x.name != source.name)
    )
