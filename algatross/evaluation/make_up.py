"""Checks a mainland's `composition` against its environment."""

from collections.abc import Sequence

import numpy as np

from algatross.config.evolution import MainlandConfig, inherit
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.core.protocol import EnvSource
from algatross.core.rollout import TEAM_SIZE
from algatross.core.spec import EnvSpec
from algatross.environments.optional_agents import CURE, find_composition_fault
from algatross.evaluation import validation
from algatross.policies.composition import Composition


def resolve_composition(source: EnvSource, config: Config, name: str) -> Composition | None:
    """Return the make-ups that a mainland's teams may have, or None if every agent takes part."""
    spec, own, unit = source.spec, config.mainlands[name], ("mainlands", name)
    given, sized = inherit(own, config, ["composition"]).composition, _find_size_measure(spec, own)
    if given is None:
        if sized:
            raise ConfigError(
                "every team has the same size unless the mainland has a `composition`. Add one, "
                f"such as `composition: {{capacity: {len(spec.agents)}}}`.",
                (*unit, *sized),
            )
        return None

    def locate(*path: str) -> Key:
        return (
            (*unit, "composition", *path)
            if own.sets(("composition", *path))
            else ("composition", *path)
        )

    types = validation.find_team_types(spec, own.team, (*unit, "team"))
    seats = sorted(a for kind in types for a in spec.types[kind])
    for bound in ("min", "max"):
        for kind in (kind for kind in getattr(given, bound) if kind not in types):
            raise ConfigError(
                describe_unknown("agent type of the team", kind, types), locate(bound, kind)
            )
    least = np.array([given.min.get(kind, 0) for kind in types])
    most = np.array([min(given.max.get(x, len(seats)), len(spec.types[x])) for x in types])
    for kind, wanted, possible in zip(types, least, most, strict=True):
        if wanted > possible:
            raise ConfigError(
                f"a team can have at most {possible} of the type '{kind}'. Lower this, or raise "
                "the `max` or the environment's own number.",
                locate("min", kind),
            )
    if not most.any():
        raise ConfigError("this leaves no agent in a team. Raise one.", locate("max"))
    capacity = min(given.capacity or len(seats), int(most.sum()))
    if least.sum() > capacity:
        message = (
            f"the `min` counts add up to {least.sum()}, which is more. Raise this, or lower them."
        )
        raise ConfigError(message, locate("capacity"))
    slot_types = np.array([types.index(validation.get_type(spec, a)) for a in seats])
    composition = Composition(tuple(types), slot_types, least, most, capacity, bool(sized))

    counts = np.stack([composition.even, composition.repair(least[None])[0]])
    chosen = np.ones((len(spec.agents), len(counts)), bool)
    chosen[seats] = composition.to_flags(counts).T
    if not chosen.all() and (fault := find_composition_fault(source, chosen)):
        env = config.get_env(unit).name
        raise ConfigError(f"'{env}' cannot leave agents out: {fault} {CURE}", locate())
    return composition


def list_absent(composition: Composition | None, seats: Sequence[int]) -> tuple[int, ...]:
    """Return the agents among a team's `seats` that the even make-up leaves out."""
    if composition is None:
        return ()
    return tuple(np.array(seats)[~composition.to_flags(composition.even)].tolist())


def _find_size_measure(spec: EnvSpec, mainland: MainlandConfig) -> Key:
    """Return the key of the first objective or constraint that counts members, or ()."""
    for block in () if TEAM_SIZE in spec.utilities else ("objectives", "constraints"):
        for name, measure in getattr(mainland, block).items():
            if (measure.utility or name) == TEAM_SIZE:
                return block, name
    return ()
