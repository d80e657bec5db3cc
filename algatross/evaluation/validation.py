"""Checks a config's agents, utilities and opponents against the environment.

Agents are identified by their index in `EnvSpec.agents`. Where a function takes a `key`, that is
the place in the config at which it raises ConfigError.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from algatross.config.evolution import MainlandConfig
from algatross.config.goals import RANDOM, Measure, Reference
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.core.rollout import TEAM_SIZE
from algatross.core.spec import EnvSpec
from algatross.evaluation import functions
from algatross.policies.front import Front, Slot
from algatross.policies.mixture import Mixture, Opponent


@dataclass(frozen=True)
class ObjectiveSpec:
    """An objective whose utility and agents have been checked against the environment."""

    utility: str
    positions: tuple[int, ...]
    """The indices of the agents that are measured."""
    time: str = "sum"
    """How an agent's values are reduced over an episode's steps."""
    agents: str = "mean"
    """How the agents' results are then reduced to one."""
    discount: float | None = None
    inputs: tuple[str, ...] = ()
    """If `utility` names a registered function, the utilities whose totals it is given."""

    @property
    def utilities(self) -> tuple[str, ...]:
        """The utilities that a rollout must record for it."""
        return self.inputs or (self.utility,)

    def describe(self) -> dict[str, object]:
        """Return the fields for a hash, without those that the first release lacked, if unused."""
        added = ("discount", "inputs")
        return {name: x for name, x in vars(self).items() if x or name not in added}


def find_agents(spec: EnvSpec, name: str, key: Key) -> tuple[int, ...]:
    """Return the indices of the agents that `name`, a type or a single agent, stands for."""
    if types := spec.types_named(name):
        return tuple(sorted(a for each in types for a in spec.types[each]))
    if name in spec.index:
        return (spec.index.position(name),)
    raise ConfigError(
        describe_unknown("agent type", name, dict.fromkeys([*spec.families, *spec.types])), key
    )


def find_types(spec: EnvSpec, name: str, key: Key) -> list[str]:
    """Return the type `name`, or the types it was split into because its agents' spaces differ."""
    if types := spec.types_named(name):
        return types
    if name in spec.index:
        kind = get_type(spec, spec.index.position(name))
        raise ConfigError(
            f"'{name}' is one agent of the type '{kind}'. Name the type, or give the agent a type "
            "of its own in env.types.",
            key,
        )
    raise ConfigError(describe_unknown("agent type", name, {**spec.families, **spec.types}), key)


def find_team_types(spec: EnvSpec, names: Sequence[str], key: Key) -> list[str]:
    """Return the types of a team in the environment's order. With no `names`, return them all."""
    named = {kind for i, name in enumerate(names) for kind in find_types(spec, name, (*key, i))}
    return [kind for kind in spec.types if kind in named or not names]


def get_type(spec: EnvSpec, position: int) -> str:
    """Return the type of the agent at this index."""
    return next(name for name, positions in spec.types.items() if position in positions)


def make_slots(spec: EnvSpec, seats: Iterable[int]) -> tuple[Slot, ...]:
    """Return a team's slots, one for each of the agents at the indices `seats`."""
    names = {a: str(spec.agents[a]) for a in seats}
    return tuple(
        Slot(
            name, get_type(spec, a), tuple(map(str, spec.groups.get(name, ()))), spec.masks_in_info
        )
        for a, name in names.items()
    )


def check_utility(spec: EnvSpec, name: str, key: Key, others: Sequence[str] = ()) -> None:
    """Raise ConfigError if the environment has no such utility. `others` are also suggested."""
    if name in spec.utilities:
        return
    message = describe_unknown("utility", name, [*spec.utilities, *others])
    if name == "reward" and "reward_0" in spec.utilities:
        parts = [each for each in spec.utilities if each.startswith("reward_")]
        message = f"the reward is a vector. Name its parts instead: {', '.join(parts)}."
    elif name.startswith("info."):
        message += " If it appears too rarely for random play to show it, list it in env.info_keys."
    raise ConfigError(message, key)


