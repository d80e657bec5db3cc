"""One epoch's work on a kept front: training for all preferences, and then proposing teams."""

import math
from dataclasses import replace

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.blending import (
    MAX_ROUNDS,
    compute_proposing_share,
    estimate_offer_cost,
    make_blends,
)
from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.episodes import Episode
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.imitation import imitate
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.make_ups import MakeUpModel
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.proposals import ProposalShares
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.sampling import (
    CANDIDATES,
    choose_proposals,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.schedule import Schedule
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.task import RefinementTask
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.team import ConditionedTeam
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.training import Budget, fit_budget
from algatross.pareto.dominance import objective_ranges
from algatross.pareto.subsets import measure_gain
from algatross.policies.composition import Composition
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Integers, Teams

_DEFAULT_TEAMS, _DEFAULT_UPDATES = 2, 40


class FrontImprover:
    """Trains a conditioned team for one epoch, and offers the front the teams that come of it.

    Args:
        mainland: The mainland, whose front has been scored.
        team: The conditioned team, if an earlier epoch has made one.
        shares: The operators' shares, which are updated in place.
    """

    def __init__(
        self, mainland: Mainland, team: ConditionedTeam | None, shares: ProposalShares
    ) -> None:
        self._mainland, self._plan, self._front = mainland, mainland.plan, mainland.front
        self.team, self._shares = team, shares
        self.origins: dict[int, str] = {}
        """By id, the operator that made each team that has been offered."""
        self.refined: Teams | None = None
        """The teams that have been offered at chosen preferences."""
        self._episodes: list[Episode] = []
        learner, refinement = self._plan.config.learner, self._plan.config.refinement
        self._worlds = learner.num_envs * count_refined_teams(self._plan)
        round_steps = self._worlds * mainland.front.episode_steps
        if refinement.teams is None and 2 * round_steps > (mainland.allowance or math.inf):
            self._worlds = learner.num_envs
        share = compute_proposing_share(mainland)
        if mainland.allowance is None:
            self._budget = Budget(learner.rollout_steps, refinement.updates, _DEFAULT_UPDATES)
            worlds = self._worlds or learner.num_envs * _DEFAULT_TEAMS
            planned = worlds * learner.rollout_steps * (refinement.updates or _DEFAULT_UPDATES)
            least = (_DEFAULT_TEAMS + refinement.blends) * estimate_offer_cost(mainland)
            proposing = max(planned * share / (1 - share), least)
        else:
            # Every world finishes an episode, even if that takes more than the allowance.
            proposing = share * max(mainland.allowance, self._worlds * mainland.front.episode_steps)
            training = mainland.allowance - mainland.env_steps - proposing
            self._budget = fit_budget(learner, refinement.updates, self._worlds or 1, training)
        shares.cost = estimate_offer_cost(mainland)
        shares.grant(proposing, self._list_operators())

    def train(self) -> None:
        """Train the conditioned team, which starts from the most balanced team of the front."""
        if not self._worlds:
            return
        mainland, front, config = self._mainland, self._front, self._plan.config
        balance = (front.scores / objective_ranges(front.scores)).sum(1)
        most_imitations = config.refinement.imitations * ("imitations" in self._list_operators())
        rollout = mainland.next_episodes(self._worlds)
        if composition := self._plan.searched_composition:
            counts = self._explore_make_ups(composition, self._worlds)
            rollout = replace(rollout, make_ups=composition.to_flags(counts)[None])
        result = RefinementTask(
            self._plan,
            self.team or ConditionedTeam(front.teams[[balance.argmax()]], {}),
            rollout,
            mainland.make_rewards(self._plan.run_config.team_reward == "own", per_objective=True),
            mainland.weigh,
            self._front.feasible_scores,
            front.reference_point,
            front.episodes if front.is_noisy else config.front.episodes,
            min(self._shares.count_affordable("imitations"), most_imitations),
            Schedule(mainland.progress, self._plan.meets_rivals),
            self._budget,
            mainland.steps_before,
        ).run(mainland.envs)
        mainland.count_steps(result.env_steps)
        mainland.metrics |= result.metrics
        self.team, self._episodes = result.team, result.episodes

    def propose(self) -> None:
        """Offer the front teams at chosen preferences, then imitations of episodes, then blends."""
        mainland, plan, count = self._mainland, self._plan, self._shares.count_affordable
        if self.team and self._worlds:
            self.refined = mainland.renumber(
                self._make_refined(self.team, max(count("refined"), 1))
            )
            if standing := mainland.standing:
                mainland.response = self._make_response(self.team, standing.preference)
                others = self.refined if mainland.n_objectives > 1 else self.refined[:0]
                self.refined = mainland.response + others
            self._offer("refined", self.refined)
            scores = self._front.feasible_scores
            episodes = [x for x in self._episodes if (x.scores > scores).any(1).all()]
            if episodes:
                teams = self.team.make_teams(plan, np.array([x.preference for x in episodes]))
                if plan.composition:
                    present = [x.acting[:, plan.seats].any(0) for x in episodes]
                    teams = replace(teams, present=np.array(present))
                self._offer("imitations", mainland.renumber(imitate(plan, teams, episodes)))
        for _ in range(MAX_ROUNDS):
            size = min(count("blends"), plan.config.refinement.blends)
            if size and len(self._front.scores) > 1:
                self._offer("blends", make_blends(mainland, size))

    def _make_refined(self, team: ConditionedTeam, count: int) -> Teams:
        """Return ordinary teams, at the preferences and make-ups that promise most."""
        plan, scores, reference = self._plan, self._front.scores, self._front.reference_point
        model, offsets = team.load_model(plan, reference), None
        if composition := plan.searched_composition:
            counts = self._explore_make_ups(composition, CANDIDATES)
            offsets = MakeUpModel(composition, len(reference), team.arrays).predict(counts)
        rng = self._mainland.next_rng()
        preferences, rows = choose_proposals(plan, model, scores, reference, count, rng, offsets)
        teams = team.make_teams(plan, preferences)
        return replace(teams, present=composition.to_flags(counts[rows])) if composition else teams

    def _make_response(self, team: ConditionedTeam, preference: Matrix) -> Teams:
        """Return the team for the side's payoff, with the make-up that has the best one so far."""
        mainland, made = self._mainland, team.make_teams(self._plan, preference[None])
        if mainland.standing and (present := self._front.teams.present) is not None:
            made = replace(
                made, present=present[[(self._front.scores @ mainland.standing.rates).argmax()]]
            )
        return mainland.renumber(made)

    def _explore_make_ups(self, composition: Composition, count: int) -> Integers:
        """Return make-ups near those of the front."""
        present = self._front.teams.present
        assert present is not None
        return composition.explore(composition.count(present), count, self._mainland.next_rng())

    def _offer(self, operator: str, teams: Teams) -> None:
        """Offer teams in turn, and drop the rest once the operator's credit is spent."""
        front, shares = self._front, self._shares
        while len(teams):
            count = front.count_safe_offers(shares.credit[operator])
            offered, teams = teams[:count], teams[count:]
            before, scores = front.env_steps, self._front.feasible_scores
            front.add(offered)
            self.origins |= dict.fromkeys(offered.ids.tolist(), operator)
            gain = measure_gain(scores, self._front.feasible_scores, front.reference_point)
            shares.record(operator, len(offered), gain, front.env_steps - before)
            if shares.credit[operator] <= 0:
                return

    def _list_operators(self) -> list[str]:
        plan = self._plan
        networks = [stacked_policy(source.policy).actor for source in plan.sources]
        is_used = {
            "refined": self._worlds,
            "imitations": self._worlds
            and plan.config.refinement.imitations
            and not any(each.state_size for each in networks),
            "blends": plan.config.refinement.blends,
        }
        return [name for name, used in is_used.items() if used]


def count_refined_teams(plan: MainlandPlan) -> int:
    """Return how many times `learner.num_envs` worlds refinement trains in."""
    wanted = plan.config.refinement.teams
    return _DEFAULT_TEAMS if wanted is None else wanted
