"""One epoch's work on a mainland's kept front: refining teams, offering them, and blending."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.interpolation import (
    WeightInterpolation,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scheduler import (
    FrontStats,
    RefinementScheduler,
)
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.training import MIN_UPDATES
from algatross.pareto.dominance import objective_ranges
from algatross.pareto.gaps import ObjectiveBounds, find_largest_gap, sample_gaps
from algatross.policies.teams import Teams

OPERATORS = ("migrants", "children", "refined", "blends")
_DEFAULT_TEAMS, _MAX_UPDATES = 2, 100
_TRAINING_RATIO = 32
"""By default a refined team trains for this many times the episodes that will then score it."""
_LOW_NOISE = 0.1
"""A task has low noise if scores deviate between episodes by at most this share of their range."""
_ROUNDS, _MIN_GAIN = 8, 0.01
"""Blending goes on for this many rounds, as long as each adds this share to the hypervolume."""
_LOW_NOISE_ROUNDS, _PATIENCE = 24, 3
"""With low noise no gain is luck, so blending goes on until this many rounds have found nothing."""


class FrontImprover:
    """Pushes a mainland's front outward with PPO, and fills it in with blends, for one epoch."""

    def __init__(
        self, mainland: Mainland, scheduler: RefinementScheduler | None, low_noise: bool
    ) -> None:
        self._mainland, self._plan, self._front = mainland, mainland.plan, mainland.front
        self._interpolation = WeightInterpolation(self._plan, self._front)
        self._count = count_refined_teams(self._plan) if self._front.is_scored else 0
        self._scheduler, self.low_noise = scheduler if self._count else None, low_noise
        self._tried: list[Teams] = []
        self._episodes: dict[int, NDArray[np.float64]] = {}
        """By id, the (E, M) scores, in their own signs, of each team that the front has played."""
        self._operators: dict[int, str] = {}
        self._ends: list[int] = []
        self._interior, self._front_before = slice(0), np.zeros(0)
        """Which of the tried teams were refined for the interior, and the front before that."""

    def refine(self) -> Teams | None:
        """Train the teams of the directions that are due, and return the new ones, if any."""
        if not self._count:
            return None
        plan, stats, count = self._plan, self._get_stats(), self._count
        front, types = stats.front, [slot.type for slot in plan.slots]
        # Adaptive weights go by sums of rewards, which say nothing of a last or a greatest value.
        sums = all(x.time == "sum" and x.agents in ("mean", "sum") for x in plan.objective_specs)
        may_adapt = sums and self._scheduler and not self.low_noise
        gap = find_largest_gap(front, stats.reference) if may_adapt else None
        self._scheduler = self._scheduler or RefinementScheduler.create(
            self._front.teams, types, stats
        )
        ends, interior_is_due = self._scheduler.find_due(count, urgent=gap is not None)
        has_targets = self.low_noise and len(front) > 1
        n_interior = count - len(ends) if has_targets else int(interior_is_due)
        teams, weights = self._scheduler.choose_teams(ends, n_interior, stats)
        targets = np.full_like(weights, np.nan)
        if n_interior and (has_targets or gap is not None):  # A weighted sum would leave the gap.
            pairs = (
                sample_gaps(front, n_interior, self._mainland.next_rng())
                if gap is None
                else gap[None]
            )
            weights[len(ends) :], targets[len(ends) :] = (
                1 / objective_ranges(front),
                front[pairs].mean(1),
            )
            if gap is None or not self._scheduler.is_inside_gap(front[gap]):
                halfway = self._interpolation.interpolate(pairs, np.full((n_interior, 1), 0.5))
                teams = teams[: len(ends)] + halfway

        # The steps of the directions that are skipped go to those that train.
        scale, updates, least = (
            count / len(teams),
            plan.config.refinement.updates,
            _count_updates(plan),
        )
        if self.low_noise and not updates:  # Fewer updates will do where no noise hides progress.
            scale *= max(0.5, MIN_UPDATES / least)
        self._ends, self._interior, self._front_before = ends, slice(len(ends), len(teams)), front
        return self._mainland.train(
            teams,
            weights,
            targets,
            updates=updates and round(scale * updates),
            min_updates=round(scale * least),
            low_noise=self.low_noise,
        )

    def offer(self, teams: Teams, operators: list[str]) -> None:
        """Offer teams to the front, with the operator that made each. Refined ones come first."""
        self._operators |= zip(teams.ids.tolist(), operators, strict=True)
        played = self._front.add(teams)
        self._episodes |= {team: each * self._plan.signs for team, each in played.items()}
        self._tried.append(teams[np.isin(teams.ids, list(played))])
        # Blends are left out, since many of them do nothing, and so show no noise on any task.
        if played and "blends" not in operators:
            noise = np.max([each.std(0) for each in played.values()], 0)
            self.low_noise = bool((noise <= _LOW_NOISE * np.ptp(self._front.scores, axis=0)).all())

    def blend(self) -> None:
        """Offer teams that lie between others of the front, in rounds, while that improves it."""
        mainland, count, low_noise = (
            self._mainland,
            self._plan.config.refinement.blends,
            self.low_noise,
        )
        allowance, failures = 2 * mainland.env_steps, 0  # It takes no more than the rest has taken.
        for _ in range((_LOW_NOISE_ROUNDS if low_noise else _ROUNDS) if count else 0):
            if len(before := self._front.scores) < 2:
                return
            rng, bounds = (
                mainland.next_rng(),
                ObjectiveBounds.from_scores(before, self._front.reference_point),
            )
            if low_noise:
                teams = self._interpolation.screen(count, bounds, rng)
            else:
                teams = self._interpolation.sample(count, rng)
            self.offer(mainland.renumber(teams), ["blends"] * len(teams))
            enough = bounds.volume(before) * (1 if low_noise else 1 + _MIN_GAIN)
            failures += bounds.volume(self._front.scores) <= enough
            if failures >= (_PATIENCE if low_noise else 1) or mainland.env_steps >= allowance:
                return

    def update_scheduler(self) -> RefinementScheduler | None:
        """Return the scheduler for the next epoch, given all that this one has tried."""
        if not self._scheduler:
            return None
        tried = sum(self._tried[1:], self._tried[0])
        scores = np.array([self._episodes[team].mean(0) for team in tried.ids.tolist()])
        scores *= self._plan.signs
        before, stats, interior = self._front_before, self._get_stats(), scores[self._interior]
        noise = np.mean([each.std(0) for each in self._episodes.values()], 0)
        errors = noise / self._plan.config.front.episodes**0.5
        bounds = ObjectiveBounds.from_scores(np.concatenate([scores, before]), stats.reference)
        gain = (
            bounds.volume(before, interior) / bounds.volume(before) - 1 if len(interior) else None
        )
        return self._scheduler.update(self._ends, tried, scores, errors, gain, stats)

    def count_kept(self) -> dict[str, float]:
        """Return how many of this epoch's teams from each operator the front has kept."""
        kept = Counter(map(self._operators.get, self._front.teams.ids.tolist()))
        return {f"kept/{name}": kept[name] for name in OPERATORS}

    def _get_stats(self) -> FrontStats:
        return FrontStats(self._front.scores, self._front.reference_point, self._count)


def list_islands_without_critics(plan: MainlandPlan) -> list[str]:
    """Return the islands that feed the mainland, and whose members have no critics of their own."""
    feeding = [island for island in plan.islands if island.type in plan.source_islands]
    return [island.name for island in feeding if not island.policy_source.has_critic]


def count_refined_teams(plan: MainlandPlan) -> int:
    """Return the most teams that PPO trains in an epoch."""
    wanted = plan.config.refinement.teams
    return 0 if list_islands_without_critics(plan) else _DEFAULT_TEAMS if wanted is None else wanted


def _count_updates(plan: MainlandPlan) -> int:
    steps = plan.config.learner.num_envs * plan.config.learner.rollout_steps
    wanted = math.ceil(_TRAINING_RATIO * plan.config.front.episodes * plan.max_steps / steps)
    return min(max(wanted, MIN_UPDATES), _MAX_UPDATES)
