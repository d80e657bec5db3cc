"""Checks an MO-AIM config against its environment, before anything starts."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from algatross.algorithms.assigning import assign, learner_class
from algatross.algorithms.genetic.mo_aim import components
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.on_policy.learners import OnPolicyLearner
from algatross.config.evolution import (
    IslandConfig,
    IslandSettings,
    MainlandConfig,
    MainlandSettings,
    inherit,
)
from algatross.config.goals import RANDOM, Reference
from algatross.config.schema import Config
from algatross.environments.spec import EnvSpec
from algatross.errors import ConfigError, Key, unknown
from algatross.evaluation import rules
from algatross.policies.stacked import CPU, stacked_policy
from algatross.processes import Surroundings
from algatross.runs.fronts import Front

# A world step with PPO costs about this many of one that only scores teams.
_TRAINING_COST = 8


def plan_archipelago(
    config: Config, spec: EnvSpec, guests: Mapping[str, Front], surroundings: Surroundings
) -> ArchipelagoPlan:
    if not config.mainlands:
        raise ConfigError(
            "MO-AIM needs a mainland. Add one, such as "
            f"`mainlands: {{teams: {{objectives: {{{spec.utilities[0]}: max}}}}}}`.",
            ("mainlands",),
        )
    _check_names(config)
    planner = _Planner(config, spec, guests)
    return ArchipelagoPlan(
        config,
        guests,
        surroundings,
        tuple(planner.island(name, number) for number, name in enumerate(config.islands)),
        tuple(planner.mainland(name) for name in config.mainlands),
    )


def _check_names(config: Config) -> None:
    seen: dict[str, str] = {}
    for kind in ("islands", "mainlands"):
        for name in getattr(config, kind):
            folded = unicodedata.normalize("NFC", name).casefold()
            if folded in seen:
                raise ConfigError(
                    f"this name is too like that of {seen[folded]}: they would share a folder or "
                    "a metric. Rename one.",
                    (kind, name),
                )
            seen[folded] = f"{kind}.{name}"


@dataclass(frozen=True)
class _Planner:
    config: Config
    spec: EnvSpec
    guests: Mapping[str, Front]

    @cached_property
    def plays(self) -> dict[str, str]:
        """Each island's agent type."""
        plays = {}
        for name, island in self.config.islands.items():
            key = ("islands", name, "plays")
            plays[name], *others = rules.types_of(self.spec, island.plays, key)
            if others:
                raise ConfigError(
                    f"the agents named '{island.plays}' have different spaces, so they cannot "
                    f"share a network. Give each an island: {plays[name]}, {', '.join(others)}.",
                    key,
                )
        return plays

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        """Each mainland's agent types."""
        return {
            name: rules.team_types(self.spec, mainland.team, ("mainlands", name, "team"))
            for name, mainland in self.config.mainlands.items()
        }

    def island(self, name: str, number: int) -> IslandPlan:
        spec, own, kind = self.spec, self.config.islands[name], self.plays[name]
        config = inherit(own, self._shared_settings(name), IslandSettings.model_fields)

        def key(*path: str | int) -> Key:
            """Where the setting at `path` was written."""
            return ("islands", name, *path) if own.sets(path) else path

        rules.check_reward(spec, config.reward, ("islands", name, "reward"))
        cls = learner_class(config.algorithm, key("algorithm"))
        if not issubclass(cls, OnPolicyLearner):
            raise ConfigError(
                "a candidate trains only briefly, so its learner must be on-policy: ippo, mappo, "
                "happo, hatrpo or haa2c.",
                key("algorithm"),
            )
        together = config.seats == "all" or (config.seats is None and not cls.local_critic)
        opponents = self._opponents(("islands", name), own.opponents, spec.types[kind])
        # An agent that is given an opponent by its own name is never a candidate's.
        seats = [a for a in spec.types[kind] if spec.agents[a] not in own.opponents.keys() - {kind}]
        alone = together or len(seats) == 1
        if not seats or (alone and kind in own.opponents):
            raise ConfigError(
                f"the island's candidates play every '{kind}' themselves. Remove this entry.",
                ("islands", name, "opponents"),
            )
        learner, playing = config.learner, tuple(seats if together else seats[:1])
        cells, rest = learner.num_envs * len(playing), set(range(len(spec.agents))) - set(playing)
        teams = (playing, *((a,) for a in sorted(rest)))
        assignment = assign(
            config.algorithm,
            {name: playing},
            spec,
            config.policy,
            learner,
            teams,
            None,
            self.config.seed,
            key,
        )
        trainees = cls(assignment, spec, CPU).trainees.values()
        founder = torch.cat([each.genomes[0] for each in trainees]).numpy()
        policy = stacked_policy(assignment.policies[0].home.policy)
        candidates = components.check(config, spec, founder[: policy.actor_size], key)
        updates = config.candidate_updates or max(
            10, math.ceil(2 * spec.max_steps / learner.rollout_steps)
        )
        training = _TRAINING_COST * updates * cells * learner.rollout_steps
        scoring = config.fitness_episodes * spec.max_steps
        cost = self.config.island_iterations * candidates * (training + scoring)
        return IslandPlan(
            name,
            number,
            config,
            kind,
            tuple(seats),
            opponents,
            assignment.policies[0].home,
            assignment,
            founder,
            policy.actor_size,
            cost + config.archive_size * scoring,
        )

    def mainland(self, name: str) -> MainlandPlan:
        spec, own, key = self.spec, self.config.mainlands[name], ("mainlands", name)
        config = inherit(own, self.config, MainlandSettings.model_fields)
        seats = tuple(sorted(a for kind in self.fields[name] for a in spec.types[kind]))
        measures = rules.measures_of(spec, config.objectives, seats, (*key, "objectives"))
        feeders = {}
        for kind in self.fields[name]:
            feeders[kind] = [i for i, each in enumerate(self.plays.values()) if each == kind]
            if not feeders[kind]:
                raise ConfigError(
                    f"no island plays '{kind}', so its teams cannot be filled. Add one with "
                    f"`plays: {kind}`, or leave that type out of `team`.",
                    (*key, "team"),
                )
        _check_reference_point(own, key)
        for block in ("opponents", "eval_opponents"):
            rules.check_not_seated(spec, getattr(own, block), seats, (*key, block))
        opponents = self._opponents(key, own.opponents, seats)
        fixed = rules.eval_references(spec, self.config, name, self.guests)
        scored = self.config.mainland_iterations * config.n_teams * config.selection.episodes
        return MainlandPlan(
            name,
            config,
            seats,
            rules.slots_of(spec, seats),
            measures,
            feeders,
            {a: each for a, each in opponents.items() if a not in seats},
            {a: each for a, each in fixed.items() if a not in seats},
            (scored + config.n_teams * config.front.episodes / 4) * spec.max_steps,
        )

    def _shared_settings(self, island: str) -> IslandSettings:
        """The top-level settings, under the `policy` and `learner` of the mainlands it feeds."""
        own: IslandConfig = self.config.islands[island]
        blocks = {}
        for block in ("policy", "learner"):
            given = {
                k: getattr(own, block).__dict__[k] for k in getattr(own, block).model_fields_set
            }
            passed: dict[str, Any] = {}
            for name, mainland in self.config.mainlands.items():
                settings = getattr(mainland, block)
                for setting in sorted(settings.model_fields_set):
                    value = getattr(settings, setting)
                    if self.plays[island] not in self.fields[name]:
                        continue
                    if passed.setdefault(setting, given.get(setting, value)) != value:
                        raise ConfigError(
                            f"this passes to the island '{island}', which has another value from "
                            "itself or from another mainland. Set it on the islands alone.",
                            ("mainlands", name, block, setting),
                        )
            blocks[block] = getattr(self.config, block).model_copy(update=passed)
        return self.config.model_copy(update=blocks)

    def _opponents(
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
                message = "this is for plain learners. An island's archive serves: {island: name}."
                raise ConfigError(message, (*key, name))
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
            for a in rules.positions_of(self.spec, name, (*key, name)):
                if (wanted := rules.type_of(self.spec, a)) not in kinds[unit]:
                    raise ConfigError(
                        f"the {what} '{unit}' has no '{wanted}', only {', '.join(kinds[unit])}. "
                        "Name another.",
                        (*key, name),
                    )
        return rules.references_by_agent(self.spec, given, self.guests, key)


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
