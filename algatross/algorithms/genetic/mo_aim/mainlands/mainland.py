"""A mainland during one epoch, as its algorithm sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.epoch_size import compute_progress
from algatross.algorithms.genetic.mo_aim.epoch_task import EpochTask
from algatross.algorithms.genetic.mo_aim.mainlands.credit import IslandCredit
from algatross.algorithms.genetic.mo_aim.mainlands.front import KeptFront
from algatross.algorithms.genetic.mo_aim.mainlands.scalarisers import Matrix
from algatross.algorithms.genetic.mo_aim.mainlands.state import (
    MainlandState,
    Population,
    check_teams,
)
from algatross.algorithms.genetic.mo_aim.mainlands.team_ppo import TeamPPO, unstack_teams
from algatross.algorithms.genetic.mo_aim.mainlands.team_rewards import TeamRewards, WeightedRewards
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.genetic.mo_aim.slots import Components
from algatross.algorithms.learners.training import Budget, TrainTask
from algatross.core.errors import RunError
from algatross.core.seeding import SeedStream, derive, generator
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalResult, EvalTask, fit_episodes
from algatross.evaluation.validation import ObjectiveSpec
from algatross.pareto.constraints import estimate_violation, penalise
from algatross.pareto.dominance import SignedScores
from algatross.policies.mixture import Opponent
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Teams


class Mainland:
    """What a `MainlandAlgorithm` works with: ways to evaluate, breed and train teams, and a front.

    Scores are (N, M) arrays for N teams and M objectives, signed so that more is better. A team's
    id must change whenever its weights do, and the methods that make teams see to that.

    Attributes:
        name: The mainland's name.
        config: The mainland's settings, under their YAML keys.
        epoch: The epoch that is being played. In epoch 0 the first teams are scored.
        iterations: The number of generations that the config asks for in this epoch.
        allowance: The world steps that this epoch should take, or None if the run has no
            `epoch_steps`. An algorithm keeps to a budget by comparing `env_steps` with it.
        progress: How far the run has got, from 0 to 1 after 30 times `epoch_steps`, or after 10
            epochs without that. It does not depend on the stopping point.
        n_objectives: The number of objectives, M.
        actor_sizes: For each source id, how many of a genome's first genes are its actor.
        front: The kept front, which has `add`, `is_scored`, `teams` and `scores`.
        metrics: Numbers to log for this epoch, by name. An algorithm may add its own.

    Any algorithm may also use the parts from which the methods are built, as refinement does:
    `plan`, `envs`, `next_episodes`, `measure`, `is_tied`, `make_rewards` and `count_steps`. It may
    set `island_share` to the share of the next epoch that it wants the islands to have. On a side
    that co-evolves, `standing` gives its payoff, and it may set `response` to the team that is to
    enter the hall of fame. These are provisional, which means that they may change between
    releases.
    """

    def __init__(
        self,
        plan: MainlandPlan,
        task: EpochTask[MainlandState],
        components: Components,
        envs: VecEnvCache,
        opponents: Mapping[int, Opponent],
    ) -> None:
        self.plan, self.envs, self.name, self.config = plan, envs, plan.name, plan.config
        self.epoch, self.iterations, self.steps_before = task.epoch, task.iterations, task.env_steps
        self.allowance = task.allowance
        self.progress = compute_progress(plan.run_config, task.epoch, task.env_steps)
        self.n_objectives = len(plan.objective_specs)
        self.actor_sizes = np.array([stacked_policy(x.policy).actor_size for x in plan.sources])
        self.front = KeptFront(plan, envs, task.state.archive, task.standing)
        self.standing = task.standing
        self.response: Teams | None = None
        self.credit = IslandCredit(plan, task.state.population)
        self.metrics: dict[str, float] = {}
        self.island_share: float | None = None
        self.seeds = SeedStream(plan.run_config.seed, plan.name, task.state.position)
        self.next_id = task.state.next_id
        self._components, self._opponents, self._steps = components, opponents, 0
        self._selection_steps = plan.config.front.steps and plan.config.front.steps / 4
        self._violations: dict[int, float] = {}
        """By id, each team's violation of the constraints when it was last played."""

    @property
    def env_steps(self) -> int:
        """The world steps that this epoch has taken so far."""
        return self._steps + self.front.env_steps

    def next_rng(self) -> np.random.Generator:
        """Return a new generator, whose draws are the same on any machine and after a resume."""
        return generator(self.seeds.next_seed())

    def renumber(self, teams: Teams) -> Teams:
        """Return the teams with new ids."""
        self.next_id += len(teams)
        return replace(teams, ids=np.arange(self.next_id - len(teams), self.next_id))

    def evaluate(self, teams: Teams) -> SignedScores:
        """Score teams as the mainland's problem says, on episodes that they all share.

        Each call uses fresh episodes, so compare only the scores of one call with each other.
        A team that violates a constraint gets scores below those of every team that does not.
        """
        teams, problem = (
            check_teams(self.plan, teams, "the caller of evaluate"),
            self._components["udp"],
        )
        if not len(teams):
            return np.zeros((0, self.n_objectives))
        scores = np.asarray(problem.evaluate_teams(teams, self._play), np.float64)
        if scores.shape != (len(teams), self.n_objectives) or not np.isfinite(scores).all():
            raise RunError(
                f"{type(problem).__name__}.evaluate_teams must return finite scores of shape "
                f"{(len(teams), self.n_objectives)}, and returned {scores.shape}."
            )
        violation = [self._violations.get(team, 0.0) for team in teams.ids.tolist()]
        scores = penalise(scores, np.array(violation))
        self.credit.add_scores(teams, scores)
        return scores

    def breed(self, parents: Teams, mates: Teams, rng: np.random.Generator) -> Teams:
        """Return a child of each parent and its mate, made by the mainland's `variation`.

        With `composition`, a child has its parent's make-up unless it is given one. Either mutates.
        """
        vary = self._components["variation"].vary
        children = check_teams(
            self.plan, given := vary(parents, mates, self.actor_sizes, rng), vary
        )
        if len(children) != len(parents):
            raise RunError(f"{vary.__qualname__} must return a child for each parent.")
        if (composition := self.plan.searched_composition) and parents.present is not None:
            present = (parents.present if given.present is None else given.present).copy()
            rows = rng.random(len(present)) < self.config.variation.make_up
            present[rows] = composition.to_flags(
                composition.mutate(composition.count(present[rows]), rng)
            )
            children = replace(children, present=present)
        return self.renumber(children)

    def next_generation(self, teams: Teams, scores: SignedScores) -> Population:
        """Keep the elites by the mainland's `selection`, and breed children up to `n_teams`."""
        selection, rng, n_elites = (
            self._components["selection"],
            self.next_rng(),
            self.plan.n_elites,
        )
        name, rows = type(selection).__name__, np.arange(len(teams))
        order = np.asarray(selection.rank(scores.copy(), n_elites, rng))
        if (
            order.ndim != 1
            or order.dtype.kind not in "iu"
            or not np.array_equal(np.sort(order), rows)
        ):
            raise RunError(
                f"{name}.rank must return each of the {len(teams)} row numbers once, with the best "
                f"first. It returned {order.tolist()}."
            )
        if self.is_tied(scores):
            # The scores say nothing, so the newest migrants become the islands' partners.
            order = rows[::-1]
        elites = teams[order[:n_elites]]
        count = self.config.n_teams - len(elites)
        chosen = [np.asarray(x) for x in selection.choose_parents(order, n_elites, count, rng)]
        if [x.shape for x in chosen] != [(count,)] * 2 or not np.isin(chosen, rows).all():
            raise RunError(f"{name}.choose_parents must return two arrays of {count} row numbers.")
        parents, mates = (teams[each.astype(np.int64)] for each in chosen)
        return Population(elites, self.breed(parents, mates, rng))

    def train(
        self, teams: Teams, weights: NDArray[np.float64], *, updates: int | None = None
    ) -> Teams:
        """Train each team with PPO on its own weighted sum of the objectives. Return new teams.

        Every member needs a critic of its own, as those of an island that `ippo` trains have.
        The mainland's `shaping` is added to the reward, but its constraints are not priced in.

        Args:
            teams: N teams.
            weights: The (N, M) weight that each team gives to a unit of each objective.
            updates: The number of PPO updates. By default there are 20, or more until every world
                has finished two episodes.
        """
        plan, learner = self.plan, self.config.learner
        pool = plan.to_front(check_teams(plan, teams, "the caller of train")).policy_pool
        if not all(plan.sources[i].has_critic for i in np.unique(teams.source_ids)):
            raise RunError(
                f"Teams of '{self.name}' cannot train: each member needs its own critic."
            )
        if np.shape(weights) != (len(teams), self.n_objectives):
            raise RunError(f"train() of '{self.name}' needs (teams, objectives) weights.")
        rewards = self.make_rewards(plan.run_config.team_reward == "own")
        rollout = self.next_episodes(learner.num_envs)
        if pool.teams.present is not None:
            rollout = replace(rollout, make_ups=pool.teams.present[:, None])
        task = TrainTask(
            self.name,
            partial(TeamPPO, learner, pool, rollout),
            len(teams),
            {},
            rollout,
            rewards.utilities,
            WeightedRewards(rewards, np.pad(weights, ((0, 0), (0, len(plan.constraint_specs))))),
            Budget(learner.rollout_steps, updates),
            self.steps_before,
            reads_features=rewards.reads_features,
        )
        result = task.run(self.envs)
        self.count_steps(result.env_steps)
        return self.renumber(plan.from_slots(unstack_teams(pool, result.networks)))

    def weigh(self, preferences: Matrix, scores: Matrix) -> Matrix:
        """Return the (N, M) weights that the mainland's `scalariser` gives. See its `weigh`."""
        scalariser = self._components["scalariser"]
        weights = np.asarray(scalariser.weigh(preferences.copy(), scores), np.float64)
        if weights.shape != preferences.shape or not np.isfinite(weights).all():
            raise RunError(
                f"{type(scalariser).__name__}.weigh must return finite weights of shape "
                f"{preferences.shape}: teams and objectives."
            )
        return weights

    # The methods below are provisional.

    def is_tied(self, scores: SignedScores) -> bool:
        """Return whether these scores cannot tell later migrants from earlier ones."""
        return bool(self.plan.islands and self.epoch and not np.ptp(scores, axis=0).any())

    def next_episodes(self, count: int, seed: int | None = None) -> RolloutSpec:
        """Return fresh episodes, or those of `seed`, against this epoch's opponents."""
        seed = self.seeds.next_seed() if seed is None else seed
        return replace(
            self.plan.front_task.rollout, opponents=self._opponents, episodes=count, seed=seed
        )

    def count_selection_episodes(self) -> int:
        """Return `selection.episodes`, or fewer if `front.steps` limits them."""
        return fit_episodes(
            self.config.selection.episodes, self._selection_steps, self.front.episode_steps, 1
        )

    def measure(
        self, teams: Teams | None, rollout: RolloutSpec, objectives: Sequence[ObjectiveSpec]
    ) -> EvalResult:
        """Play teams, or with none one team at random, and count the steps."""
        pool = None if teams is None else self.plan.to_front(teams).policy_pool
        task = EvalTask(rollout, objectives, pool, step_limit=self._selection_steps)
        if pool and (not self.front.is_noisy or task.may_overrun(self.envs.spec)):
            task = replace(task, probe_seed=derive(rollout.seed, "probe"))
        result = task.run(self.envs)
        self.count_steps(result.env_steps)
        return result

    def make_rewards(self, own_rewards: bool, *, per_objective: bool = False) -> TeamRewards:
        """Return the rewards for one phase of training. `TeamRewards` explains the arguments."""
        problem = self._components["udp"]
        return TeamRewards(self.plan, self.envs.spec, problem, own_rewards, per_objective)

    def count_steps(self, steps: int) -> None:
        """Add world steps that were taken in `envs` to the run's count."""
        self._steps += steps

    def _play(self, teams: Teams) -> NDArray[np.float64]:
        plan, rollout = self.plan, self.next_episodes(self.count_selection_episodes())
        specs = [*plan.objective_specs, *plan.constraint_specs, *self.credit.objective_specs]
        ends = np.cumsum([self.n_objectives, len(plan.constraint_specs)])
        own, constrained, credited = np.split(self.measure(teams, rollout, specs).episodes, ends, 2)
        violation = estimate_violation(constrained, plan.bounds)
        self._violations |= zip(teams.ids.tolist(), violation.tolist(), strict=True)
        self.credit.add_utilities(teams, credited.mean(1))
        return own * plan.signs
