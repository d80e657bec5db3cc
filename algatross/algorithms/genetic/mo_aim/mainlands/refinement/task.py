"""The task that trains one conditioned team for all preferences at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.multipliers import Multipliers
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.conditioned_ppo import ConditionedPPO
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.episodes import BestEpisodes, Episode
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.make_ups import MakeUpModel
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.preferences import (
    BYTE_SCALING,
    WithPreferences,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.sampling import (
    draw_training_preferences,
    drop_team_size,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.schedule import Schedule
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix, ScoreModel
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.team import ConditionedTeam
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.vector_critic import VectorCritic
from algatross.algorithms.genetic.mo_aim.mainlands.team_rewards import TeamRewards
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.training import (
    Budget,
    check_finite,
    run_updates,
    to_arrays,
)
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive, generator
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.pareto.dominance import SignedScores
from algatross.pareto.weights import distances
from algatross.policies.teams import Integers

_MULTIPLIER_RATE, _DRIFT_SHARE = 0.05, 0.4
_INITIAL_SCALE = 0.3
"""The standard deviation of the conditions' first weights."""


@dataclass(frozen=True)
class RefinementResult:
    """A conditioned team after a phase of training."""

    team: ConditionedTeam
    episodes: list[Episode]
    """The episodes that would add most to the front."""
    metrics: Mapping[str, float]
    env_steps: int


