"""MOMAPPO (Felten et al. 2024), which runs MAPPO for each of a set of weight vectors.

All the weight vectors train in one stack, each with its own team, critic and worlds.
`sweep_algorithm` puts another on-policy learner in MAPPO's place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import State
from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.blending import (
    compute_proposing_share,
    estimate_offer_cost,
    offer_blends,
)
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.multipliers import Multipliers
from algatross.algorithms.genetic.mo_aim.mainlands.state import Population
from algatross.algorithms.genetic.mo_aim.mainlands.team_rewards import WeightedRewards
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.policy_mapping import make_learner
from algatross.algorithms.learners.training import Arrays, TrainTask, fit_budget, to_arrays
from algatross.algorithms.memory import Need, UnitMemory
from algatross.config.evolution import inherit
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.seeding import derive
from algatross.core.snapshot import Record
from algatross.pareto.dominance import Indices, non_dominated_rows
from algatross.pareto.weights import Matrix, distances, promising_corners, uniform_weights
from algatross.policies.teams import Teams

_WEIGHTS_PER_OBJECTIVE = 3
# An objective's scale is at least this share of its deviation from episode to episode, so that
# noise is not magnified where all teams do alike.
_NOISE = 0.25
_MULTIPLIER_RATE = 0.5
"""Multipliers move once in an epoch, so they move further than refinement's do in an update."""
_PREFIX = "search."


@dataclass(frozen=True)
class ObjectiveScales:
    """The sizes of the objectives' scores, signed so that more is better."""

    values: Matrix
    """The (P, M) mean of each team."""
    ranges: Matrix
    """The (M,) range of each objective, from random play to the teams. Weights are per range."""
    sizes: Matrix
    """The root mean square of each objective and then of each constraint under random play, which
    hardly moves."""
    constraints: Matrix
    """The (P, E, C) value of each constraint in each episode of each team."""


