"""One island's archive: pyribs decides who gets in, and its emitters propose who comes next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from algatross.algorithms.genetic.mo_aim.islands import components
from algatross.algorithms.genetic.mo_aim.islands.components import ROW
from algatross.algorithms.genetic.mo_aim.islands.descriptors import Matrix
from algatross.algorithms.genetic.mo_aim.islands.members import BRED_HERE, Assessment, Members
from algatross.algorithms.genetic.mo_aim.islands.pyribs import import_pyribs
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan
from algatross.algorithms.genetic.selection import tournament
from algatross.core import attributes
from algatross.core.errors import RunError
from algatross.core.seeding import derive, generator
from algatross.core.snapshot import Record, Table
from algatross.policies.teams import Floats, Integers

import_pyribs()


class _Parents:
    """The archive as emitters see it: its elites are sampled by a tournament on fitness."""

    def __init__(self, archive: Any, size: int, rng: np.random.Generator) -> None:
        self._archive, self._size, self.rng = archive, size, rng

    def __getattr__(self, name: str) -> Any:
        return getattr(self._archive, name)

    def __len__(self) -> int:
        return len(self._archive)

    def __iter__(self) -> Any:
        return iter(self._archive)

    def sample_elites(self, n: int, replace: bool = True) -> dict[str, Any]:
        data = self._archive.data()
        order = np.argsort(-data["objective"], kind="stable")
        if replace:
            rows = tournament(order, n, self._size, self.rng)
        else:
            rows = self.rng.choice(order, n, replace=False)
        return {name: column[rows] for name, column in data.items()}


class IslandArchive:
    """The members, fittest first, with the immigrants that wait for the next epoch.

    Fitness and behaviour depend on the episodes and the opponents, so an epoch starts by assessing
    all `residents` again. The pyribs archive holds actors alone, and is rebuilt from the members
    whenever their descriptors change.
    """

    def __init__(self, plan: IslandPlan, seed: int) -> None:
        self.plan, config = plan, plan.config
        self.members = self.immigrants = Members.none(len(plan.initial_genome))
        self.fitness: Matrix = np.zeros(0)
        self.descriptor = components.make_descriptor(config.descriptor)
        self.measures: Matrix = np.zeros((0, self.descriptor.dimensions))
        self.next_id = 0
        self.position = 0
        """Of the island's tape."""
        self.admitted = {"candidates": 0, "immigrants": 0}
        """In this epoch."""
        self._seed = derive(seed, plan.name, "archive")
        self._buffer: Assessment | None = None
        self._asked: list[Floats] = []
        self._archive = components.make_archive(
            config.archive, plan.actor_size, self.descriptor.dimensions, self._seed
        )
        self._parents = _Parents(self._archive, config.parent_tournament, generator(self._seed))
        if plan.inherited is not None:
            self.immigrants = self._numbered(plan.inherited, 0, BRED_HERE)
        self.emitters = self._new_emitters([*self.immigrants.genomes, plan.initial_genome][0])

    def residents(self) -> Floats:
        """The genomes of members, then of immigrants."""
        return (self.members + self.immigrants).genomes

    def rescore(self, assessment: Assessment) -> None:
        """Take the new assessment of `residents`, and let the immigrants compete."""
        count, waiting = len(self.members), self.immigrants
        self._buffer, self.immigrants = assessment[:count], waiting[:0]
        added = self._admit(waiting, assessment[count:])[1]
        self.admitted = {"candidates": 0, "immigrants": sum(bool(a["status"][0]) for a in added)}

    def ask(self) -> Floats:
        """Candidates: the emitters' actors, each with the rest of the nearest member's genome."""
        self._asked = [np.array(emitter.ask(), np.float32) for emitter in self.emitters]
        actors = np.concatenate(self._asked)
        if not len(actors) or not np.isfinite(actors).all():
            raise RunError(f"The emitters of '{self.plan.name}' proposed nothing, or NaN.")
        known = self.members.genomes if len(self.members) else self.plan.initial_genome[None]
        genomes = known[cdist(actors, known[:, : self.plan.actor_size]).argmin(1)]
        genomes[:, : self.plan.actor_size] = actors
        return genomes

    def tell(self, trained: Floats, assessment: Assessment, epoch: int) -> None:
        """Let the trained candidates compete, and tell each emitter how its own did."""
        measures, added = self._admit(self._numbered(trained, epoch, BRED_HERE), assessment)
        self.admitted["candidates"] += sum(bool(each["status"][0]) for each in added)
        start = 0
        for emitter, asked in zip(self.emitters, self._asked, strict=True):
            own = slice(start, start := start + len(asked))
            if len(asked):
                info = {
                    name: np.concatenate([each[name] for each in added[own]]) for name in added[0]
                }
                rows = {ROW: np.arange(own.start, own.stop)}
                emitter.tell(asked, assessment.fitness[own], measures[own], info, **rows)

    def welcome(self, genomes: Floats, epoch: int, mainland: int) -> None:
        """Queue those of a mainland's returning members that are not here already."""
        size = self.plan.actor_size
        here = {genome[:size].tobytes() for genome in self.residents()}
        rows = {genome[:size].tobytes(): row for row, genome in enumerate(genomes)}
        new = genomes[[row for actor, row in rows.items() if actor not in here]]
        self.immigrants += self._numbered(new[:, : len(self.plan.initial_genome)], epoch, mainland)

    def _numbered(self, genomes: Floats, epoch: int, origin: int) -> Members:
        ids = self.next_id + np.arange(len(genomes))
        self.next_id += len(genomes)
        return Members(ids, np.full_like(ids, epoch), np.full_like(ids, origin), genomes)

    def _admit(self, newcomers: Members, assessment: Assessment) -> tuple[Matrix, list[Any]]:
        """Describe everyone afresh, and add the newcomers. Returns their measures and verdicts."""
        count, everyone = len(self.members), self.members + newcomers
        known = assessment if self._buffer is None else self._buffer + assessment
        measures = np.asarray(self.descriptor.describe(known.behaviours), np.float64)
        shape = (len(everyone), self.descriptor.dimensions)
        if measures.shape != shape or not np.isfinite(measures).all():
            raise RunError(
                f"The descriptor of '{self.plan.name}' must return {shape} finite numbers."
            )
        columns = (everyone.genomes[:, : self.plan.actor_size], known.fitness, measures)

        def rebuild(rows: Integers) -> None:
            self._archive.clear()
            if len(rows):
                self._archive.add(*(column[rows] for column in columns), **{ROW: rows})

        rebuild(np.arange(count))
        # One by one, since pyribs does not compare the rows of a batch with each other.
        added = [
            self._archive.add(*(column[[row]] for column in columns), **{ROW: np.array([row])})
            for row in range(count, len(everyone))
        ]
        rows = np.union1d(self._archive.data(ROW), [known.fitness.argmax()])
        rows = rows[np.argsort(-known.fitness[rows], kind="stable")]
        rows = rows[thinned(measures[rows], self.plan.config.archive_size)]
        rebuild(rows)
        self.members, self._buffer = everyone[rows], known[rows]
        self.fitness, self.measures = known.fitness[rows], measures[rows]
        return measures[count:], added

    def _new_emitters(self, first: Floats) -> list[Any]:
        actor = first[: self.plan.actor_size]
        return [
            components.make_emitter(each, self._parents, actor, derive(self._seed, number))
            for number, each in enumerate(self.plan.config.emitters)
        ]

    def _parts(self) -> dict[str, tuple[Any, Any]]:
        """What has a state of its own, with the settings under which that state holds."""
        config = self.plan.config
        emitters = [each.model_dump(mode="json") for each in config.emitters]
        return {
            "descriptor": (self.descriptor, config.descriptor.model_dump(mode="json")),
            "emitters": (self.emitters, emitters),
            "parents": (self._parents.rng, None),
        }

    def to_record(self, mainlands: Sequence[str]) -> Record:
        arrays = self.members.to_arrays("members") | self.immigrants.to_arrays("immigrants")
        arrays |= {"members.fitness": self.fitness, "members.descriptors": self.measures}
        state = {
            "type": self.plan.type,
            "home": self.plan.policy_source.to_json(),
            "genes": len(self.plan.initial_genome),
            "position": self.position,
            "next_id": self.next_id,
            "seed": self._seed,
        }
        for name, (part, settings) in self._parts().items():
            saved = attributes.capture(part, name, arrays, skip=[id(self._parents)])
            state[name] = {"settings": settings, "state": saved}
        members = self.members
        origins = ["" if each == BRED_HERE else mainlands[each] for each in members.origins]
        columns = [members.ids, self.fitness, members.born, np.array(origins), *self.measures.T]
        names = [f"descriptor_{i}" for i in range(self.measures.shape[1])]
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        return Record(
            state, arrays, Table(["policy", "fitness", "epoch", "mainland", *names], rows)
        )

    def restore(self, record: Record) -> None:
        state, arrays = record.state, record.arrays
        self.members = Members.from_arrays(arrays, "members")
        self.immigrants = Members.from_arrays(arrays, "immigrants")
        self.fitness, self.measures = arrays["members.fitness"], arrays["members.descriptors"]
        self.position, self.next_id = state["position"], state["next_id"]
        # Parts that a resume has changed start afresh, from the fittest member.
        self.emitters = self._new_emitters(self.members.genomes[0])
        for name, (part, settings) in self._parts().items():
            if state[name]["settings"] == settings and state["seed"] == self._seed:
                attributes.restore(part, state[name]["state"], arrays)


def thinned(measures: Matrix, size: int) -> Integers:
    """Rows that stay, of rows that are fittest first: the less fit of the closest pair goes."""
    kept = np.ones(len(measures), bool)
    if len(measures) <= size:
        return np.flatnonzero(kept)
    distances = cdist(measures, measures)
    distances[np.tri(len(measures), dtype=bool)] = np.inf
    # Each row's nearest among the less fit, so that a removal need not search every pair again.
    nearest, gaps = distances.argmin(1), distances.min(1)
    for _ in range(len(measures) - size):
        row = nearest[gaps.argmin()]
        kept[row], gaps[row], distances[:, row] = False, np.inf, np.inf
        bereft = np.flatnonzero(kept & (nearest == row))
        nearest[bereft], gaps[bereft] = distances[bereft].argmin(1), distances[bereft].min(1)
    return np.flatnonzero(kept)