@dataclass(frozen=True)
class RefinementTask:
    """A phase of training in which every episode has its own preference. It can be pickled."""

    plan: MainlandPlan
    team: ConditionedTeam
    rollout: RolloutSpec
    rewards: TeamRewards
    weigh: Callable[[Matrix, Matrix], Matrix]
    """The scalariser's method."""
    front: SignedScores
    reference: SignedScores
    front_episodes: int
    """The number of episodes on which the front will judge a team."""
    n_episodes: int
    """The most episodes to keep for imitation."""
    schedule: Schedule
    budget: Budget
    schedule_step: int

    def run(self, envs: VecEnvCache) -> RefinementResult:
        """Train in `envs`, and return the new weights."""
        plan, spec, config = self.plan, self.rollout, self.plan.config.learner
        learners, model, multipliers = self._restore(envs)
        residuals: list[tuple[Integers, Matrix]] = []
        groups = [[plan.seats[slot] for slot in slots] for slots in plan.slots_by_type]
        rng = generator(spec.seed, "preferences")
        table = draw_training_preferences(model, self.schedule.end_share, rng)
        table = drop_team_size(plan, table)
        packs = envs.spec.observes_bytes and not self.rewards.reads_features
        packs &= all(x.policy.actor.config.normalise_observations for x in learners)
        for learner in learners if packs else ():
            learner.policy.scaling = BYTE_SCALING
            learner.policy.fix_scaling(learner.lifted)
        preferences = torch.tensor(table.T).float()
        env = WithPreferences(envs.batch(spec.episodes), preferences, groups, packs)
        cells, controllers = spec.assign_cells(envs, 1)[:, 0], spec.make_opponents(envs, 1)
        controllers += [x.begin(cells[agents]) for x, agents in zip(learners, groups, strict=True)]
        chosen = spec.choose_agents(envs, 1)
        collector = RolloutCollector(
            env, controllers, spec.seed, self.rewards.utilities, None, chosen, packs
        )
        best = BestEpisodes(self.front, self.reference, plan.bounds, self.n_episodes)
        steps, measured = 0, defaultdict(list)

        def learn(rollout: Rollout) -> None:
            nonlocal steps
            payments, preferences = self.rewards(rollout), env.take_history()
            ended = _to_rows(preferences[:, rollout.done]), _to_rows(payments.scores)
            model.add(*ended)
            paid = payments.rewards[:, : len(self.reference)].any(2).float().mean((0, 2))
            measured["paid_steps"].append(float(paid.min()))
            best.add(rollout, *ended)
            if spec.make_ups is not None and len(ended[1]):
                errors = ended[1][:, : len(self.reference)] - model.predict(ended[0])
                residuals.append((rollout.done.nonzero()[:, 1].cpu().numpy(), errors))
            if plan.constraint_specs and len(ended[1]):
                episodes = ended[1][:, len(self.reference) :]
                multipliers.update(model.predict_constraints(), episodes, _MULTIPLIER_RATE)
            weigh = partial(self._weigh, model, multipliers, preferences)
            rates, seed = config.rates_at(self.schedule_step + steps), derive(spec.seed, steps)
            rates = replace(rates, actor=rates.actor * self.schedule.rate_share)
            for learner in learners:
                given = payments.rewards, weigh, rates, self.schedule, seed
                for name, value in learner.update(rollout, *given).items():
                    measured[name].append(value)
            steps += rollout.done.numel()

        run_updates(collector.collect, learn, self.budget, envs.spec)
        arrays = model.state() | multipliers.state()
        if (composition := plan.searched_composition) and spec.make_ups is not None:
            make_ups = MakeUpModel(composition, len(self.reference), self.team.arrays)
            if residuals:
                worlds, errors = map(np.concatenate, zip(*residuals, strict=True))
                make_ups.add(composition.count(spec.make_ups[0, worlds]), errors)
            arrays |= make_ups.state()
        for number, learner in enumerate(learners):
            arrays |= to_arrays(learner.state(str(number)))
        check_finite(plan.name, *arrays.values())
        metrics = {name: fmean(values) for name, values in measured.items()}
        return RefinementResult(replace(self.team, arrays=arrays), best.kept, metrics, steps)

    def _restore(self, envs: VecEnvCache) -> tuple[list[ConditionedPPO], ScoreModel, Multipliers]:
        plan, config, arrays = self.plan, self.plan.config.learner, self.team.arrays
        gammas = torch.tensor(self.rewards.gammas, device=envs.device)
        bootstraps = torch.tensor(self.rewards.are_additive, device=envs.device)
        learners, model = [], self.team.load_model(plan, self.reference)
        multipliers = Multipliers(
            plan.bounds, len(model.probes), self.front_episodes, self.schedule.progress
        )
        for number, slots in enumerate(plan.slots_by_type):
            policy, _ = self.team.make_policy(plan, slots, envs.device)
            seed = derive(self.rollout.seed, "weights", number)
            starts = self.team.list_starts(plan, slots)
            critic = VectorCritic(policy.critic, len(starts), config, gammas, bootstraps, seed)
            lifted = torch.cat([policy.lift(each, seed, _INITIAL_SCALE) for each in starts])
            learners.append(ConditionedPPO(policy, lifted, critic, config))
        if arrays:
            multipliers.load_state(arrays)
            tensors = {name: torch.tensor(array) for name, array in arrays.items()}
            for number, learner in enumerate(learners):
                learner.load_state(str(number), tensors)
                learner.must_explore = plan.meets_rivals
        return learners, model, multipliers

    def _weigh(
        self, model: ScoreModel, multipliers: Multipliers, preferences: Tensor, drift: Tensor
    ) -> Tensor:
        """Turn (M, T, B) preferences into the weight of a unit of each objective and constraint.

        A step's scores are the predicted means, plus a share of its episode's `drift`. With the
        means alone, exploring teams would learn to toss a coin between a concave front's ends.
        """
        # Each world's preference changes only between episodes, so it is looked up once for each.
        rows = _to_rows(preferences.mT.flatten(1))
        is_new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(1)])
        weights, drawn, episodes = rows, rows[is_new], is_new.cumsum() - 1
        if model.is_fitted:
            ranges = model.measure_ranges()
            drifts = _to_rows(drift[: len(ranges)].mT.flatten(1)) / ranges
            weights = (
                self.weigh(rows, model.predict_scaled(drawn)[episodes] + _DRIFT_SHARE * drifts)
                / ranges
            )
        if self.plan.constraint_specs:
            weights = multipliers.add_prices(
                weights, distances(drawn, model.probes).argmin(1)[episodes]
            )
        by_step = torch.tensor(weights.T).to(preferences)
        return by_step.unflatten(1, preferences.mT.shape[1:]).mT


def _to_rows(columns: Tensor) -> Matrix:
    return columns.T.cpu().numpy().astype(np.float64)
