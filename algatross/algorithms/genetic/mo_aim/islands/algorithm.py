"""User-defined algorithms (UDAs): from a population to a better one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from algatross.algorithms.genetic.generations import next_generation
from algatross.algorithms.genetic.mo_aim.islands.problem import IslandProblem, MainlandProblem
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.improver import FrontImprover
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.population import Outcome, PopulationServer
from algatross.algorithms.learners.on_policy.learners import OnPolicyLearner
from algatross.algorithms.learners.on_policy.ppo import METRICS
from algatross.algorithms.learners.policy_mapping import find_learner
from algatross.algorithms.learners.training import collect_rollouts
from algatross.core.errors import RunError
from algatross.core.seeding import derive, generator
from algatross.environments.runners import RolloutCollector
from algatross.evaluation.rollout_spec import Opponent
from algatross.pareto.dominance import SignedScores, front_ranks
from algatross.policies.teams import Floats, Teams

_LEAST_UPDATES = 10


class QualityDiversityPPO:
    """An island's: emitters propose, PPO trains all candidates at once, and the archive chooses."""

    def __init__(self, plan: IslandPlan) -> None:
        self.plan = plan

    def evolve(
        self,
        population: PopulationServer,
        problem: IslandProblem,
        others: Mapping[int, Opponent],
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
        spec, cls = problem.worlds.spec, find_learner(plan.config.algorithm)
        learner = cls(plan.assignment, spec, problem.device, count)
        assert isinstance(learner, OnPolicyLearner)
        parts = [trainee.genomes for trainee in learner.trainees.values()]
        given = torch.tensor(candidates).split([part.shape[1] for part in parts], 1)
        for part, values in zip(parts, given, strict=True):
            part.copy_(values)
        env = problem.worlds.batch(count * config.num_envs)
        controllers = [
            *match.make_opponents(problem.worlds, count),
            *learner.begin(match.cells(problem.worlds, count)).values(),
        ]
        collector = RolloutCollector(
            env, controllers, match.seed, problem.utilities, config.num_envs
        )
        metrics: list[torch.Tensor] = []
        updates = plan.config.candidate_updates
        for rollout in collect_rollouts(
            collector.collect, spec, config.rollout_steps, updates, _LEAST_UPDATES
        ):
            rewards = problem.rewards.pooled(problem.rewards.own(rollout))
            measured = learner.learn(rollout, rewards, env_steps, derive(match.seed, len(metrics)))
            metrics.append(torch.stack([measured[plan.name][name] for name in METRICS]))
        problem.env_steps += len(metrics) * config.rollout_steps * env.num_worlds
        genomes = torch.cat(parts, 1)
        if not bool(genomes.isfinite().all()):
            raise RunError(f"A network of '{plan.name}' has diverged: lower learner.lr.")
        means = torch.stack(metrics).mean((0, 2)).tolist()
        return genomes.cpu().numpy(), dict(zip(METRICS, means, strict=True))


class NSGA2:
    """A mainland's: score every team, keep the elites, and replace the rest by their children.

    Refined teams join before that, and the front takes the best new ones and blends after it.
    """

    def __init__(self, plan: ArchipelagoPlan, mainland: MainlandPlan) -> None:
        self._archipelago, self.plan = plan, mainland
        self._actor_sizes = np.array([island.actor_size for island in plan.islands])

    def evolve(
        self,
        population: PopulationServer,
        problem: MainlandProblem,
        others: Mapping[int, Opponent],
        iterations: int,
    ) -> Outcome:
        state = population.mainland(self.plan.name)
        problem.begin(state.position, others)
        frontier = FrontImprover(self._archipelago, problem, state)
        steps: dict[str, float] = {}

        def tally(stage: str) -> None:
            steps[f"steps/{stage}"] = problem.env_steps - sum(steps.values())

        refined = frontier.refine(population.steps_taken())
        tally("refinement")
        elites, children, credit = self._generations(
            problem, frontier, state.teams + refined, iterations
        )
        tally("selection")
        judged = state.teams.ids[: state.elites if state.pareto_archive else 0]
        new = elites[~np.isin(elites.ids, [*judged, *refined.ids])]
        migrants = state.teams.ids[len(state.teams) - state.migrants :]
        if not state.pareto_archive and (
            inherited := self.plan.inherited
        ):  # Not only the few elites.
            new, migrants = inherited + new[~np.isin(new.ids, inherited.ids)], state.teams.ids
        migrated = np.isin(new.ids, migrants)
        operators = np.where(migrated, "migrants", "children").tolist()
        frontier.offer(refined + new, ["refined"] * len(refined) + operators)
        tally("front")
        frontier.blend()
        tally("blends")
        position = problem.runner.position
        state = replace(state, teams=elites + children, elites=len(elites), position=position)
        metrics = frontier.metrics() | steps
        return Outcome(problem.env_steps, position, metrics, frontier.settle(state), credit)

    def _generations(
        self, problem: MainlandProblem, frontier: FrontImprover, teams: Teams, iterations: int
    ) -> tuple[Teams, Teams, SignedScores]:
        """The last elites and their children, and each island's credit."""
        plan, sizes = self.plan, self._actor_sizes
        by_rank = plan.config.topology.credit == "rank"
        earned, members = np.zeros((2, len(sizes)))
        for _ in range(iterations):
            scores, conspecific = problem.score(teams)
            gains = scores * plan.signs
            np.add.at(
                earned, teams.source_ids, _standing(gains)[:, None] if by_rank else conspecific
            )
            np.add.at(members, teams.source_ids, 1)

            rng = generator(problem.runner.next_seed())
            elites, children = next_generation(plan, teams, gains, frontier.next_id, sizes, rng)
            teams = elites + children
            frontier.next_id += len(children)
        return elites, children, earned / np.maximum(members, 1) if by_rank else earned


def _standing(gains: SignedScores) -> SignedScores:
    """Teams' fronts, standardised so that the best is highest."""
    ranks = front_ranks(gains)
    return (ranks.mean() - ranks) / (ranks.std() or 1)
