"""Fits another run's genomes to this run's networks, for a warm start."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from algatross.algorithms.learners.assignment import PolicyPlan
from algatross.algorithms.learners.base import make_initial_genome
from algatross.config.goals import Selector
from algatross.config.schema import Config
from algatross.core.errors import ConfigError
from algatross.core.spec import EnvSpec
from algatross.pareto.dominance import non_dominated_rows
from algatross.policies.front import Front, PolicySource
from algatross.policies.teams import Floats
from algatross.runs.fronts import select_team
from algatross.runs.warm_start import KEY, pretrained_fronts

_ACTOR = ("hidden", "activation", "actor", "normalise_observations")


def find_mismatch(old: PolicySource, new: PolicySource) -> ConfigError | None:
    """Return the error that says why an actor of `old` cannot serve as one of `new`, if any."""
    before, after = old.policy.to_json(), new.policy.to_json()
    start = f"in the run of warm_start, '{old.name}'"
    if any(before[space] != after[space] for space in ("observation_space", "action_space")):
        return ConfigError(f"{start} has other spaces. Use the same env.params.", ("env",))
    if before["head"] != after["head"]:
        message = f"{start} has a {before['head']} action head. Use an algorithm of its family."
        return ConfigError(message, ("algorithm",))
    for name in _ACTOR:
        if (value := before["policy"][name]) != after["policy"][name]:
            return ConfigError(f"{start} has {value}. Use the same.", ("policy", name))
    if _get_shapes(old, "actor.") != _get_shapes(new, "actor."):
        return ConfigError(f"{start} has other parameters. Use the same network.", ("policy",))
    return None


def convert_genome(genome: Floats, old: PolicySource, new: PolicySource, blank: Floats) -> Floats:
    """Return `blank` with the actor of `genome`, and its critic if that fits.

    The scale of returns is left blank, since rewards may have changed.
    """
    if error := find_mismatch(old, new):
        raise error
    result, theirs = blank.copy(), dict(_iterate_slices(old))
    left_out = (
        ("returns.",)
        if _get_shapes(old, "critic.") == _get_shapes(new, "critic.")
        else ("returns.", "critic.")
    )
    for name, span in _iterate_slices(new):
        if not name.startswith(left_out):
            result[span] = genome[theirs[name]]
    return result


def find_slot(front: Front, agent: str, kind: str, rank: int = 0) -> int | None:
    """Return the slot that `agent` had, or else one of its type."""
    slots = [number for number, slot in enumerate(front.slots) if slot.type == kind]
    own = [number for number in slots if front.slots[number].agent == agent]
    return own[0] if own else slots[rank % len(slots)] if slots else None


def with_pretrained(
    policies: Sequence[PolicyPlan],
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    mainland: str,
    count: int = 1,
) -> tuple[PolicyPlan, ...]:
    """Give each policy its members of up to `count` teams, by preference those of `mainland`."""
    fronts = sorted(
        pretrained_fronts(external_teams, "mainlands").items(), key=lambda each: each[0] != mainland
    )
    result = []
    for plan in policies:
        agent = str(spec.agents[plan.agents[0]])
        seated = [(front, find_slot(front, agent, plan.type)) for _, front in fronts]
        for front, slot in [each for each in seated if each[1] is not None][:1]:
            rows = non_dominated_rows(front.scores * front.signs, count)
            teams = (select_team(front, Selector()) if count == 1 else front.only(rows)).teams
            blank = make_initial_genome(plan, config.seed).numpy()
            members = zip(teams.genomes[:, slot], teams.source_ids[:, slot], strict=True)
            genomes = [
                convert_genome(x, front.sources[h], plan.policy_source, blank) for x, h in members
            ]
            plan = replace(plan, inherited=np.stack(genomes))
        result.append(plan)
    return tuple(result)


def explain_empty_warm_start(external_teams: Mapping[str, Front]) -> ConfigError:
    """Return the error for a warm start from which this run can take nothing."""
    fronts = [
        *pretrained_fronts(external_teams, "mainlands").values(),
        *pretrained_fronts(external_teams, "islands").values(),
    ]
    types = ", ".join(dict.fromkeys(slot.type for front in fronts for slot in front.slots))
    has = (
        f"only policies for {types}, and this run trains none of those" if types else "no archives"
    )
    return ConfigError(f"what this selects has {has}. Name another run, or select more.", KEY)


def _iterate_slices(policy_source: PolicySource) -> Iterator[tuple[str, slice]]:
    start = 0
    for name, shape in policy_source.layout.items():
        yield name, slice(start, start := start + math.prod(shape))


def _get_shapes(policy_source: PolicySource, prefix: str) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(shape)
        for name, shape in policy_source.layout.items()
        if name.startswith(prefix)
    }
