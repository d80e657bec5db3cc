"""Checks an MO-AIM config against its environment, before anything starts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from algatross.algorithms.genetic.mainlands import MainlandPlanner, MainlandTask
from algatross.algorithms.genetic.mo_aim.islands import components
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.warm_start import apply_warm_start
from algatross.algorithms.learners.on_policy.batches import check_minibatches
from algatross.algorithms.learners.on_policy.learners import OnPolicyLearner
from algatross.algorithms.learners.policy_mapping import assign, find_learner
from algatross.algorithms.learners.training import LEAST_UPDATES
from algatross.config.evolution import IslandConfig, IslandSettings, inherit
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key, unknown
from algatross.core.spec import EnvSpec
from algatross.distributed.worker_context import WorkerContext
from algatross.evaluation import validation
from algatross.policies.front import Front
from algatross.policies.stacked import CPU, stacked_policy

# A world step with PPO costs about this many of one that only scores teams.
_TRAINING_COST = 8
_REFINED, _MOST_UPDATES = 2, 100
_PRACTICE = 32
"""By default a refined team trains for this many times the episodes that will then judge it."""


def plan_archipelago(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> ArchipelagoPlan:
    planner = _Planner(config, spec, external_teams)
    planner.check_units("MO-AIM", ("islands", "mainlands"))
    units = [*config.islands, *config.mainlands]
    for name in config.ray.units:
        if name not in units:
            raise ConfigError(unknown("unit", name, units), ("ray", "units", name))
    plan = ArchipelagoPlan(
        config,
        external_teams,
        worker_context,
        tuple(planner.island(name, number) for number, name in enumerate(config.islands)),
        tuple(planner.mainland(name) for name in config.mainlands),
    )
    return apply_warm_start(plan) if config.warm_start else plan


class _Planner(MainlandPlanner):
    @cached_property
    def plays(self) -> dict[str, str]:
        """Each island's agent type."""
        plays = {}
        for name, island in self.config.islands.items():
            key = ("islands", name, "plays")
            plays[name], *others = validation.find_types(self.spec, island.plays, key)
            if others:
                raise ConfigError(
                    f"the agents named '{island.plays}' have different spaces, so they cannot "
                    f"share a network. Give each an island: {plays[name]}, {', '.join(others)}.",
                    key,
                )
        return plays

    def island(self, name: str, number: int) -> IslandPlan:
        spec, own, kind = self.spec, self.config.islands[name], self.plays[name]
        config = inherit(own, self._shared_settings(name), IslandSettings.model_fields)

        def key(*path: str | int) -> Key:
            """Where the setting at `path` was written."""
            return ("islands", name, *path) if own.sets(path) else path

        validation.check_reward(spec, config.reward, ("islands", name, "reward"))
        cls = find_learner(config.algorithm, key("algorithm"))
        if not issubclass(cls, OnPolicyLearner):
            raise ConfigError(
                "a candidate trains only briefly, so its learner must be on-policy: ippo, mappo, "
                "happo, hatrpo or haa2c.",
                key("algorithm"),
            )
        together = config.seats == "all" or (config.seats is None and not cls.local_critic)
        opponents = self.opponents(("islands", name), own.opponents, spec.types[kind])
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
        # A founder is drawn by name. A type's islands share one, so that their weights can mix.
        (own_policy,) = assignment.policies
        by_type = replace(own_policy, policy_source=replace(own_policy.policy_source, name=kind))
        trainees = cls(replace(assignment, policies=(by_type,)), spec, CPU).trainees.values()
        initial_genome = torch.cat([each.genomes[0] for each in trainees]).numpy()
        policy = stacked_policy(assignment.policies[0].policy_source.policy)
        candidates = components.check(config, spec, initial_genome[: policy.actor_size], key)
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
            assignment.policies[0].policy_source,
            assignment,
            initial_genome,
            policy.actor_size,
            cost + config.archive_size * scoring,
        )

    def mainland(self, name: str) -> MainlandPlan:
        task, source_islands = self.task(name), {}
        for kind in self.fields[name]:
            source_islands[kind] = [i for i, each in enumerate(self.plays.values()) if each == kind]
            if not source_islands[kind]:
                raise ConfigError(
                    f"no island plays '{kind}', so its teams cannot be filled. Add one with "
                    f"`plays: {kind}`, or leave that type out of `team`.",
                    ("mainlands", name, "team"),
                )
        config, length, refined = (
            task.config,
            self.spec.max_steps,
            self._refined(task, source_islands),
        )
        steps = config.learner.num_envs * config.learner.rollout_steps
        least = math.ceil(_PRACTICE * config.front.episodes * length / steps)
        least = min(max(least, LEAST_UPDATES), _MOST_UPDATES)
        scored = self.config.mainland_iterations * config.n_teams * config.selection.episodes
        judged = (task.elites + refined + config.refinement.blends) * config.front.episodes
        samples = refined * (config.refinement.updates or least) * steps * len(task.seats)
        cost = (scored + judged) * length + _TRAINING_COST * samples
        return MainlandPlan(
            **vars(task),
            source_islands=source_islands,
            refined=refined,
            least_updates=least,
            cost=cost,
        )

    def _refined(self, task: MainlandTask, source_islands: Mapping[str, list[int]]) -> int:
        """How many teams are. It refuses a refinement that cannot be done."""
        refinement, learner = task.config.refinement, task.config.learner
        key = partial(self.key, task.name)
        lacking = [
            name
            for number, (name, island) in enumerate(self.config.islands.items())
            if any(number in each for each in source_islands.values())
            and not find_learner(island.algorithm).local_critic
        ]
        if lacking and refinement.teams:
            raise ConfigError(
                f"refinement needs each member's own critic, and those of '{lacking[0]}' have "
                "none. Train that island with ippo, or set this to 0.",
                key("refinement", "teams"),
            )
        if lacking or refinement.teams == 0:
            return 0
        try:
            check_minibatches(learner, learner.num_envs * learner.rollout_steps)
        except ConfigError as error:
            raise ConfigError(str(error), key(*error.key)) from error
        return refinement.teams or _REFINED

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
