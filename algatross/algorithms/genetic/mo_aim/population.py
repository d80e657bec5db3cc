"""The PopulationServer holds every archive and every mainland's teams, and runs migration."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from algatross.algorithms.epoch_size import compute_allowance, compute_progress
from algatross.algorithms.genetic.mo_aim.epoch_task import EpochResult, EpochTask
from algatross.algorithms.genetic.mo_aim.islands.state import IslandState
from algatross.algorithms.genetic.mo_aim.leagues import Leagues
from algatross.algorithms.genetic.mo_aim.mainlands.island_share import USUAL_SHARE
from algatross.algorithms.genetic.mo_aim.mainlands.state import (
    MainlandState,
    Population,
    check_teams,
)
from algatross.algorithms.genetic.mo_aim.migration import Route
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.slots import Components
from algatross.algorithms.genetic.mo_aim.topology import Links, Topology, Vector
from algatross.coevolution.league import LeagueResult, LeagueTask
from algatross.config.goals import Reference
from algatross.core.errors import RunError
from algatross.core.seeding import generator
from algatross.core.snapshot import EpochReport, Snapshot, Table
from algatross.evaluation.validation import resolve_opponents
from algatross.policies.mixture import Opponent
from algatross.policies.teams import PolicyPool, Teams

_TOPOLOGY_COLUMNS = ("mainland", "island", "type", "logit", "probability", "credit", "migrants")


class PopulationServer:
    """The state of a whole search, which lives in the driver.

    Each unit's epoch is a function of a task that this makes, so the order in which units are
    played has no effect. All that crosses from one unit to another happens here, in the config's
    order.
    """

    def __init__(self, plan: ArchipelagoPlan, snapshot: Snapshot | None = None) -> None:
        self.plan = plan
        self.epoch = snapshot.epoch + 1 if snapshot else 0
        """The epoch that is being played."""
        self.env_steps = snapshot.env_steps if snapshot else 0
        """The world steps that were taken before it."""
        self.islands: dict[str, IslandState] = {}
        self.mainlands: dict[str, MainlandState] = {}
        for island in plan.islands:
            record = snapshot and snapshot.islands[island.name]
            self.islands[island.name] = (
                IslandState.from_record(record) if record else IslandState.create(island)
            )
        for name in (mainland.name for mainland in plan.mainlands):
            record = snapshot and snapshot.mainlands[name]
            self.mainlands[name] = MainlandState.from_record(record) if record else MainlandState()
        self.leagues = Leagues(plan, snapshot)
        self._results: dict[str, EpochResult[Any]] = {}

    def make_task(self, name: str, iterations: int) -> EpochTask[Any]:
        """Return the task for a unit's epoch, with its partners and opponents as they are now."""
        unit = self.plan.units[name]
        is_island = isinstance(unit, IslandPlan)
        state = self.islands[name] if is_island else self.mainlands[name]
        allowance = compute_allowance(self.plan.config, self.epoch, self.env_steps)
        if allowance is not None:
            due = self.schedule_islands().items()
            allowance -= sum(self.islands[each].cost * count for each, count in due)
            allowance = max(allowance, 0) // len(self.mainlands)
        standing = self.leagues.make_standing(unit) if isinstance(unit, MainlandPlan) else None
        pools = self._gather_pools(unit)
        return EpochTask(self.epoch, self.env_steps, iterations, state, pools, allowance, standing)

    def make_league_tasks(self) -> list[LeagueTask]:
        """Once every unit has played its epoch, return a task for each league."""
        config, results, tasks = self.plan.config, self._results, []
        played = sum(result.env_steps for result in results.values())
        steps = config.epoch_steps or played / (1 - config.coevolution.payoff_share)
        progress = compute_progress(config, self.epoch + 1, self.env_steps)
        for plan, league in zip(self.plan.leagues, self.leagues.states, strict=True):
            entrants = {k: x for k in plan.sides if (x := results[k].entrants) is not None}
            others = []
            for pairing in plan.pairings:
                unit = self.plan.units[pairing.first.name]
                pools, seats = self._gather_pools(unit), pairing.second.seats
                rest = {a: each for a, each in unit.opponents.items() if a not in seats}
                others.append(resolve_opponents(rest, self.plan.external_teams, pools))
            share = steps / len(self.plan.leagues)
            tasks.append(LeagueTask(plan, league, entrants, others, self.epoch, share, progress))
        return tasks

    def add_league_results(self, results: Sequence[LeagueResult]) -> None:
        """Take each league's new state. Its sides share its steps evenly."""
        self.leagues.states = [result.league for result in results]
        for result in results:
            for number, (name, metrics) in enumerate(result.metrics.items()):
                own = self._results[name]
                steps = (result.env_steps + number) // len(result.metrics)
                metrics = {**own.metrics, **metrics, "steps/payoffs": steps}
                metrics |= {"steps": own.env_steps + steps} if "steps" in metrics else {}
                self._results[name] = replace(own, env_steps=own.env_steps + steps, metrics=metrics)

    def schedule_islands(self) -> dict[str, int]:
        """Return the islands that play this epoch, each with its number of iterations.

        With `epoch_steps` they keep to `island_share`, by taking turns or by iterating more.
        """
        config, interval = self.plan.config, 1
        iterations = config.island_iterations if self.epoch else config.warmup_iterations
        if config.is_frozen and self.epoch:
            return {}
        cost = sum(island.cost for island in self.islands.values())
        if config.epoch_steps and cost:
            steps = self._get_island_share() * config.epoch_steps
            interval = max(math.ceil(cost * iterations / steps), 1)
            iterations = max(iterations, int(steps // cost))
        return {
            name: iterations
            for number, name in enumerate(self.islands)
            if (self.epoch + number * interval // len(self.islands)) % interval == 0
        }

    def add_results(self, results: Mapping[str, EpochResult[Any]]) -> None:
        """Take the new state of each unit that has been played."""
        self._results |= results
        for name, result in results.items():
            states: dict[str, Any] = self.islands if name in self.islands else self.mainlands
            states[name] = result.state

    def initialise_mainlands(self) -> None:
        """After the warm-up, fill each mainland that islands feed with teams of migrants."""
        for number, plan in enumerate(self.plan.mainlands):
            if not plan.islands:
                continue
            components = self._load_components(plan, None)
            route = self._make_route(plan, number, components["topology"], "founding")
            migrants = components["migration"].make_teams(route, plan.config.n_teams)
            migrants = self._compose(route, number, components, migrants, None, "make_teams")
            teams = plan.inherited + migrants if plan.inherited else migrants
            teams = replace(teams, ids=np.arange(len(teams)))
            population = Population(teams[: plan.n_elites], teams[plan.n_elites :], len(migrants))
            self.mainlands[plan.name] = MainlandState(
                population, len(teams), migration_state=components.save()
            )

    def end_epoch(self) -> EpochReport:
        """Update each topology, move migrants both ways, and take a snapshot."""
        results, self._results = self._results, {}
        credit = np.zeros((len(self.mainlands), len(self.islands)))
        for number, name in enumerate(self.mainlands):
            if (earned := results[name].credit) is not None:
                credit[number] = earned
        rows = []
        for number, mainland in enumerate(self.plan.mainlands):
            rows += self._migrate(mainland, number, credit) if mainland.islands else []
        self.env_steps += sum(result.env_steps for result in results.values())
        self.leagues.renew_panels(self.mainlands, self.epoch, self.env_steps)
        snapshot = Snapshot(
            self.epoch,
            self.env_steps,
            {
                x.name: self.islands[x.name].to_record(x, [*self.mainlands])
                for x in self.plan.islands
            },
            {
                x.name: self.leagues.add_to_record(x.name, self.mainlands[x.name].to_record(x))
                for x in self.plan.mainlands
            },
            Table(_TOPOLOGY_COLUMNS if self.islands else _TOPOLOGY_COLUMNS[:2], rows),
        )
        self.epoch += 1
        by_unit = {name: each.summarise() | {"steps": 0} for name, each in self.islands.items()}
        by_unit |= {
            name: dict(results[name].metrics) for name in self.plan.units if name in results
        }
        metrics = {f"{unit}/{k}": x for unit, own in by_unit.items() for k, x in own.items()}
        return EpochReport(snapshot, metrics)

    def _get_island_share(self) -> float:
        """Return `island_share`, or else the mean of what the islands' mainlands ask for."""
        fed = [self.mainlands[each.name] for each in self.plan.mainlands if each.islands]
        asked = [each.island_share or USUAL_SHARE for each in fed]
        return self.plan.config.island_share or fmean(asked or [USUAL_SHARE])

    def _migrate(self, plan: MainlandPlan, number: int, credit: Vector) -> list[list[object]]:
        """Move policies to and from one mainland, and return its rows of `topology.csv`."""
        state = self.mainlands[plan.name]
        assert state.population is not None
        components, population = self._load_components(plan, state), state.population
        topology, migration = components["topology"], components["migration"]
        topology.update(self._make_links(plan, number), credit.copy())
        route = self._make_route(plan, number, topology, "migration", self.epoch)

        leaving = check_teams(plan, migration.to_islands(route, population), migration.to_islands)
        source_ids = (
            leaving.source_ids
            if leaving.present is None
            else np.where(leaving.present, leaving.source_ids, -1)
        )
        for island in (x for x in plan.islands if x.number in source_ids):
            genomes = leaving.genomes[source_ids == island.number]
            self.islands[island.name] = self.islands[island.name].add_immigrants(
                island, genomes, self.epoch, number
            )
        migrants = migration.to_mainland(route, population)
        migrants = self._compose(route, number, components, migrants, population, "to_mainland")
        migrants = replace(migrants, ids=state.next_id + np.arange(len(migrants)))
        staying = population.offspring[: max(len(population.offspring) - len(migrants), 0)]
        self.mainlands[plan.name] = replace(
            state,
            population=Population(population.elites, staying + migrants, len(migrants)),
            next_id=state.next_id + len(migrants),
            migration_state=components.save(),
        )
        arrived = (
            migrants.source_ids
            if migrants.present is None
            else migrants.source_ids[migrants.present]
        )
        counts = np.bincount(arrived.ravel(), minlength=len(self.islands))
        logits = [None] * len(counts) if topology.logits is None else [*map(float, topology.logits)]
        allotted = topology.allot(self._make_links(plan, number))
        shares = route.shares if allotted is None else np.asarray(allotted)
        return [
            [plan.name, plan.islands[i].name, agent_type, logits[i]]
            + [column[i].item() for column in (shares, credit[number], counts)]
            for agent_type, islands in plan.source_islands.items()
            for i in islands
        ]

    def _compose(
        self,
        route: Route,
        number: int,
        components: Components,
        given: Teams,
        population: Population | None,
        method: str,
    ) -> Teams:
        """Check the teams that the migration rule's `method` has given, and give them make-ups."""
        plan = self.plan.mainlands[number]
        teams = check_teams(plan, given, getattr(components["migration"], method))
        if not (own := plan.searched_composition) or given.present is not None:
            return teams
        allotted = components["topology"].allot(self._make_links(plan, number))
        if allotted is not None:
            weights = [np.sum(np.asarray(allotted)[plan.source_islands[x]]) for x in own.types]
            counts = own.draw(len(teams), route.rng, np.array(weights))
        elif population and population.elites.present is not None:
            counts = own.explore(own.count(population.elites.present), len(teams), route.rng)
        else:
            counts = own.draw(len(teams), route.rng)
        return replace(teams, present=own.to_flags(counts))

    def _load_components(self, plan: MainlandPlan, state: MainlandState | None) -> Components:
        choices = {slot: plan.components[slot] for slot in ("topology", "migration")}
        components = Components(plan.name, choices)
        components.load(state.migration_state if state else None)
        return components

    def _make_links(self, plan: MainlandPlan, number: int) -> Links:
        feeds = np.array(
            [
                [x.type in each.source_islands for x in self.plan.islands]
                for each in self.plan.mainlands
            ]
        )
        names = [*self.mainlands], [*self.islands]
        return Links(self.epoch, number, *names, plan.source_islands, feeds)

    def _make_route(
        self, plan: MainlandPlan, number: int, topology: Topology, *purpose: object
    ) -> Route:
        shares = np.array(topology.weigh(self._make_links(plan, number)), np.float64)
        is_valid = shares.shape == (len(self.islands),) and np.isfinite(shares).all()
        for agent_type, islands in plan.source_islands.items():
            if not (is_valid and shares.min() >= 0 and shares[islands].any()):
                raise RunError(
                    f"{type(topology).__name__}.weigh must return {len(self.islands)} finite "
                    f"weights of 0 or more, with one above 0 for an island of '{agent_type}'. For "
                    f"'{plan.name}' it returned {shares.tolist()}."
                )
            if abs(shares[islands].sum() - 1) > 1e-12:
                shares[islands] /= shares[islands].sum()
        archives = self.islands.values()
        return Route(
            self.epoch,
            [slot.type for slot in plan.slots],
            plan.source_islands,
            shares,
            [archive.members.genomes for archive in archives],
            [archive.fitness for archive in archives],
            [archive.descriptors for archive in archives],
            generator(self.plan.config.seed, plan.name, *purpose),
        )

    def _gather_pools(self, unit: IslandPlan | MainlandPlan) -> dict[str, Opponent]:
        """Return the other units that one plays with or against, by label."""
        parts = {x.label: x for each in unit.opponents.values() for x in each.parts if x.evolves}
        return {label: pool for label, x in parts.items() if (pool := self._make_pool(x, unit))}

    def _make_pool(
        self, reference: Reference, player: IslandPlan | MainlandPlan
    ) -> Opponent | None:
        """Return an island's members, a rival's hall of fame, or else a mainland's elites."""
        unit = self.plan.units[str(reference.island or reference.mainland)]
        if isinstance(unit, MainlandPlan):
            own = (
                {player.type} if isinstance(player, IslandPlan) else {x.type for x in player.slots}
            )
            is_rival = own.isdisjoint(slot.type for slot in unit.slots)
            if is_rival and (mixture := self.leagues.make_opponent(unit.name)):
                return mixture
            population = self.mainlands[unit.name].population
            return unit.to_front(population.elites).policy_pool if population else None
        members = self.islands[unit.name].members
        teams = Teams(members.ids, np.zeros((len(members), 1), np.int64), members.genomes[:, None])
        return PolicyPool(teams, [unit.type], [unit.policy_source.policy]) if len(teams) else None
