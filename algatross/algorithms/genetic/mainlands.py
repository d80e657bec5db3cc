"""The `mainlands` block, checked against its environment. MO-AIM and its baselines share it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from algatross.algorithms.base import Plan
from algatross.config.base import case_blind
from algatross.config.evolution import MainlandConfig, MainlandSettings, inherit
from algatross.config.goals import RANDOM, Reference
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError, Key, unknown
from algatross.core.seeding import derive
from algatross.core.snapshot import Snapshot
from algatross.core.spec import EnvSpec
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.policies.front import Front, Slot
from algatross.policies.teams import Floats, Integers

if TYPE_CHECKING:
    from algatross.environments.runners import VecEnvCache
    from algatross.evaluation.archive_evaluator import ArchiveEvaluator

_NO_ISLANDS = "Use {mainland: name}, random, scripted or {run: path}."


@dataclass(frozen=True)
class MainlandTask:
    """Who plays whom, and for what. It says nothing of where teams come from."""

    name: str
    config: MainlandConfig
    """With what it inherits filled in."""
    seats: tuple[int, ...]
    slots: tuple[Slot, ...]
    objective_specs: tuple[validation.ObjectiveSpec, ...]
    opponents: Mapping[int, Reference]
    eval_opponents: Mapping[int, Reference]

    @property
    def elites(self) -> int:
        wanted = round(self.config.n_teams * self.config.selection.elite_fraction)
        return min(max(wanted, 1), self.config.n_teams - 1)

    @property
    def signs(self) -> Integers:
        return np.array([objective.sign for objective in self.config.objectives.values()])

    def scores(self) -> dict[str, int]:
        """As `Plan.scores`."""
        best = {f"best/{name}": each.sign for name, each in self.config.objectives.items()}
        own = {"hypervolume": 1, "front_size": 1, **best}
        return {f"{self.name}/{name}": sign for name, sign in own.items()}

    def reward_shares(self, agents: int, pooling: str) -> Floats:
        """(objectives, A, A): the signed share of each agent's utility that each agent gets."""
        shares = np.zeros((len(self.objective_specs), agents, agents), np.float32)
        for share, objective_spec, sign in zip(
            shares, self.objective_specs, self.signs, strict=True
        ):
            of = list(objective_spec.positions)
            share[:, of] = sign if pooling == "sum" else sign / len(of)
            if pooling == "own":
                share[of] = sign * np.eye(agents)[of]
        return shares

    def judge(self, plan: Plan, worlds: "VecEnvCache") -> "ArchiveEvaluator":
        """Its episodes depend on the seed and the mainland's name, and never on the algorithm."""
        from algatross.evaluation.archive_evaluator import ArchiveEvaluator

        config, key = self.config, derive(plan.config.seed, self.name, "front")
        labels = [each.label for each in self.eval_opponents.values()]
        objectives = {name: each.model_dump() for name, each in config.objectives.items()}
        task = plan.config.env.model_dump(mode="json", exclude={"workers"})
        given = config.reference_point is not None
        return ArchiveEvaluator(
            worlds,
            EvalTask(
                RolloutSpec(
                    self.seats,
                    validation.resolve_fixed_opponents(self.eval_opponents, plan.external_teams),
                    config.front.episodes,
                    key,
                ),
                self.objective_specs,
            ),
            config.front.size,
            derive(key, labels, list(objectives.items()), task, config.front.episodes, given),
            config.reference_point,
        )

    def check_same_team(self, before: Config, snapshot: Snapshot) -> None:
        agents = [slot["agent"] for slot in snapshot.mainlands[self.name].state["slots"]]
        if agents != [slot.agent for slot in self.slots]:
            moved = self.config.team != before.mainlands[self.name].team
            raise ConfigError(
                f"the teams of '{self.name}' are {', '.join(agents)}. {FIXED_ON_RESUME}",
                ("mainlands", self.name, "team") if moved else ("env",),
            )


