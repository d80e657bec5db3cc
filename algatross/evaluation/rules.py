"""Checks a config's agents, utilities and opponents against the environment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from algatross.config.goals import RANDOM, Objective, Reference
from algatross.config.schema import WITH_MAINLANDS, Config
from algatross.environments.spec import EnvSpec
from algatross.errors import ConfigError, Key, unknown
from algatross.policies.teams import Bench
from algatross.runs.fronts import Front, Slot


@dataclass(frozen=True)
class Measure:
    """An objective, with its utility and its agents settled."""

    utility: str
    positions: tuple[int, ...]
    time: str = "sum"
    agents: str = "mean"


def positions_of(spec: EnvSpec, name: str, key: Key) -> tuple[int, ...]:
    """The agents that a type's name, or one agent's, stands for."""
    if types := spec.types_named(name):
        return tuple(sorted(a for each in types for a in spec.types[each]))
    if name in spec.index:
        return (spec.index.position(name),)
    raise ConfigError(
        unknown("agent type", name, dict.fromkeys([*spec.families, *spec.types])), key
    )


def types_of(spec: EnvSpec, name: str, key: Key) -> list[str]:
    """The type `name`, or the parts of a family whose agents have different spaces."""
    if types := spec.types_named(name):
        return types
    if name in spec.index:
        kind = type_of(spec, spec.index.position(name))
        raise ConfigError(
            f"'{name}' is one agent of the type '{kind}'. Name the type, or give the agent a type "
            "of its own in env.types.",
            key,
        )
    raise ConfigError(unknown("agent type", name, {**spec.families, **spec.types}), key)


def team_types(spec: EnvSpec, names: Sequence[str], key: Key) -> list[str]:
    """The types of a team, in the environment's order. Naming none names all."""
    named = {kind for i, name in enumerate(names) for kind in types_of(spec, name, (*key, i))}
    return [kind for kind in spec.types if kind in named or not names]


def type_of(spec: EnvSpec, position: int) -> str:
    return next(name for name, positions in spec.types.items() if position in positions)


def slots_of(spec: EnvSpec, seats: Iterable[int]) -> tuple[Slot, ...]:
    names = {a: str(spec.agents[a]) for a in seats}
    return tuple(
        Slot(name, type_of(spec, a), tuple(map(str, spec.groups.get(name, ()))), spec.masks_in_info)
        for a, name in names.items()
    )


def check_utility(spec: EnvSpec, name: str, key: Key) -> None:
    if name in spec.utilities:
        return
    message = unknown("utility", name, spec.utilities)
    if name == "reward" and "reward_0" in spec.utilities:
        parts = [each for each in spec.utilities if each.startswith("reward_")]
        message = f"the reward is a vector. Name its parts instead: {', '.join(parts)}."
    elif name.startswith("info."):
        message += " If it appears too rarely for random play to show it, list it in env.info_keys."
    raise ConfigError(message, key)


def check_reward(spec: EnvSpec, weights: Mapping[str, float], key: Key) -> None:
    for utility in weights:
        check_utility(spec, utility, (*key, utility))
    if not any(weights.values()):
        raise ConfigError("every weight is 0, so nothing would be learnt.", key)


def measures_of(
    spec: EnvSpec, objectives: Mapping[str, Objective], seats: Sequence[int], key: Key
) -> tuple[Measure, ...]:
    measures = []
    for name, objective in objectives.items():
        if name.casefold() == "team":
            raise ConfigError("'team' is the first column of front.csv. Rename this.", (*key, name))
        utility = objective.utility or name
        check_utility(spec, utility, (*key, name, "utility") if objective.utility else (*key, name))
        named = {a for each in objective.of for a in positions_of(spec, each, (*key, name, "of"))}
        positions = tuple(sorted(named or seats))
        measures.append(Measure(utility, positions, objective.time, objective.agents))
    return tuple(measures)


def references_by_agent(
    spec: EnvSpec, references: Mapping[str, Reference], guests: Mapping[str, Front], key: Key
) -> dict[int, Reference]:
    """Spread an `opponents` block over agents. An agent's own entry beats its type's."""
    spread = {}
    for name in sorted(references, key=lambda each: each in spec.index):
        reference = references[name]
        for a in positions_of(spec, name, (*key, name)):
            spread[a] = reference
            if reference.policy == "scripted" and not spec.scripted:
                raise ConfigError(
                    "this environment has no scripted policy. Use random.", (*key, name)
                )
            if reference.label in guests:
                check_guest(spec, a, guests[reference.label], (*key, name))
    return spread


def fixed_references(
    spec: EnvSpec, references: Mapping[str, Reference], guests: Mapping[str, Front], key: Key
) -> dict[int, Reference]:
    """`references_by_agent`, for opponents that must not evolve."""
    for name, reference in references.items():
        if reference.evolves:
            raise ConfigError(
                "these opponents must stay fixed. Use random, scripted or {run: path}.",
                (*key, name),
            )
    return references_by_agent(spec, references, guests, key)


def eval_references(
    spec: EnvSpec, config: Config, mainland: str, guests: Mapping[str, Front]
) -> dict[int, Reference]:
    """For every agent: the mainland's own `eval_opponents`, else the top level's, else random."""
    chosen = dict.fromkeys(range(len(spec.agents)), RANDOM)
    chosen |= fixed_references(spec, config.eval_opponents, guests, ("eval_opponents",))
    if config.algorithm in WITH_MAINLANDS and (own := config.mainlands.get(mainland)):
        key = ("mainlands", mainland, "eval_opponents")
        chosen |= fixed_references(spec, own.eval_opponents, guests, key)
    return chosen


def check_not_seated(spec: EnvSpec, names: Iterable[str], seats: Sequence[int], key: Key) -> None:
    for name in names:
        if set(positions_of(spec, name, (*key, name))) <= set(seats):
            raise ConfigError(f"the team itself plays '{name}'. Remove this entry.", (*key, name))


def fixed_sides(
    references: Mapping[int, Reference], guests: Mapping[str, Front]
) -> dict[int, Literal["random", "scripted"] | Bench]:
    benches = {label: front.bench for label, front in guests.items()}
    return {a: each.policy or benches[each.label] for a, each in references.items()}


def seats_of(spec: EnvSpec, front: Front, key: Key) -> tuple[int, ...]:
    """Where a saved team sits in this environment."""
    for number, slot in enumerate(front.slots):
        if slot.agent not in spec.index:
            raise ConfigError(f"the saved team plays '{slot.agent}', who is not in this task.", key)
        one = replace(front, slots=[slot], teams=front.teams.members([number]))
        check_guest(spec, spec.index.position(slot.agent), one, key)
    return tuple(spec.index.positions(slot.agent for slot in front.slots))


def check_guest(spec: EnvSpec, position: int, guest: Front, key: Key) -> None:
    wanted = type_of(spec, position)
    slots = [number for number, slot in enumerate(guest.slots) if slot.type == wanted]
    if not slots:
        fielded = ", ".join(dict.fromkeys(slot.type for slot in guest.slots))
        raise ConfigError(f"that team fields {fielded}, not {wanted}. Choose another.", key)
    spaces = spec.observation_spaces[position], spec.action_spaces[position]
    if not all(
        guest.homes[home].policy.fits(*spaces)
        for home in set(guest.teams.homes[:, slots].ravel().tolist())
    ):
        raise ConfigError(
            f"that team's '{wanted}' was trained on other spaces than this task's. "
            "Use the same env.params.",
            key,
        )
