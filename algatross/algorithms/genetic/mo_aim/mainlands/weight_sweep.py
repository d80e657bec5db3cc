"""MOMAPPO (Felten et al. 2024): MAPPO for each of a set of weight vectors, here in one stack.

A *lane* is one weight vector, with its team, its critic and its worlds. `sweep_algorithm` puts
another on-policy learner in MAPPO's place.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.baselines.search import Population, Search
from algatross.algorithms.baselines.search_plan import Sweep
from algatross.algorithms.learners.on_policy.learners import OnPolicyLearner
from algatross.algorithms.learners.policy_mapping import find_learner
from algatross.algorithms.learners.training import LEAST_UPDATES, collect_rollouts
from algatross.core.errors import RunError
from algatross.core.seeding import derive
from algatross.core.snapshot import Snapshot
from algatross.environments.runners import RolloutCollector
from algatross.evaluation.validation import ObjectiveSpec
from algatross.pareto.dominance import non_dominated_rows
from algatross.pareto.weights import Matrix, distances, promising_corners, uniform_weights
from algatross.policies.teams import Teams

# An objective's scale is at least this share of its deviation from episode to episode, so that
# noise is not magnified where all teams do alike.
_NOISE = 0.25


@dataclass(frozen=True)
class Survey:
    """Episode sums of the objectives' utilities, signed so that more is better."""

    values: Matrix  # (P, objectives)
    scales: Matrix
    """(objectives,): the range of each, from random play to the lanes. Weights are per range."""
    sizes: Matrix
    """(objectives,): the root mean square of each under random play, which hardly moves."""


