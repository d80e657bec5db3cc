"""Joins a mainland's algorithm, problem and operators, so that they can evolve."""

from copy import deepcopy
from dataclasses import replace

from algatross.algorithms.genetic.mo_aim.epoch_task import EpochResult, EpochTask, to_numbers
from algatross.algorithms.genetic.mo_aim.mainlands.entrants import choose_entrants
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.state import (
    MainlandState,
    Population,
    check_teams,
    find_next_id,
)
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.slots import Components
from algatross.coevolution.league import LeagueResult, LeagueTask
from algatross.core.errors import RunError
from algatross.environments.runners import VecEnvCache

_SLOTS = ("uda", "udp", "selection", "variation", "scalariser")


class MainlandUnit:
    """Plays a mainland's epochs on a server. Each is a function of its task."""

    def __init__(self, run: ArchipelagoPlan, plan: MainlandPlan, envs: VecEnvCache) -> None:
        self._run, self._plan, self._envs = run, plan, envs

    def evolve(
        self, task: EpochTask[MainlandState] | LeagueTask
    ) -> EpochResult[MainlandState] | LeagueResult:
        """Play the mainland's epoch, or the cross-play of its league that follows it."""
        return task.run(self._envs) if isinstance(task, LeagueTask) else self._play_epoch(task)

    def _play_epoch(self, task: EpochTask[MainlandState]) -> EpochResult[MainlandState]:
        """Have the algorithm evolve the population, update the front, and return the new state."""
        plan, state = self._plan, task.state
        components = Components(plan.name, {slot: plan.components[slot] for slot in _SLOTS})
        opponents = task.resolve_opponents(plan.opponents, self._run.external_teams)
        mainland, algorithm = (
            Mainland(plan, task, components, self._envs, opponents),
            components["uda"],
        )
        mainland.front.meet_panel()
        components.load(state.search_state, lambda each: each.setup(mainland))

        # The algorithm gets a copy, since other units are playing against the same elites.
        population = deepcopy(state.population) or algorithm.initialise(mainland)
        population = self._check(algorithm.evolve(mainland, population), algorithm)
        if not mainland.front.was_offered:
            mainland.front.add(population.elites)
        assert mainland.front.archive is not None

        archive = replace(mainland.front.archive, tried={})
        progress, metrics = None, archive.compute_metrics()
        if archive.kept.against:
            progress = mainland.front.measure_progress(state.progress)
            metrics |= progress.compute_metrics(archive)
        metrics |= to_numbers(mainland.metrics)
        entrants = choose_entrants(mainland) if plan.is_in_league else None
        has_counter = plan.islands or plan.is_in_league
        state = replace(
            state,
            population=population,
            next_id=mainland.next_id if has_counter else find_next_id(population, archive),
            position=mainland.seeds.position,
            archive=archive,
            search_state=components.save(),
            migration_state=state.migration_state if plan.islands else None,
            island_share=mainland.island_share,
            progress=progress,
        )
        if not plan.islands:
            return EpochResult(state, mainland.env_steps, metrics, None, entrants)
        metrics["steps"] = mainland.env_steps
        return EpochResult(state, mainland.env_steps, metrics, mainland.credit.total(), entrants)

    def _check(self, population: object, algorithm: object) -> Population:
        origin = f"{type(algorithm).__name__}.evolve"
        if not isinstance(population, Population):
            raise RunError(f"{origin} must return an algatross.Population.")
        elites, offspring = (
            check_teams(self._plan, teams, origin)
            for teams in (population.elites, population.offspring)
        )
        if not len(elites):
            raise RunError(f"{origin} must return at least one elite team.")
        return Population(elites, offspring)