class WeightSweep(MainlandAlgorithm):
    """Trains one team for each weight vector, on its weighted sum of the objectives."""

    islands, scalariser, learner_key = "unused", "linear", "sweep_algorithm"
    settings = ("sweep_algorithm", "scalariser", "learner", "learner.updates_per_epoch")
    unsaved = ("arrays",)
    arrays: dict[str, NDArray[Any]]
    """The learner's state, the `weights`, and what optimistic linear support has `tried`."""

    def initialise(self, mainland: Mainland) -> Population:
        """The teams start alike, so the first stands for them all."""
        plan, envs = mainland.plan, mainland.envs
        assert plan.assignment is not None
        weights = uniform_weights(mainland.n_objectives, count_weights(plan))
        if listed := _get_listed_weights(plan):
            weights = np.array(listed) / np.sum(listed, 1, keepdims=True)
        learner = make_learner(plan.assignment, envs.spec, envs.device, len(weights))
        nothing = np.zeros((0, weights.shape[1]))
        self.arrays = {"weights": weights, "tried": nothing, "values": nothing}
        self.arrays |= to_arrays(learner.state())
        teams = _to_teams(mainland, to_arrays(learner.genomes))
        return Population(teams[:1], teams[1:])

    def evolve(self, mainland: Mainland, population: Population) -> Population:
        if not mainland.epoch:
            return population
        config, trained_epochs = mainland.plan.run_config, mainland.epoch - 1
        rates, copy_from = self.arrays["weights"], None
        if mainland.n_objectives > 1 or mainland.plan.constraint_specs:
            scales = _measure_scales(mainland, population.elites, trained_epochs > 0)
            is_due = trained_epochs and trained_epochs % config.ols_interval_epochs == 0
            if config.weights == "ols" and is_due and len(rates) > 1:
                copy_from = self._move_to_corners(mainland, scales).tolist()
            scaled = 1 + (scales.values - scales.values.max(0)) / scales.ranges
            weights = mainland.weigh(self.arrays["weights"], scaled)
            self.arrays["rates"] = rates = weights / scales.ranges
            # Critics need a reward whose overall size stays put while the ranges change.
            rates = self._price_constraints(mainland, rates, scales)
            rates = rates / (np.abs(rates) @ scales.sizes)[:, None]
            named = zip(mainland.config.objectives, scales.ranges.tolist(), strict=True)
            mainland.metrics |= {f"scale/{name}": scale for name, scale in named}
        teams = self._train(mainland, population.teams, rates, copy_from)
        mainland.front.add(teams)
        if mainland.n_objectives > 1:
            offer_blends(mainland)
        return Population(teams, teams[:0])

    def _price_constraints(
        self, mainland: Mainland, rates: Matrix, scales: ObjectiveScales
    ) -> Matrix:
        """Extend each team's rates by its reward for a unit of each constraint."""
        plan = mainland.plan
        if not plan.constraint_specs:
            return rates
        multipliers = Multipliers(plan.bounds, len(rates), plan.config.front.episodes)
        multipliers.load_state(self.arrays)
        episodes = scales.constraints
        multipliers.update(episodes.mean(1), np.concatenate(episodes), _MULTIPLIER_RATE)
        self.arrays |= multipliers.state()
        return multipliers.add_prices(rates)

    def _move_to_corners(self, mainland: Mainland, scales: ObjectiveScales) -> Indices:
        """Move weight vectors to the most promising corners, and return the team that each copies.

        The extremes train on, since they set the ranges, and so do vectors for which no corner is
        left. What has been `tried` is kept per unit of each objective, since the ranges change.
        """
        tried, values = self.arrays["rates"], scales.values
        if not any(each.evolves for each in mainland.plan.opponents.values()):
            tried = np.concatenate([self.arrays["tried"], tried])
            values = np.concatenate([self.arrays["values"], values])
        values, scaled = values[non_dominated_rows(values)], tried * scales.ranges
        corners = promising_corners(
            (values - values.min(0)) / scales.ranges, scaled / scaled.sum(1, keepdims=True)
        )
        weights = self.arrays["weights"].copy()
        sources, free = np.arange(len(weights)), list(range(weights.shape[1], len(weights)))
        for corner in corners[: len(free)]:
            row = free.pop(int(distances(corner[None], weights[free]).argmin()))
            weights[row] = corner
            # Two or more teams tie at a corner, so rounding must not decide between them.
            sources[row] = (scales.values / scales.ranges @ corner).round(4).argmax()
        mainland.metrics["corners"] = len(corners)
        self.arrays |= {"weights": weights, "tried": tried, "values": values}
        return sources

    def _train(
        self, mainland: Mainland, teams: Teams, rates: Matrix, copy_from: list[int] | None
    ) -> Teams:
        """Train for one epoch, where `rates` are paid per unit of each objective and constraint."""
        plan, config = mainland.plan, mainland.config.learner
        assert plan.assignment is not None
        rewards = mainland.make_rewards(plan.assignment.team_reward == "own")
        steps = None
        if mainland.allowance is not None:
            blending = compute_proposing_share(mainland) if mainland.config.refinement.blends else 0
            offering = len(teams) * estimate_offer_cost(mainland)
            steps = mainland.allowance * (1 - blending * (mainland.n_objectives > 1))
            steps -= mainland.env_steps + offering
        result = TrainTask(
            plan.name,
            partial(make_learner, plan.assignment),
            len(teams),
            {x.name: teams.genomes[:, n, : x.size] for n, x in enumerate(plan.sources)},
            mainland.next_episodes(config.num_envs),
            rewards.utilities,
            WeightedRewards(rewards, rates),
            fit_budget(config, config.updates_per_epoch, len(teams) * config.num_envs, steps),
            mainland.steps_before + mainland.env_steps,
            state=self.arrays,
            copy_from=copy_from,
            reads_features=rewards.reads_features,
            has_new_opponents=plan.meets_rivals,
        ).run(mainland.envs)
        mainland.count_steps(result.env_steps)
        self.arrays |= result.state
        measured = defaultdict(list)
        for metrics in (each for update in result.metrics for each in update.values()):
            for name, values in metrics.items():
                measured[name].append(values.flatten().float())
        mainland.metrics |= {name: float(torch.cat(x).mean()) for name, x in measured.items()}
        return _to_teams(mainland, result.networks)

    def state(self) -> dict[str, Any]:
        return super().state() | {_PREFIX + name: array for name, array in self.arrays.items()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.arrays = {
            k.removeprefix(_PREFIX): x for k, x in state.items() if k.startswith(_PREFIX)
        }

    def check(self, plan: MainlandPlan) -> None:
        config, objectives = plan.run_config, len(plan.objective_specs)
        for number, vector in enumerate(listed := _get_listed_weights(plan)):
            if len(vector) != objectives or not any(vector):
                raise ConfigError(
                    f"vector {number + 1} needs a weight for each objective of '{plan.name}' "
                    f"({', '.join(plan.config.objectives)}), with at least one above 0.",
                    ("weights",),
                )
        # Under `ols` the extremes keep training, so a corner needs a place beside them.
        least = objectives + (config.weights == "ols")
        if objectives > 1 and not listed and count_weights(plan) < least:
            raise ConfigError(
                f"'{plan.name}' has {objectives} objectives, so `weights: {config.weights}` needs "
                f"at least {least} weight vectors. Raise this.",
                ("n_weights",),
            )

    def list_settings(self, plan: MainlandPlan) -> set[str]:
        used = set(self.settings)
        if len(plan.objective_specs) > 1:
            used |= {"weights", "refinement.blends"}
            used |= set() if _get_listed_weights(plan) else {"n_weights"}
            used |= {"ols_interval_epochs"} if plan.run_config.weights == "ols" else set()
        return used

    def list_notes(self, plan: MainlandPlan) -> list[str]:
        if not (composition := plan.searched_composition):
            return []
        even = ", ".join(map("{}: {}".format, composition.types, composition.even))
        return [
            f"momappo does not search the make-up, so every team of '{plan.name}' has {{{even}}}. "
            "For another, give `composition.min` counts that add up to its `capacity`."
        ]

    def check_resume(self, plan: MainlandPlan, before: Config, record: Record) -> None:
        name, earlier = plan.name, inherit(before.mainlands[plan.name], before, ["learner"])
        if before.sweep_algorithm.name != plan.run_config.sweep_algorithm.name:
            message = f"the run's is {before.sweep_algorithm}. {FIXED_ON_RESUME}"
            raise ConfigError(message, ("sweep_algorithm",))
        if list(plan.config.objectives.items()) != list(earlier.objectives.items()):
            message = f"each team has been trained on its own mix of these. {FIXED_ON_RESUME}"
            raise ConfigError(message, ("mainlands", name, "objectives"))
        if (valued := earlier.learner.critic_values) != plan.config.learner.critic_values:
            message = f"the critics of '{name}' value the {valued}. {FIXED_ON_RESUME}"
            raise ConfigError(message, ("learner", "critic_values"))
        is_listed = any(not isinstance(x.weights, str) for x in (before, plan.run_config))
        if is_listed and before.weights != plan.run_config.weights:
            message = f"each team has been trained on its own weights. {FIXED_ON_RESUME}"
            raise ConfigError(message, ("weights",))
        if (count := len(record.arrays["teams.ids"])) != count_weights(plan):
            raise ConfigError(f"'{name}' trains {count}. {FIXED_ON_RESUME}", ("n_weights",))

    @classmethod
    def estimate_memory(cls, unit: UnitMemory, config: Config) -> Iterator[Need]:
        if not isinstance(config.weights, str):
            return unit.estimate_training(len(config.weights), "weights")
        return unit.estimate_training(config.n_weights or 1, "n_weights")


def count_weights(plan: MainlandPlan) -> int:
    """Return the number of weight vectors that train at once."""
    objectives = len(plan.objective_specs)
    wanted = len(_get_listed_weights(plan)) or plan.run_config.n_weights
    return (wanted or _WEIGHTS_PER_OBJECTIVE * objectives) if objectives > 1 else 1


def _get_listed_weights(plan: MainlandPlan) -> Sequence[Sequence[float]]:
    weights = plan.run_config.weights
    return () if isinstance(weights, str) or len(plan.objective_specs) == 1 else weights


def _to_teams(mainland: Mainland, networks: Arrays) -> Teams:
    members = [networks[policy.name] for policy in mainland.plan.policies]
    return mainland.renumber(Teams.of(members, range(len(members))))


def _measure_scales(mainland: Mainland, teams: Teams, is_trained: bool) -> ObjectiveScales:
    """Use the same episodes at every epoch, so that values can be compared across epochs."""
    plan = mainland.plan
    seed = derive(plan.run_config.seed, plan.name, "survey")
    rollout = mainland.next_episodes(mainland.count_selection_episodes(), seed)
    results = [mainland.measure(x, rollout, plan.front_task.objectives) for x in (None, teams)]
    count = min(result.episodes.shape[1] for result in results)
    measured = np.concatenate([result.episodes[:, :count] for result in results])
    episodes, constraints = np.split(measured, [mainland.n_objectives], 2)
    means = episodes.mean(1) * plan.signs
    sizes = np.sqrt(np.square(episodes[0]).mean(0))
    ranges = np.maximum(np.ptp(means, axis=0), _NOISE * episodes.std(1).mean(0))
    # Untrained teams have no range to speak of, and an objective that never varies has none.
    ranges = np.where(ranges > 0, ranges, sizes) if is_trained else np.maximum(ranges, sizes)
    ranges = np.where(ranges > 0, ranges, 1)
    all_sizes = np.append(
        np.where(sizes > 0, sizes, ranges), np.sqrt(np.square(constraints).mean((0, 1)))
    )
    return ObjectiveScales(means[1:], ranges, all_sizes, constraints[1:])
