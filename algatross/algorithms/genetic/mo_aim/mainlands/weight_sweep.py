"""MOMAPPO (Felten et al. 2024), which runs MAPPO for each of a set of weight vectors.

All the weight vectors train in one stack, each with its own team, critic and worlds.
`sweep_algorithm` puts another on-policy learner in MAPPO's place.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import State
from algatross.algorithms.genetic.mo_aim.mainlands.base import MainlandAlgorithm
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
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
_TRAINING_SHARE = 0.9
"""The share of `epoch_steps` that is spent before the teams are offered to the front."""
_PREFIX = "search."


@dataclass(frozen=True)
class ObjectiveScales:
    """The sizes of the objectives' scores, signed so that more is better."""

    values: Matrix
    """The (P, M) mean of each team."""
    ranges: Matrix
    """The (M,) range of each objective, from random play to the teams. Weights are per range."""
    sizes: Matrix
    """The (M,) root mean square of each objective under random play, which hardly moves."""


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
        if len(rates) > 1:
            scales = _measure_scales(mainland, population.elites, trained_epochs > 0)
            is_due = trained_epochs and trained_epochs % config.ols_interval_epochs == 0
            if config.weights == "ols" and is_due:
                copy_from = self._move_to_corners(mainland, scales).tolist()
            scaled = 1 + (scales.values - scales.values.max(0)) / scales.ranges
            weights = mainland.weigh(self.arrays["weights"], scaled)
            self.arrays["rates"] = rates = weights / scales.ranges
            # Critics need a reward whose overall size stays put while the ranges change.
            rates = rates / (rates @ scales.sizes)[:, None]
            named = zip(mainland.config.objectives, scales.ranges.tolist(), strict=True)
            mainland.metrics |= {f"scale/{name}": scale for name, scale in named}
        teams = self._train(mainland, population.teams, rates, copy_from)
        return Population(teams, teams[:0])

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
        """Train for one epoch, where `rates` are the (P, M) rewards per unit of each objective."""
        plan, config = mainland.plan, mainland.config.learner
        assert plan.assignment is not None
        rewards = mainland.make_rewards(plan.assignment.team_reward == "own")
        steps = mainland.allowance and mainland.allowance * _TRAINING_SHARE - mainland.env_steps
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
        # Under `ols` the extremes keep training, so a corner needs a place beside them.
        least = objectives + (config.weights == "ols")
        if objectives > 1 and count_weights(plan) < least:
            raise ConfigError(
                f"'{plan.name}' has {objectives} objectives, so `weights: {config.weights}` needs "
                f"at least {least} weight vectors. Raise this.",
                ("n_weights",),
            )

    def list_settings(self, plan: MainlandPlan) -> set[str]:
        used = set(self.settings)
        if len(plan.objective_specs) > 1:
            used |= {"weights", "n_weights"}
            used |= {"ols_interval_epochs"} if plan.run_config.weights == "ols" else set()
        return used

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
        if (count := len(record.arrays["teams.ids"])) != count_weights(plan):
            raise ConfigError(f"'{name}' trains {count}. {FIXED_ON_RESUME}", ("n_weights",))

    @classmethod
    def estimate_memory(cls, unit: UnitMemory, config: Config) -> Iterator[Need]:
        return unit.estimate_training(config.n_weights or 1, "n_weights")


def count_weights(plan: MainlandPlan) -> int:
    """Return the number of weight vectors that train at once."""
    objectives = len(plan.objective_specs)
    return (
        (plan.run_config.n_weights or _WEIGHTS_PER_OBJECTIVE * objectives) if objectives > 1 else 1
    )


def _to_teams(mainland: Mainland, networks: Arrays) -> Teams:
    members = [networks[policy.name] for policy in mainland.plan.policies]
    return mainland.renumber(Teams.of(members, range(len(members))))


def _measure_scales(mainland: Mainland, teams: Teams, is_trained: bool) -> ObjectiveScales:
    """Use the same episodes at every epoch, so that values can be compared across epochs."""
    plan = mainland.plan
    seed = derive(plan.run_config.seed, plan.name, "survey")
    rollout = mainland.next_episodes(plan.config.selection.episodes, seed)
    results = [mainland.measure(x, rollout, plan.objective_specs) for x in (None, teams)]
    episodes = np.concatenate([result.episodes for result in results])
    means = episodes.mean(1) * plan.signs
    sizes = np.sqrt(np.square(episodes[0]).mean(0))
    ranges = np.maximum(np.ptp(means, axis=0), _NOISE * episodes.std(1).mean(0))
    # Untrained teams have no range to speak of, and an objective that never varies has none.
    ranges = np.where(ranges > 0, ranges, sizes) if is_trained else np.maximum(ranges, sizes)
    ranges = np.where(ranges > 0, ranges, 1)
    return ObjectiveScales(means[1:], ranges, np.where(sizes > 0, sizes, ranges))
