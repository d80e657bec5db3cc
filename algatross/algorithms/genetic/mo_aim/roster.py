"""Says which unit plays which agent type, and so who is whose opponent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.config import registry
from algatross.config.base import fold_case
from algatross.config.goals import RANDOM, Reference
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.core.spec import EnvSpec
from algatross.evaluation import validation
from algatross.policies.front import Front

_NO_ISLANDS = "Use {mainland: name}, random, scripted or {run: path}."


@dataclass(frozen=True)
class Roster:
    """The units of a config, and the agent types of each."""

    config: Config
    spec: EnvSpec
    external_teams: Mapping[str, Front]
    islands: Sequence[str]
    """The names of the islands that the run has."""
    fed_mainlands: Sequence[str]
    """The names of the mainlands that those islands feed."""

    @cached_property
    def island_types(self) -> dict[str, str]:
        """The agent type that each island plays."""
        types = {}
        for name in self.islands:
            plays, key = self.config.islands[name].plays, ("islands", name, "plays")
            types[name], *others = validation.find_types(self.spec, plays, key)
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
            name: validation.find_team_types(self.spec, mainland.team, ("mainlands", name, "team"))
            for name, mainland in self.config.mainlands.items()
        }

    def check_names(self) -> None:
        """Raise ConfigError unless there is a mainland, and all units can be told apart by name."""
        if not self.config.mainlands:
            algorithm = self.config.algorithm.name.replace("moaim", "MO-AIM")
            raise ConfigError(
                f"{algorithm} needs a mainland. Add one, such as "
                f"`mainlands: {{teams: {{objectives: {{{self.spec.utilities[0]}: max}}}}}}`.",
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

    def resolve_opponents(
        self, unit: Key, own: Mapping[str, Reference], seats: tuple[int, ...]
    ) -> dict[int, Reference]:
        """Return who plays each agent: the unit's own entry, the top level's, or another unit."""
        shared = self._spread_over_agents(self.config.opponents, ("opponents",))
        chosen = {a: each for a, each in shared.items() if a not in seats}
        chosen |= self._spread_over_agents(own, (*unit, "opponents"))
        for agent_type, agents in self.spec.types.items():
            units = [
                Reference(mainland=m) for m, x in self.find_team_types.items() if agent_type in x
            ]
            units += [Reference(island=i) for i, x in self.island_types.items() if x == agent_type]
            chosen = dict.fromkeys(agents, [*units, RANDOM][0]) | chosen
        return dict(sorted(chosen.items()))

    def _spread_over_agents(self, given: Mapping[str, Reference], key: Key) -> dict[int, Reference]:
        for name, reference in given.items():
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
            for a in validation.find_agents(self.spec, name, (*key, name)):
                if (wanted := validation.get_type(self.spec, a)) not in types[unit]:
                    raise ConfigError(
                        f"the {kind} '{unit}' has no '{wanted}', only {', '.join(types[unit])}. "
                        "Name another.",
                        (*key, name),
                    )
        return validation.map_references_to_agents(self.spec, given, self.external_teams, key)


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
