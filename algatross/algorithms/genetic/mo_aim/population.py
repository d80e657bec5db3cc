"""The PopulationServer: every archive and every mainland's teams, and migration between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim import topology
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.algorithms.genetic.mo_aim.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.parcels import Depot, Parcel
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, MainlandPlan
from algatross.config.goals import Reference
from algatross.core.seeding import generator
from algatross.core.snapshot import EpochReport, Snapshot, Table
from algatross.distributed.worker_context import limit_threads
from algatross.policies.teams import Floats, PolicyPool, PolicySpec, Teams

if TYPE_CHECKING:
    from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive


@dataclass(frozen=True)
class Outcome:
    """What one unit did in an epoch."""

    env_steps: int
    position: int
    metrics: Mapping[str, float]
    mainland: Mainland | None = None
    credit: NDArray[np.float64] | None = None
    """What each island's members earned on this mainland."""


class PopulationServer:
    """A unit's calls touch only its own state, so the order in which units call has no effect.

    Everything that crosses units happens in `conclude`, in the config's order. Other processes
    import this class to call it, so pyribs is imported only once it is at work.
    """

    def __init__(self, plan: ArchipelagoPlan) -> None:
        self.plan = plan
        self.archives: dict[str, IslandArchive] = {}
        self.mainlands: dict[str, Mainland] = {}
        self.epoch = self.env_steps = 0
        """The epoch that is being played, and the steps before it."""
        self._outcomes: dict[str, Outcome] = {}
        self._published: dict[str, PolicyPool] = {}
        self._depot = Depot(plan.widths)

    def serve(self, parcel: Parcel) -> Parcel:
        """Answer a `parcels.Client`. The snapshot that ends an epoch says which genomes live on."""
        method, arguments = self._depot.unpack(parcel, parcel.sender)
        result = getattr(self, method)(*arguments)
        return self._depot.pack(result, parcel.sender, complete=isinstance(result, EpochReport))

    def restore(self, snapshot: Snapshot | None) -> None:
        from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive

        self.plan.worker_context.apply()
        seed = self.plan.config.seed
        self.archives = {each.name: IslandArchive(each, seed) for each in self.plan.islands}
        limit_threads(self.plan.worker_context.threads)  # A user's component may have loaded torch.
        self.mainlands, self._outcomes = {}, {}
        self.epoch, self.env_steps = (
            (snapshot.epoch + 1, snapshot.env_steps) if snapshot else (0, 0)
        )
        if snapshot:
            for name, record in snapshot.islands.items():
                self.archives[name].restore(record)
            self.mainlands = {n: Mainland.from_record(r) for n, r in snapshot.mainlands.items()}
        self._publish()

    def published(self, labels: list[str]) -> dict[str, PolicyPool]:
        """Partners and opponents, as they stood at the start of the epoch. None in the warm-up."""
        return {label: self._published[label] for label in labels if label in self._published}

    def residents(self, island: str) -> tuple[Floats, int, int]:
        """Who is to be assessed first, the island's position on its tape, and the run's steps."""
        return self.archives[island].residents(), self.archives[island].position, self.env_steps

    def rescore(self, island: str, assessment: Assessment) -> None:
        self.archives[island].rescore(assessment)

    def ask(self, island: str) -> Floats:
        return self.archives[island].ask()

    def tell(self, island: str, trained: Floats, assessment: Assessment) -> None:
        self.archives[island].tell(trained, assessment, self.epoch)

    def mainland(self, name: str) -> Mainland:
        return self.mainlands[name]

    def steps_taken(self) -> int:
        """By the whole run, before this epoch."""
        return self.env_steps

    def report(self, unit: str, outcome: Outcome) -> None:
        self._outcomes[unit] = outcome

    def found_mainlands(self) -> None:
        """After the warm-up."""
        from algatross.algorithms.genetic.mo_aim import migration

        for plan in self.plan.mainlands:
            rng = generator(self.plan.config.seed, plan.name, "founding")
            self.mainlands[plan.name] = migration.found(plan, list(self.archives.values()), rng)
        self._publish()

    def conclude(self) -> EpochReport:
        """End the epoch: send elites home, update the topology, and send migrants out."""
        outcomes, self._outcomes = self._outcomes, {}
        metrics = {
            name: {**outcomes[name].metrics, "steps": outcomes[name].env_steps}
            for name in self.plan.units
        }
        for name, archive in self.archives.items():
            archive.position = outcomes[name].position
            metrics[name] = {
                "best_fitness": float(archive.fitness.max()),
                "mean_fitness": float(archive.fitness.mean()),
                "archive_size": len(archive.members),
                **{f"{kind}_admitted": count for kind, count in archive.admitted.items()},
                **metrics[name],
            }
        rows = []
        for number, plan in enumerate(self.plan.mainlands):
            rows += self._migrate(plan, number, outcomes[plan.name])
        self.env_steps += sum(outcome.env_steps for outcome in outcomes.values())
        snapshot = Snapshot(
            self.epoch,
            self.env_steps,
            {name: each.to_record(list(self.mainlands)) for name, each in self.archives.items()},
            {name: each.to_record() for name, each in self.mainlands.items()},
            Table(
                ["mainland", "island", "type", "logit", "probability", "credit", "migrants"], rows
            ),
        )
        self.epoch += 1
        self._publish()
        flat = {f"{unit}/{name}": x for unit, own in metrics.items() for name, x in own.items()}
        return EpochReport(snapshot, flat)

    def close(self) -> None:
        self.archives, self.mainlands, self._published = {}, {}, {}

    def _migrate(self, plan: MainlandPlan, number: int, outcome: Outcome) -> list[list[object]]:
        """One mainland's traffic. Returns its rows of topology.csv."""
        from algatross.algorithms.genetic.mo_aim import migration

        mainland, credit, archives = outcome.mainland, outcome.credit, list(self.archives.values())
        assert mainland is not None
        assert credit is not None
        if plan.config.migration.return_elites:
            migration.send_home(mainland, number, archives, self.epoch)
        logits, shares = mainland.logits.copy(), np.zeros(len(archives))
        for source_islands in map(list, plan.source_islands.values()):
            config = plan.config.topology
            logits[source_islands] = topology.updated(
                logits[source_islands], credit[source_islands], self.epoch, config
            )
            shares[source_islands] = topology.shares(logits[source_islands])
        rng = generator(self.plan.config.seed, plan.name, "migration", self.epoch)
        mainland, migrants = migration.receive(
            plan, replace(mainland, logits=logits), archives, rng
        )
        self.mainlands[plan.name] = mainland
        counts = np.bincount(migrants.source_ids.ravel(), minlength=len(archives))
        return [
            [plan.name, self.plan.islands[i].name, kind]
            + [column[i].item() for column in (logits, shares, credit, counts)]
            for kind, source_islands in plan.source_islands.items()
            for i in source_islands
        ]

    def _publish(self) -> None:
        same: dict[PolicySpec, PolicySpec] = {}  # One object is sent once, however many homes.
        policies = [
            same.setdefault(policy_source.policy, policy_source.policy)
            for policy_source in self.plan.sources
        ]
        self._published = {}
        for name, archive in self.archives.items():
            members = archive.members
            if len(members):
                source_ids = np.full((len(members), 1), archive.plan.number)
                teams = Teams(members.ids, source_ids, members.genomes[:, None])
                policy_pool = PolicyPool(teams, [archive.plan.type], policies)
                self._published[Reference(island=name).label] = policy_pool
        for plan in self.plan.mainlands:
            if mainland := self.mainlands.get(plan.name):
                types = [slot.type for slot in plan.slots]
                policy_pool = PolicyPool(mainland.teams[: mainland.elites], types, policies)
                self._published[Reference(mainland=plan.name).label] = policy_pool
