"""The task that trains one conditioned team for all preferences at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.multipliers import Multipliers
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.conditioned_ppo import ConditionedPPO
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.episodes import BestEpisodes, Episode
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.preferences import (
    WithPreferences,
    count_conditions,
    to_conditions,
    to_preferences,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix, ScoreModel
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.vector_critic import VectorCritic
from algatross.algorithms.genetic.mo_aim.mainlands.team_rewards import TeamRewards
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.training import (
    Arrays,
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
from algatross.policies.conditioned import ConditionedPolicy
from algatross.policies.stacked import CPU
from algatross.policies.teams import Teams

SHARE, FOCUS, END_EPISODES = True, 0.5, 5e4
END_SHARE = ((0.5, 0.7), (0.85, 0.15))
MULTIPLIER_RATE = 0.05
INITIAL_SCALE = 0.3
"""The standard deviation of the conditions' first weights."""


@dataclass(frozen=True)
class ConditionedTeam:
    """A policy for each agent type, which takes the preference and the member's role as inputs."""

    origin: Teams
    """The one team from which it started. Its first member of each type gives the architecture."""
    arrays: Arrays
    """The weights and the learners' state. There are none before the first training."""

    def make_teams(self, plan: MainlandPlan, preferences: Matrix) -> Teams:
        """Return an ordinary team for each of (N, M) preferences. Their ids mean nothing."""
        teams = self.origin[np.zeros(len(preferences), np.int64)]
        for number, slots in enumerate(plan.slots_by_type):
            policy, genome = self.make_policy(plan, slots, CPU)
            lifted = torch.tensor(self.arrays[f"{number}.genome"])
            conditions = to_conditions(torch.tensor(preferences.T).float(), len(slots))
            for member, slot in enumerate(slots):
                own = lifted[[member % len(lifted)]]
                teams.genomes[:, slot] = policy.fold(own, conditions[:, member].T, genome).numpy()
            teams.source_ids[:, slots] = self.origin.source_ids[0, slots[0]]
        return teams

    def predict_scores(self, plan: MainlandPlan, reference: SignedScores, preferences: Matrix) -> SignedScores:
        """Return the (N, M) scores that it has had in training at (N, M) preferences."""
        model = ScoreModel(reference, len(plan.constraint_specs))
        model.load_state(self.arrays)
        return model.predict(preferences)

    def make_policy(
        self, plan: MainlandPlan, slots: list[int], device: torch.device
    ) -> tuple[ConditionedPolicy, Tensor]:
        """Return the architecture of the type that fills `slots`, and its original genome."""
        source, count = plan.sources[self.origin.source_ids[0, slots[0]]], len(plan.objective_specs)
        policy = ConditionedPolicy(
            source.policy,
            count_conditions(count, len(slots)),
            len(plan.front_task.objectives),
            device,
        )
        return policy, torch.tensor(self.origin.genomes[0, slots[0]])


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
    n_episodes: int
    """The most episodes to keep for imitation."""
    least_entropy: float
    rate_share: float
    progress: float
    budget: Budget
    schedule_step: int

    def run(self, envs: VecEnvCache) -> RefinementResult:
        """Train in `envs`, and return the new weights."""
        plan, spec, config = self.plan, self.rollout, self.plan.config.learner
        learners, model, multipliers = self._restore(envs)
        groups = [[plan.seats[slot] for slot in slots] for slots in plan.slots_by_type]
        env = WithPreferences(envs.batch(spec.episodes), self._draw_preferences(model), groups)
        cells, controllers = spec.assign_cells(envs, 1)[:, 0], spec.make_opponents(envs, 1)
        controllers += [x.begin(cells[agents]) for x, agents in zip(learners, groups, strict=True)]
        collector = RolloutCollector(env, controllers, spec.seed, self.rewards.utilities)
        best = BestEpisodes(self.front, self.reference, plan.bounds, self.n_episodes)
        steps, measured = 0, defaultdict(list)

        def learn(rollout: Rollout) -> None:
            nonlocal steps
            payments, preferences = self.rewards(rollout), env.take_history()
            ended = _to_rows(preferences[:, rollout.done]), _to_rows(payments.scores)
            model.add(*ended)
            best.add(rollout, *ended)
            if plan.constraint_specs and len(ended[1]):
                episodes = ended[1][:, len(self.reference) :]
                multipliers.update(model.predict_constraints(), episodes, MULTIPLIER_RATE)
            weights = self._weigh(model, multipliers, preferences)
            rates, seed = config.rates_at(self.schedule_step + steps), derive(spec.seed, steps)
            rates = replace(rates, actor=rates.actor * self.rate_share)
            for learner in learners:
                given = payments.rewards, weights, rates, self.least_entropy, seed
                for name, value in learner.update(rollout, *given).items():
                    measured[name].append(value)
            steps += rollout.done.numel()

        run_updates(collector.collect, learn, self.budget, envs.spec)
        arrays = model.state() | multipliers.state()
        for number, learner in enumerate(learners):
            arrays |= to_arrays(learner.state(str(number)))
        check_finite(plan.name, *arrays.values())
        metrics = {name: fmean(values) for name, values in measured.items()}
        return RefinementResult(replace(self.team, arrays=arrays), best.kept, metrics, steps)

    def _restore(self, envs: VecEnvCache) -> tuple[list[ConditionedPPO], ScoreModel, Multipliers]:
        plan, config, arrays = self.plan, self.plan.config.learner, self.team.arrays
        gammas = torch.tensor(self.rewards.gammas, device=envs.device)
        bootstraps = torch.tensor(self.rewards.are_additive, device=envs.device)
        learners, model = [], ScoreModel(self.reference, len(plan.constraint_specs))
        multipliers = Multipliers(plan.bounds, len(model.probes), plan.config.front.episodes, self.progress)
        for number, slots in enumerate(plan.slots_by_type):
            policy, genome = self.team.make_policy(plan, slots, envs.device)
            seed = derive(self.rollout.seed, "weights", number)
            count = 1 if SHARE else len(slots)
            critic = VectorCritic(policy.critic, count, config, gammas, bootstraps, seed)
            lifted = policy.lift(genome, seed, INITIAL_SCALE).repeat(count, 1)
            learners.append(ConditionedPPO(policy, lifted, critic, config))
        if arrays:
            model.load_state(arrays)
            multipliers.load_state(arrays)
            tensors = {name: torch.tensor(array) for name, array in arrays.items()}
            for number, learner in enumerate(learners):
                learner.load_state(str(number), tensors)
        return learners, model, multipliers

    def _draw_preferences(self, model: ScoreModel) -> Tensor:
        """Return the (M, N) preferences of this phase. Those whose episodes vary most come oftenest."""
        rng = generator(self.rollout.seed, "preferences")
        count = len(self.reference)
        drawn = _to_rows(to_preferences(torch.tensor(rng.random((count, 4096)))))
        variances = model.predict_variance(drawn) + 1e-12
        chances = FOCUS * variances / variances.sum() + (1 - FOCUS) / len(variances)
        variances = model.predict_variance(np.eye(count)) if model.is_fitted else np.ones(count)
        due = (END_EPISODES * variances - model.end_episodes).clip(0) ** .5
        share = float(np.interp(self.progress, *END_SHARE)) * due.any()
        chances = np.concatenate([(1 - share) * chances, share * due / (due.sum() or 1)])
        drawn = np.concatenate([drawn, np.eye(count)])
        return torch.tensor(rng.choice(drawn, 4096, p=chances).T).float()

    def _weigh(self, model: ScoreModel, multipliers: Multipliers, preferences: Tensor) -> Tensor:
        """Turn (M, T, B) preferences into the weight of a unit of each objective and constraint."""
        # Each world's preference changes only between episodes, so it is weighed once for each.
        rows = _to_rows(preferences.mT.flatten(1))
        is_new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(1)])
        weights = drawn = rows[is_new]
        if model.is_fitted:
            weights = self.weigh(drawn, model.predict_scaled(drawn)) / model.measure_ranges()
        if self.plan.constraint_specs:
            weights = multipliers.add_prices(weights, distances(drawn, model.probes).argmin(1))
        by_step = torch.tensor(weights[is_new.cumsum() - 1].T).to(preferences)
        return by_step.unflatten(1, preferences.mT.shape[1:]).mT


def _to_rows(columns: Tensor) -> Matrix:
    return columns.T.cpu().numpy().astype(np.float64)