@dataclass(frozen=True)
class MainlandPlanner:
    config: Config
    spec: EnvSpec
    external_teams: Mapping[str, Front]

    @cached_property
    def plays(self) -> dict[str, str]:
        """Each island's agent type. Only MO-AIM has any."""
        return {}

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        """Each mainland's agent types."""
        return {
            name: validation.team_types(self.spec, mainland.team, ("mainlands", name, "team"))
            for name, mainland in self.config.mainlands.items()
        }

    def check_units(self, algorithm: str, kinds: Iterable[str]) -> None:
        """There is a mainland, and the units of these `kinds` can be told apart by name."""
        if not self.config.mainlands:
            raise ConfigError(
                f"{algorithm} needs a mainland. Add one, such as "
                f"`mainlands: {{teams: {{objectives: {{{self.spec.utilities[0]}: max}}}}}}`.",
                ("mainlands",),
            )
        seen: dict[str, str] = {}
        for kind in kinds:
            for name in getattr(self.config, kind):
                folded = case_blind(name)
                if folded in seen:
                    raise ConfigError(
                        f"this name is too like that of {seen[folded]}: they would share a folder "
                        "or a metric. Rename one.",
                        (kind, name),
                    )
                seen[folded] = f"{kind}.{name}"

    def key(self, mainland: str, *path: str | int) -> Key:
        """Where the setting at `path` was written."""
        own = self.config.mainlands[mainland].sets(path)
        return ("mainlands", mainland, *path) if own else path

    def task(self, name: str) -> MainlandTask:
        spec, own, key = self.spec, self.config.mainlands[name], ("mainlands", name)
        config = inherit(own, self.config, MainlandSettings.model_fields)
        seats = tuple(sorted(a for kind in self.fields[name] for a in spec.types[kind]))
        objective_specs = validation.resolve_objectives(
            spec, config.objectives, seats, (*key, "objectives")
        )
        _check_reference_point(own, key)
        for block in ("opponents", "eval_opponents"):
            validation.check_not_seated(spec, getattr(own, block), seats, (*key, block))
        opponents = self.opponents(key, own.opponents, seats)
        fixed = validation.eval_references(spec, self.config, name, self.external_teams)
        return MainlandTask(
            name,
            config,
            seats,
            validation.make_slots(spec, seats),
            objective_specs,
            {a: each for a, each in opponents.items() if a not in seats},
            {a: each for a, each in fixed.items() if a not in seats},
        )

    def opponents(
        self, unit: Key, own: Mapping[str, Reference], seats: tuple[int, ...]
    ) -> dict[int, Reference]:
        """For every agent: the unit's own entry, else the top-level one, else co-evolution."""
        shared = self._references(self.config.opponents, ("opponents",))
        chosen = {a: each for a, each in shared.items() if a not in seats}
        chosen |= self._references(own, (*unit, "opponents"))
        for kind, agents in self.spec.types.items():
            defaults = [Reference(mainland=m) for m, kinds in self.fields.items() if kind in kinds]
            defaults += [Reference(island=i) for i, each in self.plays.items() if each == kind]
            chosen = dict.fromkeys(agents, [*defaults, RANDOM][0]) | chosen
        return dict(sorted(chosen.items()))

    def _references(self, given: Mapping[str, Reference], key: Key) -> dict[int, Reference]:
        for name, reference in given.items():
            if reference.earlier is not None:
                cure = "An island's archive serves: {island: name}." if self.plays else _NO_ISLANDS
                raise ConfigError(f"this is for plain learners. {cure}", (*key, name))
            if reference.island and not self.plays:
                raise ConfigError(f"this run has no islands. {_NO_ISLANDS}", (*key, name))
            if not reference.evolves:
                continue
            what, unit = (
                ("island", reference.island)
                if reference.island
                else ("mainland", reference.mainland)
            )
            kinds = (
                {i: [each] for i, each in self.plays.items()} if reference.island else self.fields
            )
            if unit not in kinds:
                raise ConfigError(unknown(what, unit, kinds), (*key, name))
            for a in validation.find_agents(self.spec, name, (*key, name)):
                if (wanted := validation.get_type(self.spec, a)) not in kinds[unit]:
                    raise ConfigError(
                        f"the {what} '{unit}' has no '{wanted}', only {', '.join(kinds[unit])}. "
                        "Name another.",
                        (*key, name),
                    )
        return validation.references_by_agent(self.spec, given, self.external_teams, key)


def _check_reference_point(config: MainlandConfig, key: Key) -> None:
    if config.reference_point is None:
        return
    for name in config.reference_point:
        if name not in config.objectives:
            message = unknown("objective", name, config.objectives)
            raise ConfigError(message, (*key, "reference_point", name))
    if missing := [name for name in config.objectives if name not in config.reference_point]:
        raise ConfigError(
            f"it needs a value for every objective. Add {', '.join(missing)}.",
            (*key, "reference_point"),
        )
