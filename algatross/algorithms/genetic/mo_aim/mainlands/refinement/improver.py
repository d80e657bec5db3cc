"""One epoch's work on a mainland's kept front: refining teams, offering them, and blending."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.islands.problem import MainlandProblem
from algatross.algorithms.genetic.mo_aim.mainland import Mainland
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.interpolation import (
    WeightInterpolation,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scalarisers import Courses
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scheduler import (
    FrontStats,
    RefinementScheduler,
)
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.algorithms.learners.training import LEAST_UPDATES
from algatross.core.seeding import generator
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.pareto.dominance import SignedScores, spans
from algatross.pareto.gaps import ObjectiveBounds, find_largest_gap, sample_gaps
from algatross.policies.teams import Teams

OPERATORS = ("migrants", "children", "refined", "blends")
_STEADY = 0.1
"""A task is steady if scores deviate between episodes by at most this share of their range."""
_ROUNDS, _WORTHWHILE = 8, 0.01
"""Blending goes on for so many rounds, while each adds this share to the hypervolume."""
_STEADY_ROUNDS, _PATIENCE = 24, 3
"""On a steady task no gain is luck, so it goes on until so many rounds have found nothing."""


class FrontImprover:
    def __init__(self, plan: ArchipelagoPlan, problem: MainlandProblem, state: Mainland) -> None:
        self._plan, self._problem = problem.mainland, problem
        self._blender = WeightInterpolation(plan, problem)
        self._pareto_archive, self._steady = state.pareto_archive, state.steady
        self._current = state.pareto_archive is not None and problem.is_current(
            state.pareto_archive
        )
        self._climbers = state.climbers if self._current and self._plan.refined else None
        self._tried = state.teams[:0]
        self._episodes: dict[int, NDArray[np.float64]] = {}
        """Of each tried team, (E, objectives)."""
        self._operators: dict[int, str] = {}
        self._ends: list[int] = []
        self._middle, self._before = slice(0), np.zeros(0)
        """Which of the tried teams were refined for the middle, and the front before that."""
        self.next_id = state.next_id

    @property
    def pareto_archive(self) -> ParetoArchive:
        assert self._pareto_archive is not None
        return self._pareto_archive

    @property
    def _front(self) -> SignedScores:
        return self.pareto_archive.validation * self._plan.signs

    @property
    def _outlook(self) -> FrontStats:
        reference = self.pareto_archive.reference_point * self._plan.signs
        return FrontStats(self._front, reference, self._plan.refined)

    @property
    def _noise(self) -> SignedScores:
        """The deviation of a team's scores from one episode to the next."""
        return np.mean([each.std(0) for each in self._episodes.values()], 0)

    def refine(self, steps_before: int) -> Teams:
        """New teams, from PPO on the climbers."""
        if not self._plan.refined or not self._current:
            return self._tried[:0]
        outlook, types = self._outlook, [slot.type for slot in self._plan.slots]
        front, count = outlook.front, outlook.count
        # Shifting weights go by sums of rewards, which say nothing of a last or a greatest value.
        sums = all(
            x.time == "sum" and x.agents in ("mean", "sum") for x in self._plan.objective_specs
        )
        shifts = sums and self._climbers and not self._steady
        wide = find_largest_gap(front, outlook.reference) if shifts else None
        self._climbers = self._climbers or RefinementScheduler.among(
            self.pareto_archive.kept.teams, types, outlook
        )
        ends, middle = self._climbers.due(count, urgent=wide is not None)
        aimed = self._steady and len(front) > 1
        middles = count - len(ends) if aimed else int(middle)
        teams, weights = self._climbers.courses(ends, middles, outlook)
        targets = np.full_like(weights, np.nan)
        if middles and (aimed or wide is not None):  # A weighted sum would slide out of the gap.
            pairs = sample_gaps(front, middles, self._random()) if wide is None else wide[None]
            weights[len(ends) :], targets[len(ends) :] = 1 / spans(front), front[pairs].mean(1)
            if wide is None or not self._climbers.has_foothold(front[wide]):
                halfway = self._blender.between(
                    self.pareto_archive, pairs, np.full((middles, 1), 0.5)
                )
                teams = teams[: len(ends)] + halfway
        stretch = count / len(teams)
        if self._steady and not self._plan.config.refinement.updates:  # No noise hides progress.
            stretch *= max(0.5, LEAST_UPDATES / self._plan.least_updates)
        teams = self._problem.refine(
            teams, Courses(weights, targets, self._steady), stretch, steps_before
        )
        self._ends, self._middle, self._before = ends, slice(len(ends), len(teams)), front
        return self._numbered(teams)

    def offer(self, teams: Teams, operators: list[str]) -> None:
        """The refined teams come first."""
        self._operators |= zip(teams.ids.tolist(), operators, strict=True)
        self._pareto_archive = self._problem.judge(self._pareto_archive, teams)
        self._episodes |= self._pareto_archive.tried
        self._tried += teams[np.isin(teams.ids, list(self._pareto_archive.tried))]
        if (
            self._pareto_archive.tried and "blends" not in operators
        ):  # Many blends do nothing, steadily.
            noise = np.max([each.std(0) for each in self._pareto_archive.tried.values()], 0)
            self._steady = bool((noise <= _STEADY * np.ptp(self._front, axis=0)).all())

    def blend(self) -> None:
        """Offer teams that lie between others of the front, in rounds, while that pays."""
        count, steady, failures = self._plan.config.refinement.blends, self._steady, 0
        allowance = 2 * self._problem.env_steps  # No more than the rest of the epoch took.
        for _ in range((_STEADY_ROUNDS if steady else _ROUNDS) if count else 0):
            if len(before := self._front) < 2:
                return
            rng, box = self._random(), ObjectiveBounds.around(before, self._outlook.reference)
            if steady:
                teams = self._blender.screened(self.pareto_archive, count, box, rng)
            else:
                teams = self._blender.plain(self.pareto_archive, count, rng)
            self.offer(self._numbered(teams), ["blends"] * len(teams))
            enough = box.volume(before) * (1 if steady else 1 + _WORTHWHILE)
            failures += box.volume(self._front) <= enough
            if failures >= (_PATIENCE if steady else 1) or self._problem.env_steps >= allowance:
                return

    def settle(self, state: Mainland) -> Mainland:
        """`state`, with the front, and the climbers of the next epoch."""
        if climbers := self._climbers:
            means = np.array([self._episodes[each].mean(0) for each in self._tried.ids.tolist()])
            gains, before, outlook = means * self._plan.signs, self._before, self._outlook
            errors = self._noise / self._plan.config.front.episodes**0.5
            box = ObjectiveBounds.around(np.concatenate([gains, before]), outlook.reference)
            added = box.volume(before, gains[self._middle]) / box.volume(before) - 1
            climbers = climbers.after(
                self._ends,
                self._tried,
                gains,
                errors,
                added if len(gains[self._middle]) else None,
                outlook,
            )
        return replace(
            state,
            next_id=self.next_id,
            pareto_archive=self.pareto_archive,
            climbers=climbers,
            steady=self._steady,
        )

    def metrics(self) -> dict[str, float]:
        kept = Counter(map(self._operators.get, self.pareto_archive.kept.teams.ids.tolist()))
        return self.pareto_archive.metrics() | {f"kept/{name}": kept[name] for name in OPERATORS}

    def _numbered(self, teams: Teams) -> Teams:
        ids = self.next_id + np.arange(len(teams))
        self.next_id += len(teams)
        return replace(teams, ids=ids)

    def _random(self) -> np.random.Generator:
        return generator(self._problem.runner.next_seed())
