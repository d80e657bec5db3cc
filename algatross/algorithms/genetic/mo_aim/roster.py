"""Says which unit plays which agent type, and so who is whose opponent."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gymnasium.spaces import Space

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.config import registry
from algatross.config.base import fold_case
from algatross.config.goals import RANDOM, Reference
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.core.spaces import space_to_json
from algatross.core.spec import EnvSpec
from algatross.environments.sources import EnvSources
from algatross.evaluation import validation
from algatross.evaluation.make_up import resolve_composition
from algatross.policies.composition import Composition
from algatross.policies.front import Front

_NO_ISLANDS = "Use {mainland: name}, random, scripted or {run: path}."


@dataclass(frozen=True)
class Roster:
    """The units of a config, and the agent types of each."""

    config: Config
    sources: EnvSources
    external_teams: Mapping[str, Front]
    islands: Sequence[str]
    """The names of the islands that the run has."""
    fed_mainlands: Sequence[str]
    """The names of the mainlands that those islands feed."""

    def get_key(self, unit: str) -> Key:
        """Return where the unit of this name is written."""
        return "islands" if unit in self.islands else "mainlands", unit

    def get_spec(self, unit: str) -> EnvSpec:
        """Return the description of a unit's environment."""
        return self.sources.open(self.get_key(unit)).spec

    @cached_property
    def compositions(self) -> dict[str, Composition | None]:
        """The make-ups that each mainland's teams may have."""
        return {
            name: resolve_composition(self.sources.open(("mainlands", name)), self.config, name)
            for name in self.config.mainlands
        }

    def list_fielding(self, unit: str, agent_type: str) -> list[str]:
        """Return the mainlands whose teams have this type, with those in `unit`'s task first."""
        spec, names = self.get_spec(unit), self.find_team_types
        fielding = [name for name, types in names.items() if agent_type in types]
        return sorted(fielding, key=lambda name: self.get_spec(name) is not spec)

    @cached_property
    def island_types(self) -> dict[str, str]:
        """The agent type that each island plays."""
        types = {}
        for name in self.islands:
            plays, key = self.config.islands[name].plays, ("islands", name, "plays")
            types[name], *others = validation.find_types(self.get_spec(name), plays, key)
            if others:
                raise ConfigError(
                    f"the agents named '{plays}' have different spaces, so they cannot share a "
                    f"network. Give each an island: {types[name]}, {', '.join(others)}.",
                    key,
                )
        return types

    @cached_property
    def find_team_types(self) -> dict[str, list[str]]:
        """The agent types in each mainland's teams."""
        return {
            name: validation.find_team_types(
                self.get_spec(name), mainland.team, ("mainlands", name, "team")
            )
            for name, mainland in self.config.mainlands.items()
        }

    def check_names(self) -> None:
        """Raise ConfigError unless there is a mainland, and all units can be told apart by name."""
        if not self.config.mainlands:
            algorithm = self.config.algorithm.name.replace("moaim", "MO-AIM")
            utility = self.sources.open().spec.utilities[0]
            raise ConfigError(
                f"{algorithm} needs a mainland. Add one, such as "
                f"`mainlands: {{teams: {{objectives: {{{utility}: max}}}}}}`.",
                ("mainlands",),
            )
        seen: dict[str, str] = {}
        for kind, names in (("islands", self.islands), ("mainlands", self.config.mainlands)):
            for name in names:
                if (folded := fold_case(name)) in seen:
                    raise ConfigError(
                        f"this name is too like that of {seen[folded]}: they would share a folder "
                        "or a metric. Rename one.",
                        (kind, name),
                    )
                seen[folded] = f"{kind}.{name}"

    def check_environments(self) -> None:
        """Raise ConfigError unless each agent type has the same spaces in every unit's task."""
        units = [*self.config.mainlands, *self.islands]
        first: dict[str, tuple[Key, list[Space]]] = {}
        for unit in units:
            key, spec = self.get_key(unit), self.get_spec(unit)
            for kind, (a, *_) in spec.types.items():
                own = [spec.observation_spaces[a], spec.action_spaces[a]]
                other, theirs = first.setdefault(kind, (key, own))
                for side, here, there in zip(("observation", "action"), own, theirs, strict=True):
                    if space_to_json(here) != space_to_json(there):
                        blamed = other if self.config.get_env(key) is self.config.env else key
                        raise ConfigError(
                            f"the {side} space of the type '{kind}' is {_shorten(there)} in "
                            f"{other[0]}.{other[1]}, and {_shorten(here)} in {key[0]}.{key[1]}, so "
                            "one policy cannot play in both. Make the spaces equal, or give the "
                            "agents of one another type in `env.types`.",
                            (*blamed, "env"),
                        )
        for block in ("opponents", "eval_opponents"):
            for name in getattr(self.config, block):
                if not any(validation.has_agents(self.get_spec(unit), name) for unit in units):
                    validation.find_agents(self.get_spec(units[0]), name, (block, name))

    def resolve_opponents(
        self, unit: Key, own: Mapping[str, Reference], seats: tuple[int, ...]
    ) -> dict[int, Reference]:
        """Return who plays each agent: the unit's own entry, the top level's, or another unit."""
        spec = self.get_spec(name := str(unit[1]))
        known = validation.keep_known(spec, self.config, self.config.opponents)
        shared = self._spread_over_agents(spec, known, ("opponents",))
        chosen = {a: each for a, each in shared.items() if a not in seats}
        chosen |= self._spread_over_agents(spec, own, (*unit, "opponents"))
        for agent_type, agents in spec.types.items():
            units = [Reference(mainland=each) for each in self.list_fielding(name, agent_type)]
            units += [Reference(island=i) for i, x in self.island_types.items() if x == agent_type]
            chosen = dict.fromkeys(agents, [*units, RANDOM][0]) | chosen
        return dict(sorted(chosen.items()))

    def _spread_over_agents(
        self, spec: EnvSpec, given: Mapping[str, Reference], key: Key
    ) -> dict[int, Reference]:
        for name, reference in [(k, part) for k, x in given.items() for part in x.parts]:
            if reference.team is not None and reference.run is None:
                raise ConfigError(
                    "`coevolution.method` says which of a mainland's teams are met in training. "
                    "Remove `team`.",
                    (*key, name),
                )
            if reference.earlier is not None:
                cure = (
                    "An island's archive serves: {island: name}." if self.islands else _NO_ISLANDS
                )
                raise ConfigError(f"this is for single-team learners. {cure}", (*key, name))
            if reference.island and not self.islands:
                raise ConfigError(f"this run has no islands. {_NO_ISLANDS}", (*key, name))
            if not reference.evolves:
                continue
            kind, unit, types = "mainland", reference.mainland, self.find_team_types
            if reference.island:
                kind, unit = "island", reference.island
                types = {island: [each] for island, each in self.island_types.items()}
            if unit not in types:
                raise ConfigError(describe_unknown(kind, unit, types), (*key, name))
            for a in validation.find_agents(spec, name, (*key, name)):
                if (wanted := validation.get_type(spec, a)) not in types[unit]:
                    raise ConfigError(
                        f"the {kind} '{unit}' has no '{wanted}', only {', '.join(types[unit])}. "
                        "Name another.",
                        (*key, name),
                    )
        return validation.map_references_to_agents(spec, given, self.external_teams, key)


def _shorten(space: Space) -> str:
    return textwrap.shorten(str(space), 80)


def choose_uda(config: Config, kind: str, unit: str, default: Choice) -> Choice:
    """Return a unit's own `uda`, else the top level's if that is for its kind, else `default`."""
    own = getattr(config, kind)[unit]
    if "uda" in own.model_fields_set:
        return Choice(default.base, own.uda, (kind, unit, "uda")) if own.uda else default
    if config.uda is None:
        return default
    found = registry.find("uda", config.uda.name, ("uda", "name"))
    if not (isinstance(found, type) and issubclass(found, SearchComponent) and found.slot == "uda"):
        raise ConfigError(
            f"'{config.uda}' must be a subclass of algatross.IslandAlgorithm or "
            "algatross.MainlandAlgorithm.",
            ("uda", "name"),
        )
    return (
        Choice(default.base, config.uda, ("uda",)) if issubclass(found, default.base) else default
    )