class WeightSweep(Search):
    mainland: Sweep

    def found(self) -> Population:
        """The lanes start alike, so one stands for all."""
        weights = uniform_weights(len(self.mainland.objective_specs), self.mainland.lanes)
        nothing = np.zeros((0, weights.shape[1]))
        arrays = {"weights": weights, "tried": nothing, "values": nothing}
        return replace(self._population(self._learner(), 0, arrays), elites=1)

    def improve(self, population: Population, last: Snapshot) -> Population:
        learner, arrays = self._learner(), dict(population.arrays)
        for slot, genomes in enumerate(learner.genomes.values()):
            genomes.copy_(torch.tensor(population.teams.genomes[:, slot, : genomes.shape[1]]))
        learner.load_state({name: torch.tensor(arrays[name]) for name in learner.state()})
        rates = arrays["weights"]
        if len(rates) > 1:
            survey = self._survey(population.teams[: population.elites], last.epoch > 0)
            round_over = last.epoch and last.epoch % self.config.ols_interval_epochs == 0
            if self.config.weights == "ols" and round_over:
                arrays |= self._next_round(learner, arrays, survey)
            arrays["rates"] = rates = arrays["weights"] / survey.scales
            # Critics need a reward whose overall size stays put while the scales change.
            rates = rates / (rates @ survey.sizes)[:, None]
            scales = zip(self.mainland.config.objectives, survey.scales.tolist(), strict=True)
            self.metrics |= {f"scale/{name}": scale for name, scale in scales}
        self._train(learner, rates, last.env_steps)
        return self._population(learner, last.epoch + 1, arrays)

    def _learner(self) -> OnPolicyLearner:
        mainland, cls = self.mainland, find_learner(self.mainland.assignment.algorithm)
        assert issubclass(cls, OnPolicyLearner)
        return cls(mainland.assignment, self.worlds.spec, self.worlds.device, mainland.lanes)

    def _population(
        self, learner: OnPolicyLearner, epoch: int, arrays: Mapping[str, NDArray[Any]]
    ) -> Population:
        """Each epoch's teams are new ones, with ids of their own."""
        if not all(bool(each.genomes.isfinite().all()) for each in learner.trainees.values()):
            raise RunError(f"A network of '{self.mainland.name}' has diverged: lower learner.lr.")
        members = [genomes.cpu().numpy() for genomes in learner.genomes.values()]
        teams = Teams.of(members, range(len(members)))
        state = {name: tensor.cpu().numpy() for name, tensor in learner.state().items()}
        teams = replace(teams, ids=epoch * len(teams) + teams.ids)
        return Population(teams, len(teams), {**arrays, **state})

    def _survey(self, teams: Teams, trained: bool) -> Survey:
        """On the same episodes at every epoch, so that values can be compared across epochs."""
        mainland = self.mainland
        key = derive(self.config.seed, mainland.name, "survey")
        match = self.match(mainland.config.selection.episodes, key)
        sums = [ObjectiveSpec(each.utility, each.positions) for each in mainland.objective_specs]
        episodes = np.concatenate([self.score(match, x, sums).episodes for x in (None, teams)])
        means = episodes.mean(1) * mainland.signs
        sizes = np.sqrt(np.square(episodes[0]).mean(0))
        scales = np.maximum(np.ptp(means, axis=0), _NOISE * episodes.std(1).mean(0))
        # Untrained teams have no range to speak of, and an objective that never varies has none.
        scales = np.where(scales > 0, scales, sizes) if trained else np.maximum(scales, sizes)
        scales = np.where(scales > 0, scales, 1)
        return Survey(means[1:], scales, np.where(sizes > 0, sizes, scales))

    def _next_round(
        self, learner: OnPolicyLearner, arrays: Mapping[str, NDArray[Any]], survey: Survey
    ) -> dict[str, Matrix]:
        """Move lanes to the most promising corners, each from the team that does best there.

        The extremes train on, since they set the scales, and so do lanes for which no corner is
        left. What has been `tried` is kept per unit of each objective, since the scales change.
        """
        tried, values = arrays["rates"], survey.values
        if not any(each.evolves for each in self.mainland.opponents.values()):
            tried = np.concatenate([arrays["tried"], tried])
            values = np.concatenate([arrays["values"], values])
        values, scaled = values[non_dominated_rows(values)], tried * survey.scales
        corners = promising_corners(
            (values - values.min(0)) / survey.scales, scaled / scaled.sum(1, keepdims=True)
        )
        weights, sources = arrays["weights"].copy(), np.arange(self.mainland.lanes)
        free = list(range(weights.shape[1], len(weights)))
        for corner in corners[: len(free)]:
            lane = free.pop(int(distances(corner[None], weights[free]).argmin()))
            weights[lane] = corner
            # Two or more teams tie at a corner, so rounding must not decide between them.
            sources[lane] = (survey.values / survey.scales @ corner).round(4).argmax()
        for trainee in learner.trainees.values():
            for stack in (trainee.genomes, *trainee.adam.moments, trainee.kl_coefs):
                stack.copy_(stack[sources.tolist()])
        self.metrics["corners"] = len(corners)
        return {"weights": weights, "tried": tried, "values": values}

    def _train(self, learner: OnPolicyLearner, rates: Matrix, steps_before: int) -> None:
        """One epoch, where `rates` are (P, objectives) rewards per unit of utility."""
        mainland, config, lanes = self.mainland, self.mainland.config.learner, len(rates)
        match, spec = self.match(config.num_envs, self.next_seed()), self.worlds.spec
        controllers = [
            *match.make_opponents(self.worlds, lanes),
            *learner.begin(match.cells(self.worlds, lanes)).values(),
        ]
        env = self.worlds.batch(lanes * config.num_envs)
        utilities = [each.utility for each in mainland.objective_specs]
        collector = RolloutCollector(env, controllers, match.seed, utilities, config.num_envs)
        shares = torch.tensor(
            mainland.reward_shares(len(spec.agents), mainland.assignment.team_reward),
            device=env.device,
        )
        by_world = torch.tensor(rates.T, dtype=torch.float32, device=env.device)
        by_world = by_world.repeat_interleave(config.num_envs, 1)[:, None]
        measured: dict[str, list[Tensor]] = defaultdict(list)
        spell = collect_rollouts(
            collector.collect, spec, config.rollout_steps, config.updates_per_epoch, LEAST_UPDATES
        )
        for update, rollout in enumerate(spell):
            rewards = (shares @ rollout.utilities * by_world).sum(1)
            steps, seed = steps_before + self.env_steps, derive(match.seed, update)
            for metrics in learner.learn(rollout, rewards, steps, seed).values():
                for name, values in metrics.items():
                    measured[name].append(values)
            self.env_steps += rollout.done.numel()
        self.metrics |= {name: float(torch.cat(each).mean()) for name, each in measured.items()}
