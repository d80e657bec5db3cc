"""Decides which teams a mainland refines next, and in which direction.

There is a direction toward each end of the front, and one through its interior. Each end has its
own extreme team, which is kept even after a bad epoch. The interior starts from the newest teams
that add most hypervolume. The kept front would be a worse start, since it holds the teams that were
luckiest on its episodes. A direction that has not improved the front is skipped for a few epochs,
and leaves its steps to the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.pareto.dominance import SignedScores
from algatross.pareto.gaps import ObjectiveBounds
from algatross.policies.teams import Integers, Teams

_MINOR_WEIGHT, _RECOVERY_WEIGHT = 0.01, 0.3
"""An extreme team's weight on each other objective, and on one in which it is worse than the
reference point. More would keep it from crossing a plateau at a cost."""
# These four are shares of an objective's range.
_NEW_RECORD, _CONVERGED, _OVERTAKEN = 0.01, 0.002, 0.25
_INSIDE_GAP = 0.1
_CLEAR = 8
"""Progress on an objective cannot be told until its range is this many standard errors."""
_MIN_INTERIOR_GAIN = 0.005
"""The share that the interior must add to the hypervolume, if it is not to be skipped."""
_MAX_BACKOFF, _MAX_INTERIOR_BACKOFF = 16, 3
_SAVED = ("climbers.gains", "climbers.records", "climbers.failures", "climbers.rests")
"""The names under which a run folder holds the scheduler's arrays."""


@dataclass(frozen=True)
class FrontStats:
    """The kept front's signed scores, its reference point, and how many teams an epoch refines."""

    front: SignedScores
    reference: SignedScores
    count: int

    @property
    def ends(self) -> SignedScores:
        """The scores of the team that is best on each objective."""
        return self.front[self.front.argmax(0)]

    def find_bounds(self, scores: SignedScores) -> ObjectiveBounds:
        """Return the bounds that hold these scores and the front's ends."""
        return ObjectiveBounds.from_scores(np.concatenate([scores, self.ends]), self.reference)


@dataclass(frozen=True)
class RefinementScheduler:
    """The teams from which refinement goes on, and when each direction is due."""

    teams: Teams
    """Each objective's extreme team, and then the teams for the interior, with the best first."""
    scores: SignedScores
    """Their signed scores on the front's episodes."""
    records: SignedScores
    """The best that each extreme team has reached on its objective."""
    failures: Integers
    """How often each direction has trained since it last improved. The interior comes last."""
    backoffs: Integers
    """The number of epochs until each direction is due."""

    @classmethod
    def create(cls, kept: Teams, types: Sequence[str], stats: FrontStats) -> Self:
        """Start from the front. In an extreme team, one member fills all of its type's slots."""
        scores, zeros = stats.front, np.zeros(len(stats.reference) + 1, np.int64)
        extremes = kept[scores.argmax(0)].members([*map(types.index, types)])
        return cls(extremes, stats.ends, scores.max(0), zeros, zeros)._add_interior(
            kept, scores, stats
        )

    def find_due(self, count: int, urgent: bool = False) -> tuple[list[int], bool]:
        """Return the ends that train now, and whether the interior does, `count` at most in all."""
        backoffs, interior = self.backoffs.copy(), len(self.records)
        if urgent:
            backoffs[interior] = min(backoffs.min(), 0) - 1
        due = [x for x in np.argsort(backoffs, kind="stable").tolist() if backoffs[x] <= 0][:count]
        return [each for each in due if each != interior], interior in due or not due

    def choose_teams(
        self, ends: list[int], n_interior: int, stats: FrontStats
    ) -> tuple[Teams, SignedScores]:
        """Return these ends' teams and some for the interior, and the weights of each."""
        objectives, bounds = len(self.records), stats.find_bounds(self.scores)
        minor = np.where(self.scores[ends] < stats.reference, _RECOVERY_WEIGHT, _MINOR_WEIGHT)
        outward = np.where(np.eye(objectives)[ends], 1, minor) / bounds.width
        interior = np.arange(objectives, len(self.teams))[:n_interior]
        inward = bounds.hypervolume_gradient(self.scores[interior], stats.ends)
        rows = np.resize(np.arange(len(interior)), n_interior)
        return self.teams[[*ends, *interior[rows]]], np.concatenate([outward, inward[rows]])

    def is_inside_gap(self, sides: SignedScores) -> bool:
        """Return whether the interior's first team is some way into the gap between two scores."""
        least = sides.min(0) + _INSIDE_GAP * np.ptp(sides, axis=0)
        return bool((self.scores[len(self.records)] >= least).all())

    def update(
        self,
        ends: list[int],
        teams: Teams,
        scores: SignedScores,
        errors: SignedScores,
        interior_gain: float | None,
        stats: FrontStats,
    ) -> Self:
        """Return the scheduler for the next epoch.

        Args:
            ends: The ends that have trained in this epoch.
            teams: The epoch's new teams, of which the first are those of `ends`.
            scores: Their signed scores.
            errors: The standard error of each objective's scores.
            interior_gain: The share that the interior has added to the hypervolume, if it trained.
            stats: The front as it is now.
        """
        rows = np.arange(len(self.records))
        span, best = np.ptp(np.concatenate([scores, stats.front]), axis=0), stats.front.max(0)
        records, failures, backoffs = self.records.copy(), self.failures.copy(), self.backoffs - 1
        for number, j in enumerate(ends):
            reached, rows[j] = scores[number, j], len(self.teams) + number
            # A team that no longer moves has converged. One that wanders may be on a plateau.
            converged = (
                abs(reached - self.scores[j, j]) < _CONVERGED * span[j] and reached >= best[j]
            )
            too_noisy = span[j] < _CLEAR * errors[j] and not converged
            improved = too_noisy or reached > records[j] + _NEW_RECORD * span[j]
            failures[j], records[j] = 0 if improved else failures[j] + 1, max(records[j], reached)
            backoffs[j] = min(
                _MAX_BACKOFF, 4 * failures[j] if converged else max(failures[j] - 1, 0)
            )
        if interior_gain is not None:
            failures[-1] = 0 if interior_gain > _MIN_INTERIOR_GAIN else failures[-1] + 1
            backoffs[-1] = min(failures[-1], _MAX_INTERIOR_BACKOFF)
        every_team, every_score = self.teams + teams, np.concatenate([self.scores, scores])
        overtaken = scores.max(0) > every_score[rows].diagonal() + _OVERTAKEN * span + 2 * errors
        rows = np.where(overtaken, len(self.teams) + scores.argmax(0), rows)
        extremes = type(self)(every_team[rows], every_score[rows], records, failures, backoffs)
        return extremes._add_interior(teams, scores, stats)

    def _add_interior(self, teams: Teams, scores: SignedScores, stats: FrontStats) -> Self:
        rows, _ = stats.find_bounds(scores).best_additions(scores, stats.ends, stats.count)
        joined = np.concatenate([self.scores, scores[rows]])
        return replace(self, teams=self.teams + teams[rows], scores=joined)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds."""
        own = (self.scores, self.records, self.failures, self.backoffs)
        return self.teams.to_arrays("climbers") | dict(zip(_SAVED, own, strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self | None:
        """Undo `to_arrays`, or return None if no scheduler was saved."""
        if "climbers.ids" not in arrays:
            return None
        return cls(Teams.from_arrays(arrays, "climbers"), *(arrays[name] for name in _SAVED))
