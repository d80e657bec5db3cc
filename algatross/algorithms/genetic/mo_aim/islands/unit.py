"""The user-defined island (UDI), which joins an algorithm and a problem so that they can evolve."""

from algatross.algorithms.genetic.mo_aim.epoch_task import EpochResult, EpochTask, to_numbers
from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive
from algatross.algorithms.genetic.mo_aim.islands.island import Island
from algatross.algorithms.genetic.mo_aim.islands.state import IslandState
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan
from algatross.algorithms.genetic.mo_aim.slots import Components, merge_states
from algatross.core.errors import RunError
from algatross.core.seeding import SeedStream
from algatross.distributed.worker_context import limit_threads
from algatross.environments.runners import VecEnvCache


class IslandUnit:
    """Plays an island's epochs on a server. Each is a function of its task."""

    def __init__(self, run: ArchipelagoPlan, plan: IslandPlan, envs: VecEnvCache) -> None:
        self._run, self._plan, self._envs = run, plan, envs
        self._archive = IslandArchive(plan, run.config.seed)
        limit_threads(run.worker_context.threads)  # pyribs has loaded more libraries by now.

    def evolve(self, task: EpochTask[IslandState]) -> EpochResult[IslandState]:
        """Evaluate the archive again, have the algorithm improve it, and return the new state."""
        plan, archive, state = self._plan, self._archive, task.state
        seeds = SeedStream(self._run.config.seed, plan.name, state.position)
        components = Components(plan.name, plan.components)
        opponents = task.resolve_opponents(plan.opponents, self._run.external_teams)
        archive.load(state)
        island = Island(task, archive, components["udp"], self._envs, opponents, seeds)
        components.load(state.search_state, lambda algorithm: algorithm.setup(island))

        if len(residents := archive.residents()):
            archive.rescore(island.evaluate(residents))
        if not self._run.config.is_frozen:
            components["uda"].evolve(island)
        if not len(archive.members):
            raise RunError(
                f"{type(components['uda']).__name__} has left the archive of '{plan.name}' empty. "
                "Its evolve() must give some policies to island.add()."
            )

        metrics = {
            **{f"{kind}_admitted": count for kind, count in archive.admitted.items()},
            **to_numbers(island.metrics),
            "steps": island.env_steps,
        }
        state = IslandState(
            archive.members,
            archive.immigrants,
            archive.fitness,
            archive.measures,
            archive.next_id,
            seeds.position,
            merge_states(plan.name, archive.save(), components.save()),
            island.env_steps // task.iterations,
        )
        return EpochResult(state, island.env_steps, state.summarise() | metrics)
