"""One island's archive: pyribs decides who gets in, and its emitters propose who comes next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from algatross.algorithms.genetic.component import State
from algatross.algorithms.genetic.mo_aim.islands import components
from algatross.algorithms.genetic.mo_aim.islands.components import ROW
from algatross.algorithms.genetic.mo_aim.islands.descriptors import Matrix
from algatross.algorithms.genetic.mo_aim.islands.members import BRED_HERE, Assessment, Members
from algatross.algorithms.genetic.mo_aim.islands.pyribs import group_with_numpy, import_pyribs
from algatross.algorithms.genetic.mo_aim.islands.state import IslandState
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan
from algatross.algorithms.genetic.selection import run_tournaments
from algatross.core import attributes
from algatross.core.errors import RunError
from algatross.core.seeding import derive, generator
from algatross.policies.teams import Floats, Integers


class _Parents:
    """The archive as emitters see it, whose elites are sampled by a tournament on fitness."""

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
            rows = run_tournaments(order, n, self._size, self.rng)
        else:
            rows = self.rng.choice(order, n, replace=False)
        return {name: column[rows] for name, column in data.items()}


class IslandArchive:
    """Keeps an island's members, with the fittest first.

    Fitness and behaviour depend on the episodes and the opponents, so an epoch starts by assessing
    all `residents` again. The pyribs archive holds actors alone, and is rebuilt from the members
    whenever their descriptors change.
    """

    def __init__(self, plan: IslandPlan, seed: int) -> None:
        import_pyribs()
        self.plan, config = plan, plan.config
        self.descriptor = components.make_descriptor(config.descriptor)
        self.emitters: Sequence[Any] = ()
        self._seed = derive(seed, plan.name, "archive")
        self._asked: list[Floats] = []
        self._archive = components.make_archive(
            config.archive, plan.actor_size, self.descriptor.dimensions, self._seed
        )
        self._parents = _Parents(self._archive, config.parent_tournament, generator(self._seed))

    def load(self, state: IslandState) -> None:
        """Begin an epoch from `state`. Parts whose settings a resume has changed start afresh."""
        self.members, self.immigrants, self.next_id = state.members, state.immigrants, state.next_id
        self.fitness, self.measures = state.fitness, state.descriptors
        self.admitted = {"candidates": 0, "immigrants": 0}
        """How many of each have got in during this epoch."""
        self._assessment: Assessment | None = None
        if not self.emitters:
            actor = [*self.residents(), self.plan.initial_genome][0][: self.plan.actor_size]
            self.emitters = [
                components.make_emitter(each, self._parents, actor, derive(self._seed, number))
                for number, each in enumerate(self.plan.config.emitters)
            ]
        if (saved := state.search_state) and saved["seed"] == self._seed:
            for name, (part, settings) in self._list_parts().items():
                if saved[name]["settings"] == settings:
                    attributes.restore(part, saved[name]["state"], saved)

    def save(self) -> State:
        """Return the state of the descriptor and the emitters."""
        saved: dict[str, Any] = {"seed": self._seed}
        for name, (part, settings) in self._list_parts().items():
            captured = attributes.capture(part, name, saved, skip=[id(self._parents)])
            saved[name] = {"settings": settings, "state": captured}
        return saved

    def residents(self) -> Floats:
        """Return the genomes of the members, and then those of the immigrants."""
        return (self.members + self.immigrants).genomes

    def rescore(self, assessment: Assessment) -> None:
        """Take the new assessment of `residents`, and let the immigrants compete."""
        count, waiting = len(self.members), self.immigrants
        self._assessment, self.immigrants = assessment[:count], waiting[:0]
        _, added = self._admit(waiting, assessment[count:])
        self.admitted["immigrants"] += sum(bool(info["status"][0]) for info in added)

    def add(self, genomes: Floats, assessment: Assessment, epoch: int) -> tuple[Matrix, list[Any]]:
        """Let candidates compete. Return their measures, and what pyribs says of each."""
        candidates = Members.create(genomes, self.next_id, epoch, BRED_HERE)
        self.next_id += len(candidates)
        measures, added = self._admit(candidates, assessment)
        self.admitted["candidates"] += sum(bool(info["status"][0]) for info in added)
        return measures, added

    def ask(self) -> Floats:
        """Return the emitters' actors, each with the rest of the nearest member's genome."""
        self._asked = [np.array(emitter.ask(), np.float32) for emitter in self.emitters]
        actors = np.concatenate(self._asked)
        if not len(actors) or not np.isfinite(actors).all():
            raise RunError(f"The emitters of '{self.plan.name}' proposed nothing, or NaN.")
        known = self.members.genomes if len(self.members) else self.plan.initial_genome[None]
        genomes = known[cdist(actors, known[:, : self.plan.actor_size]).argmin(1)]
        genomes[:, : self.plan.actor_size] = actors
        return genomes

    def tell(self, trained: Floats, assessment: Assessment, epoch: int) -> None:
        """Add what became of the candidates of `ask`, and tell each emitter how its own did."""
        if len(trained) != (asked_for := sum(map(len, self._asked))):
            raise RunError(
                f"'{self.plan.name}' was told of {len(trained)} candidates after it was asked for "
                f"{asked_for}. Use add() for candidates that did not come from ask()."
            )
        measures, added = self.add(trained, assessment, epoch)
        start = 0
        for emitter, asked in zip(self.emitters, self._asked, strict=True):
            own = slice(start, start := start + len(asked))
            if len(asked):
                info = {name: np.concatenate([x[name] for x in added[own]]) for name in added[0]}
                rows = {ROW: np.arange(own.start, own.stop)}
                emitter.tell(asked, assessment.fitness[own], measures[own], info, **rows)

    @group_with_numpy()
    def _admit(self, newcomers: Members, assessment: Assessment) -> tuple[Matrix, list[Any]]:
        """Describe everyone afresh, and add the newcomers."""
        count, everyone = len(self.members), self.members + newcomers
        known = assessment if self._assessment is None else self._assessment + assessment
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
        # They are added one by one, since pyribs does not compare a batch's rows with each other.
        added = [
            self._archive.add(*(column[[row]] for column in columns), **{ROW: np.array([row])})
            for row in range(count, len(everyone))
        ]
        rows = np.union1d(self._archive.data(ROW), [known.fitness.argmax()])
        rows = rows[np.argsort(-known.fitness[rows], kind="stable")]
        rows = rows[thin_out(measures[rows], self.plan.config.archive_size)]
        rebuild(rows)
        self.members, self._assessment = everyone[rows], known[rows]
        self.fitness, self.measures = known.fitness[rows], measures[rows]
        return measures[count:], added

    def _list_parts(self) -> dict[str, tuple[Any, Any]]:
        """Return each part that has a state, with the settings under which that state holds."""
        config = self.plan.config
        emitters = [each.model_dump(mode="json") for each in config.emitters]
        return {
            "descriptor": (self.descriptor, config.descriptor.model_dump(mode="json")),
            "emitters": (self.emitters, emitters),
            "parents": (self._parents.rng, None),
        }


def thin_out(measures: Matrix, size: int) -> Integers:
    """Return `size` of the rows, which are fittest first. The less fit of the closest pair goes."""
    kept = np.ones(len(measures), bool)
    if len(measures) <= size:
        return np.flatnonzero(kept)
    distances = cdist(measures, measures)
    distances[np.tri(len(measures), dtype=bool)] = np.inf
    # We keep each row's nearest among the less fit, so that a removal need not search every pair.
    nearest, gaps = distances.argmin(1), distances.min(1)
    for _ in range(len(measures) - size):
        row = nearest[gaps.argmin()]
        kept[row], gaps[row], distances[:, row] = False, np.inf, np.inf
        stale = np.flatnonzero(kept & (nearest == row))
        nearest[stale], gaps[stale] = distances[stale].argmin(1), distances[stale].min(1)
    return np.flatnonzero(kept)
