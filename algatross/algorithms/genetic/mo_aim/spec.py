"""How a run that has mainlands is planned, started and resumed, with islands or without."""

from functools import partial

from algatross.algorithms.base import AlgorithmSpec
from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import MOAIMRayArchipelago
from algatross.algorithms.genetic.mo_aim.default_islands import settle_islands
from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.planning import choose_mainland_uda
from algatross.algorithms.genetic.mo_aim.planning import plan_archipelago
from algatross.algorithms.genetic.mo_aim.resuming import check_resume
from algatross.algorithms.memory import Need, UnitMemory
from algatross.config.schema import Config
from algatross.environments.sources import EnvSources


def _estimate_memory(config: Config, sources: EnvSources, has_islands: bool) -> list[Need]:
    needs: list[Need] = []
    for name, island in config.islands.items() if has_islands else ():
        unit = UnitMemory(config, sources.open(key := ("islands", name)).spec, key, island)
        sizes = [emitter.params.get("batch_size") for emitter in unit.settings.emitters]
        needs += unit.estimate_training(sum(x if type(x) is int else 1 for x in sizes), "emitters")
        needs.append(unit.estimate_scoring("fitness_episodes", unit.settings.fitness_episodes))
        needs.append(
            unit.estimate_genomes("a full archive", unit.settings.archive_size, "archive_size")
        )
    for name, mainland in config.mainlands.items():
        unit = UnitMemory(config, sources.open(key := ("mainlands", name)).spec, key, mainland)
        needs += choose_mainland_uda(config, name).find_class().estimate_memory(unit, config)
        needs.append(unit.estimate_scoring("selection.episodes", unit.settings.selection.episodes))
        needs.append(unit.estimate_scoring("front.episodes", unit.settings.front.episodes))
    return needs


def make_spec_without_islands(algorithm: type[MainlandAlgorithm]) -> AlgorithmSpec:
    """Return the spec of a run whose `algorithm` is a mainland algorithm."""
    return AlgorithmSpec(
        partial(plan_archipelago, has_islands=False),
        MOAIMRayArchipelago,
        check_resume,
        partial(_estimate_memory, has_islands=False),
        warm_start="teams" if "n_teams" in algorithm.settings else "team",
        has_mainlands=True,
    )


MOAIM = AlgorithmSpec(
    partial(plan_archipelago, has_islands=True),
    MOAIMRayArchipelago,
    check_resume,
    partial(_estimate_memory, has_islands=True),
    settle_islands,
    warm_start="archives",
    has_mainlands=True,
)