def check_reward(spec: EnvSpec, weights: Mapping[str, float], key: Key) -> None:
    """Raise ConfigError if a reward weighs an unknown utility, or if all of its weights are 0."""
    for utility in weights:
        check_utility(spec, utility, (*key, utility))
    if not any(weights.values()):
        raise ConfigError("every weight is 0, so nothing would be learnt.", key)


def resolve_objectives(
    spec: EnvSpec, objectives: Mapping[str, Measure], seats: Sequence[int], key: Key
) -> tuple[ObjectiveSpec, ...]:
    """Check the objectives of the team that plays `seats`, and return a spec for each."""
    objective_specs = []
    for name, objective in objectives.items():
        if name.casefold() == "team":
            raise ConfigError("'team' is the first column of front.csv. Rename this.", (*key, name))
        utility = objective.utility or name
        where = (*key, name, "utility") if objective.utility else (*key, name)
        is_function = utility in functions.list_registered()
        is_size = utility == TEAM_SIZE and not is_function and utility not in spec.utilities
        if not (is_function or is_size):
            check_utility(spec, utility, where, functions.list_registered())
        elif utility in spec.utilities:
            message = f"'{utility}' is both a utility and a registered objective. Rename one."
            raise ConfigError(message, where)
        named = {a for each in objective.of for a in find_agents(spec, each, (*key, name, "of"))}
        positions = tuple(sorted(named or seats))
        reducers = objective.time, objective.agents, objective.discount
        if is_size:
            if reducers != ("sum", "mean", None):
                message = (
                    "this counts a team's members, so `time`, `agents` and `discount` do not apply."
                )
                raise ConfigError(f"{message} Remove them.", (*key, name))
            reducers = "max", "sum", None
        inputs = tuple(spec.utilities) if is_function else ()
        objective_specs.append(ObjectiveSpec(utility, positions, *reducers, inputs))
    return tuple(objective_specs)


def resolve_constraints(
    spec: EnvSpec, mainland: MainlandConfig, seats: Sequence[int], key: Key
) -> tuple[ObjectiveSpec, ...]:
    """Check the constraints of the mainland at `key`, and return a spec for each."""
    specs = resolve_objectives(spec, mainland.constraints, seats, (*key, "constraints"))
    scored = resolve_objectives(spec, mainland.objectives, seats, (*key, "objectives"))
    objectives = dict(zip(mainland.objectives, scored, strict=True))
    for name, own in zip(mainland.constraints, specs, strict=True):
        if objectives.get(name, own) != own:
            raise ConfigError(
                f"the objective '{name}' is measured in another way, and front.csv has one column "
                "for each name. Measure both alike, or rename this and give its `utility`.",
                (*key, "constraints", name),
            )
    return specs


def map_references_to_agents(
    spec: EnvSpec,
    references: Mapping[str, Reference],
    external_teams: Mapping[str, Front],
    key: Key,
) -> dict[int, Reference]:
    """Return the entry of an `opponents` block for each agent that it covers, by index.

    An agent's own entry takes precedence over its type's.
    """
    spread = {}
    for name in sorted(references, key=lambda each: each in spec.index):
        reference = references[name]
        for a in find_agents(spec, name, (*key, name)):
            spread[a] = reference
            for part in reference.parts:
                if part.policy == "scripted" and not spec.scripted:
                    raise ConfigError(
                        "this environment has no scripted policy. Use random.", (*key, name)
                    )
                if part.label in external_teams:
                    check_external_team(spec, a, external_teams[part.label], (*key, name))
    return spread


def resolve_fixed_references(
    spec: EnvSpec,
    references: Mapping[str, Reference],
    external_teams: Mapping[str, Front],
    key: Key,
) -> dict[int, Reference]:
    """Do as `map_references_to_agents` does, but refuse opponents that change in training."""
    for name, reference in references.items():
        if reference.evolves:
            raise ConfigError(
                "these opponents must stay fixed. Use random, scripted or {run: path}.",
                (*key, name),
            )
    return map_references_to_agents(spec, references, external_teams, key)


