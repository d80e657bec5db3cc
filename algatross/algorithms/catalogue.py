"""From `algorithm:` to a plan, and to the settings that it has no use for."""

from collections.abc import Mapping

from algatross.algorithms.genetic.mo_aim.planning import plan_archipelago
from algatross.algorithms.plain.plan import plan_learner
from algatross.algorithms.trainer import Plan
from algatross.config.evolution import IslandSettings, LearningSettings, MainlandSettings
from algatross.config.schema import ArchipelagoSettings, Config, PlainSettings
from algatross.environments.spec import EnvSpec
from algatross.processes import Surroundings
from algatross.runs.fronts import Front

_EVOLUTION = {
    *ArchipelagoSettings.model_fields,
    *IslandSettings.model_fields,
    *MainlandSettings.model_fields,
}
_NOT_FOR_MOAIM = (*PlainSettings.model_fields, "learner.updates_per_epoch")
_NOT_FOR_PLAIN = (
    *sorted(_EVOLUTION - {*LearningSettings.model_fields, "eval_opponents", "front"}),
    "front.size",
    "ray.island_servers",
)


def make_plan(
    config: Config, spec: EnvSpec, guests: Mapping[str, Front], surroundings: Surroundings
) -> Plan:
    planner = plan_archipelago if config.algorithm == "moaim" else plan_learner
    return planner(config, spec, guests, surroundings)


def unused_settings(config: Config) -> list[str]:
    """Those of other algorithms that are not at their defaults."""
    default, unused = Config(env=config.env), []
    for dotted in _NOT_FOR_MOAIM if config.algorithm == "moaim" else _NOT_FOR_PLAIN:
        given, plain = config, default
        for name in dotted.split("."):
            given, plain = getattr(given, name), getattr(plain, name)
        if given != plain:
            unused.append(dotted)
    return unused
