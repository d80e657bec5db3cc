"""Policies on the move, from islands to mainlands and back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim import topology
from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive
from algatross.algorithms.genetic.mo_aim.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.genetic.selection import tournament
from algatross.policies.teams import Teams


def migrant_teams(
    plan: MainlandPlan,
    logits: NDArray[np.float64],
    archives: Sequence[IslandArchive],
    ids: NDArray[np.int64],
    rng: np.random.Generator,
) -> Teams:
    """New teams. For each slot an island is drawn by the topology, then one of its members."""
    genes = max(
        len(archives[i].plan.initial_genome) for each in plan.source_islands.values() for i in each
    )
    source_ids = np.zeros((len(ids), len(plan.slots)), np.int64)
    genomes = np.zeros((*source_ids.shape, genes), np.float32)
    for column, slot in enumerate(plan.slots):
        source_islands = list(plan.source_islands[slot.type])
        source_ids[:, column] = rng.choice(
            source_islands, len(ids), p=topology.shares(logits[source_islands])
        )
    for policy_source in np.unique(source_ids):
        members, places = archives[policy_source].members.genomes, source_ids == policy_source
        order = np.arange(len(members))
        drawn = tournament(order, int(places.sum()), plan.config.migration.tournament, rng)
        genomes[places, : members.shape[1]] = members[drawn]
    # Independent draws would hardly ever give a team of copies, which is often a good one.
    types = [slot.type for slot in plan.slots]
    alike, firsts = rng.random(len(ids)) < plan.config.migration.alike, [*map(types.index, types)]
    source_ids[alike], genomes[alike] = source_ids[alike][:, firsts], genomes[alike][:, firsts]
    return Teams(ids, source_ids, genomes)


def found(
    plan: MainlandPlan, archives: Sequence[IslandArchive], rng: np.random.Generator
) -> Mainland:
    """A mainland with every slot filled by migration, after any teams that it inherits."""
    logits, count = np.zeros(len(archives)), plan.config.n_teams
    teams = migrant_teams(plan, logits, archives, len(plan.inherited or ()) + np.arange(count), rng)
    teams = plan.inherited + teams if plan.inherited else teams
    return Mainland(teams, plan.elites, logits, len(teams), migrants=count)


def send_home(
    mainland: Mainland, number: int, archives: Sequence[IslandArchive], epoch: int
) -> None:
    """Queue the members of elite teams at their home islands."""
    elites = mainland.teams[: mainland.elites]
    for policy_source in np.unique(elites.source_ids):
        archives[policy_source].welcome(
            elites.genomes[elites.source_ids == policy_source], epoch, number
        )


def receive(
    plan: MainlandPlan,
    mainland: Mainland,
    archives: Sequence[IslandArchive],
    rng: np.random.Generator,
) -> tuple[Mainland, Teams]:
    """The mainland with part of its non-elite teams rebuilt from migrants, and those teams."""
    others = len(mainland.teams) - mainland.elites
    count = int(np.ceil(others * plan.config.migration.fraction))
    ids = mainland.next_id + np.arange(count)
    migrants = migrant_teams(plan, mainland.logits, archives, ids, rng)
    teams = mainland.teams[: len(mainland.teams) - count] + migrants
    next_id = mainland.next_id + count
    return replace(mainland, teams=teams, next_id=next_id, migrants=count), migrants