def resolve_eval_references(
    spec: EnvSpec, config: Config, mainland: str | None, external_teams: Mapping[str, Front]
) -> dict[int, Reference]:
    """Return the evaluation opponent for every agent, by index.

    It comes from the mainland's own `eval_opponents`, or else the top level's, or else is random.
    """
    chosen = dict.fromkeys(range(len(spec.agents)), RANDOM)
    shared = keep_known(spec, config, config.eval_opponents)
    chosen |= resolve_fixed_references(spec, shared, external_teams, ("eval_opponents",))
    if mainland is not None and (own := config.mainlands.get(mainland)):
        key = ("mainlands", mainland, "eval_opponents")
        chosen |= resolve_fixed_references(spec, own.eval_opponents, external_teams, key)
    return chosen


def keep_known(
    spec: EnvSpec, config: Config, references: Mapping[str, Reference]
) -> dict[str, Reference]:
    """Where units have environments of their own, drop the top-level entries for other tasks."""
    differ = any(config.get_env(unit) is not config.env for unit in config.unit_keys)
    return {k: x for k, x in references.items() if not differ or has_agents(spec, k)}


def has_agents(spec: EnvSpec, name: str) -> bool:
    """Return whether `name` is a type or an agent of the environment."""
    return bool(spec.types_named(name)) or name in spec.index


def check_not_seated(spec: EnvSpec, names: Iterable[str], seats: Sequence[int], key: Key) -> None:
    """Raise ConfigError if an `opponents` entry covers only agents that the team itself plays."""
    for name in names:
        if set(find_agents(spec, name, (*key, name))) <= set(seats):
            raise ConfigError(f"the team itself plays '{name}'. Remove this entry.", (*key, name))


def resolve_opponents(
    references: Mapping[int, Reference],
    external_teams: Mapping[str, Front],
    evolving: Mapping[str, Opponent] | None = None,
) -> dict[int, Opponent]:
    """Return who plays each agent. Agents with equal references get the very same opponent.

    `evolving` holds the run's own policies, by label. Where there are none yet, play is random.
    """
    players = {label: x.to_opponent(label) for label, x in external_teams.items()}
    players |= evolving or {}
    resolved: dict[str, Opponent] = {}
    for label, reference in {each.label: each for each in references.values()}.items():
        parts: list[tuple[Opponent, float]] = [
            (part.policy or players.get(part.label, "random"), weight)
            for part, weight in reference.weighted_parts
        ]
        resolved[label] = Mixture.join(parts, label) if parts[1:] else parts[0][0]
    return {a: resolved[each.label] for a, each in references.items()}


def find_seats(spec: EnvSpec, front: Front, key: Key) -> tuple[int, ...]:
    """Return the indices of the agents that a saved team plays, after checking that it fits."""
    for number, slot in enumerate(front.slots):
        if slot.agent not in spec.index:
            raise ConfigError(f"the saved team plays '{slot.agent}', who is not in this task.", key)
        check_external_team(spec, spec.index.position(slot.agent), front.keep_slots([number]), key)
    return tuple(spec.index.positions(slot.agent for slot in front.slots))


def check_external_team(spec: EnvSpec, position: int, external_team: Front, key: Key) -> None:
    """Raise ConfigError unless another run's team can play the agent at `position`."""
    wanted = get_type(spec, position)
    slots = [number for number, slot in enumerate(external_team.slots) if slot.type == wanted]
    if not slots:
        fielded = ", ".join(dict.fromkeys(slot.type for slot in external_team.slots))
        raise ConfigError(f"that team fields {fielded}, not {wanted}. Choose another.", key)
    spaces = spec.observation_spaces[position], spec.action_spaces[position]
    if not all(
        external_team.sources[source_id].policy.fits(*spaces)
        for source_id in set(external_team.teams.source_ids[:, slots].ravel().tolist())
    ):
        raise ConfigError(
            f"that team's '{wanted}' was trained on other spaces than this task's. "
            "Use the same env.params.",
            key,
        )
