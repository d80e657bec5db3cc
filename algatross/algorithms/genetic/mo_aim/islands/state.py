"""One island's state between epochs, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from algatross.algorithms.genetic.component import State, split_state
from algatross.algorithms.genetic.mo_aim.islands.descriptors import Matrix
from algatross.algorithms.genetic.mo_aim.islands.members import BRED_HERE, Members
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan
from algatross.algorithms.genetic.mo_aim.slots import merge_states
from algatross.core.snapshot import Record, Table
from algatross.policies.teams import Floats


@dataclass(frozen=True)
class IslandState:
    """An archive's members, with the fittest first, and the immigrants that wait to compete."""

    members: Members
    immigrants: Members
    fitness: Matrix
    descriptors: Matrix
    next_id: int = 0
    position: int = 0
    """The position of the island's stream of seeds."""
    search_state: State | None = None
    """What the descriptor, the emitters, the UDA and the UDP have saved."""
    cost: int = 0
    """The world steps that it took for each iteration, when it last played."""

    @classmethod
    def create(cls, plan: IslandPlan) -> Self:
        """Return the state before the warm-up. A warm start's members wait as immigrants."""
        nobody = Members.create(
            np.zeros((0, len(plan.initial_genome)), np.float32), 0, 0, BRED_HERE
        )
        waiting = (
            nobody if plan.inherited is None else Members.create(plan.inherited, 0, 0, BRED_HERE)
        )
        return cls(nobody, waiting, np.zeros(0), np.zeros((0, 0)), len(waiting))

    def add_immigrants(self, plan: IslandPlan, genomes: Floats, epoch: int, mainland: int) -> Self:
        """Queue those of a mainland's returning members that are not here already."""
        size, residents = plan.actor_size, (self.members.genomes, self.immigrants.genomes)
        here = {genome[:size].tobytes() for each in residents for genome in each}
        rows = {genome[:size].tobytes(): row for row, genome in enumerate(genomes)}
        new = genomes[[row for actor, row in rows.items() if actor not in here]]
        new = new[: plan.config.immigrants]
        arrivals = Members.create(new[:, : len(plan.initial_genome)], self.next_id, epoch, mainland)
        waiting = self.immigrants + arrivals
        # An island that sits out some epochs keeps only the latest arrivals.
        waiting = (
            waiting[(waiting.born == epoch) | (waiting.origins == BRED_HERE)]
            if len(new)
            else waiting
        )
        return replace(self, immigrants=waiting, next_id=self.next_id + len(new))

    def summarise(self) -> dict[str, float]:
        """Return the metrics that describe the archive."""
        return {
            "best_fitness": float(self.fitness.max()),
            "mean_fitness": float(self.fitness.mean()),
            "archive_size": len(self.members),
        }

    def to_record(self, plan: IslandPlan, mainlands: Sequence[str]) -> Record:
        """Return the files of the island's folder, given the names of the run's mainlands."""
        members = self.members
        own = {
            "type": plan.type,
            "home": plan.policy_source.to_json(),
            "genes": len(plan.initial_genome),
            "position": self.position,
            "next_id": self.next_id,
            "cost": self.cost,
            **members.to_arrays("members"),
            **self.immigrants.to_arrays("immigrants"),
            "members.fitness": self.fitness,
            "members.descriptors": self.descriptors,
        }
        origins = ["" if each == BRED_HERE else mainlands[each] for each in members.origins]
        columns = [members.ids, self.fitness, members.born, np.array(origins), *self.descriptors.T]
        names = [f"descriptor_{i}" for i in range(self.descriptors.shape[1])]
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        table = Table(["policy", "fitness", "epoch", "mainland", *names], rows)
        return Record(*split_state(merge_states(plan.name, own, self.search_state or {})), table)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo `to_record`."""
        state, arrays = record.state, record.arrays
        own = ("type", "home", "genes", "position", "next_id", "cost")
        others = {k: x for k, x in arrays.items() if not k.startswith(("members.", "immigrants."))}
        return cls(
            Members.from_arrays(arrays, "members"),
            Members.from_arrays(arrays, "immigrants"),
            arrays["members.fitness"],
            arrays["members.descriptors"],
            state["next_id"],
            state["position"],
            {k: x for k, x in state.items() if k not in own} | others,
            state.get("cost", 0),
        )
