"""User-defined algorithms (UDAs): from a population to a better one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from algatross.algorithms.assigning import learner_class
from algatross.algorithms.genetic.gaps import ascents, bridges
from algatross.algorithms.genetic.generations import next_generation
from algatross.algorithms.genetic.mo_aim.islands.problem import IslandProblem, MainlandProblem
from algatross.algorithms.genetic.mo_aim.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.population import Outcome, PopulationServer
from algatross.algorithms.genetic.variation import blended
from algatross.algorithms.on_policy.learners import OnPolicyLearner
from algatross.algorithms.on_policy.ppo import METRICS
from algatross.algorithms.rollouts import rollouts
from algatross.analysis.dominance import Gains, front_ranks
from algatross.environments.runners import Playback
from algatross.errors import RunError
from algatross.evaluation.ledger import Ledger
from algatross.evaluation.matches import Side
from algatross.policies.teams import Floats, Teams
from algatross.seeding import derive, generator

_LEAST_UPDATES = 10


class QualityDiversityPPO:
    """An island's: emitters propose, PPO trains all candidates at once, and the archive chooses."""

    def __init__(self, plan: IslandPlan) -> None:
        self.plan = plan

    def evolve(
        self,
        population: PopulationServer,
        problem: IslandProblem,
        others: Mapping[int, Side],
        iterations: int,
    ) -> Outcome:
        name = self.plan.name
        residents, position, env_steps = population.residents(name)
        problem.begin(position, others)
        if len(residents):
            population.rescore(name, problem.assess(residents))
        metrics: dict[str, float] = {}
        for _ in range(iterations):
            trained, metrics = self.train(problem, population.ask(name), env_steps)
            population.tell(name, trained, problem.assess(trained))
        return Outcome(problem.env_steps, problem.runner.position, metrics)

    def train(
        self, problem: IslandProblem, candidates: Floats, env_steps: int
    ) -> tuple[Floats, dict[str, float]]:
        """The candidates after training, and its mean metrics. `env_steps` is for the schedule."""
        plan, config, count = self.plan, self.plan.config.learner, len(candidates)
        match = problem.match(config.num_envs)
        spec, cls = match.worlds.spec, learner_class(plan.config.algorithm)
        learner = cls(plan.assignment, spec, problem.device, count)
        assert isinstance(learner, OnPolicyLearner)
        parts = [trainee.genomes for trainee in learner.trainees.values()]
        given = torch.tensor(candidates).split([part.shape[1] for part in parts], 1)
        for part, values in zip(parts, given, strict=True):
            part.copy_(values)
        env = match.worlds.batch(count * config.num_envs)
        controllers = [*match.opponents(count), *learner.begin(match.cells(count)).values()]
        playback = Playback(env, controllers, match.key, problem.utilities, config.num_envs)
        metrics: list[torch.Tensor] = []
        updates = plan.config.candidate_updates
        for rollout in rollouts(playback.roll, spec, config.rollout_steps, updates, _LEAST_UPDATES):
            rewards = problem.rewards.pooled(problem.rewards.own(rollout))
            measured = learner.learn(rollout, rewards, env_steps, derive(match.key, len(metrics)))
            metrics.append(torch.stack([measured[plan.name][name] for name in METRICS]))
        problem.env_steps += len(metrics) * config.rollout_steps * env.num_worlds
        genomes = torch.cat(parts, 1)
        if not bool(genomes.isfinite().all()):
            raise RunError(f"A network of '{plan.name}' has diverged: lower learner.lr.")
        means = torch.stack(metrics).mean((0, 2)).tolist()
        return genomes.cpu().numpy(), dict(zip(METRICS, means, strict=True))


class NSGA2:
    """A mainland's: score every team, keep the elites, and replace the rest by their children."""

    def __init__(self, plan: ArchipelagoPlan, mainland: MainlandPlan) -> None:
        self.plan = mainland
        self._actor_sizes = np.array([island.actor_size for island in plan.islands])
        policies = [(island.home.policy, len(island.founder)) for island in plan.islands]
        self._kinds = np.array([policies.index(each) for each in policies])

    def evolve(
        self,
        population: PopulationServer,
        problem: MainlandProblem,
        others: Mapping[int, Side],
        iterations: int,
    ) -> Outcome:
        plan, config = self.plan, self.plan.config
        state = population.mainland(plan.name)
        problem.begin(state.position, others)
        teams, next_id = state.teams, state.next_id
        refined = self._refined(population, problem, state)
        teams = teams[: state.elites] + refined + teams[state.elites + len(refined) :]
        next_id += len(refined)
        earned, members = np.zeros((2, len(self._actor_sizes)))
        for _ in range(iterations):
            scores, conspecific = problem.score(teams)
            gains = scores * plan.signs
            by_rank = config.topology.credit == "rank"
            np.add.at(earned, teams.homes, _standing(gains)[:, None] if by_rank else conspecific)
            np.add.at(members, teams.homes, 1)

            rng = generator(problem.runner.advance())
            elites, children = next_generation(plan, teams, gains, next_id, self._actor_sizes, rng)
            teams, next_id = elites + children, next_id + len(children)
        ledger = problem.judge(state.ledger, elites + refined[~np.isin(refined.ids, elites.ids)])
        if config.refinement.blends and len(ledger.validation) > 1:
            blends = self._blends(ledger, next_id, generator(problem.runner.advance()))
            ledger, next_id = problem.judge(ledger, blends), next_id + len(blends)
        position = problem.runner.position
        state = replace(
            state,
            teams=teams,
            elites=len(elites),
            next_id=next_id,
            position=position,
            ledger=ledger,
        )
        credit = earned / np.maximum(members, 1) if by_rank else earned
        return Outcome(problem.env_steps, position, ledger.metrics(), state, credit)

    def _refined(
        self, population: PopulationServer, problem: MainlandProblem, state: Mainland
    ) -> Teams:
        """New teams: some of the kept front's, trained up the gradient of their hypervolume."""
        ledger, count, signs = state.ledger, self.plan.config.refinement.teams, self.plan.signs
        if not count or ledger is None or not problem.is_current(ledger):
            return state.teams[:0]
        rows, weights = ascents(ledger.validation * signs, ledger.reference_point * signs, count)
        teams = problem.refine(ledger.kept.teams[rows], weights, population.steps_taken())
        return replace(teams, ids=state.next_id + np.arange(count))

    def _blends(self, ledger: Ledger, first_id: int, rng: np.random.Generator) -> Teams:
        pairs, shares = bridges(ledger.validation, self.plan.config.refinement.blends, rng)
        first, second = (ledger.kept.teams[rows] for rows in pairs.T)
        return blended(first, second, shares, first_id + np.arange(len(pairs)), self._kinds)


def _standing(gains: Gains) -> Gains:
    """Teams' fronts, standardised so that the best is highest."""
    ranks = front_ranks(gains)
    return (ranks.mean() - ranks) / (ranks.std() or 1)
