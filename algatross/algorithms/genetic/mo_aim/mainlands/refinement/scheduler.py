"""Which teams a mainland refines next, and toward what.

There is a *course* toward each end of the front, and one through its middle. Each end has its own
*pioneer*, which is not dropped for a bad epoch. The middle starts from the newest teams that add
most hypervolume: the kept front would be a worse start, since it holds the luckiest. A course that
stops paying rests, and leaves its steps to the others.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.pareto.dominance import SignedScores
from algatross.pareto.gaps import ObjectiveBounds
from algatross.policies.teams import Integers, Teams

_LESSER, _STRAYED = 0.01, 0.3
"""A pioneer's weight on each other objective, and on one in which it is worse than the reference
point. More would keep it from crossing a plateau at a cost."""
# These four are shares of an objective's range.
_RECORD, _STILL, _OVERTAKEN = 0.01, 0.002, 0.25
_FOOTHOLD = 0.1
_CLEAR = 8
"""Until an objective's range is so many standard errors, its pioneer's progress cannot be told."""
_WORTHWHILE = 0.005
"""The share that the middle must add to the hypervolume, if it is not to rest."""
_LONGEST_REST, _LONGEST_MIDDLE_REST = 16, 3


@dataclass(frozen=True)
class FrontStats:
    """The kept front and the reference point, as gains, and how many teams an epoch refines."""

    front: SignedScores
    reference: SignedScores
    count: int

    @property
    def ends(self) -> SignedScores:
        return self.front[self.front.argmax(0)]

    def box(self, gains: SignedScores) -> ObjectiveBounds:
        return ObjectiveBounds.around(np.concatenate([gains, self.ends]), self.reference)


@dataclass(frozen=True)
class RefinementScheduler:
    teams: Teams
    """Each objective's pioneer, then those for the middle, best first."""
    gains: SignedScores
    """Their validation scores, signed so that more is better."""
    records: SignedScores
    """The best that each pioneer has reached on its objective."""
    failures: Integers
    """For each course, with the middle last: the times that it has trained since it last paid."""
    rests: Integers
    """For each course, the epochs until it is due."""

    @classmethod
    def among(cls, kept: Teams, types: Sequence[str], outlook: FrontStats) -> Self:
        """The first ones. A pioneer has one member for each type, to learn from all its slots."""
        gains, nothing = outlook.front, np.zeros(len(outlook.reference) + 1, np.int64)
        tied = kept[gains.argmax(0)].members([*map(types.index, types)])
        return cls(tied, outlook.ends, gains.max(0), nothing, nothing)._joined(kept, gains, outlook)

    def due(self, count: int, urgent: bool = False) -> tuple[list[int], bool]:
        """The pioneers that train now, and whether the middle does: at most `count` in all."""
        rests, middle = self.rests.copy(), len(self.records)
        if urgent:
            rests[middle] = min(rests.min(), 0) - 1
        courses = [x for x in np.argsort(rests, kind="stable").tolist() if rests[x] <= 0][:count]
        return [each for each in courses if each != middle], middle in courses or not courses

    def courses(
        self, ends: list[int], middles: int, outlook: FrontStats
    ) -> tuple[Teams, SignedScores]:
        """These pioneers, then teams for the middle, with weights per unit of each objective."""
        objectives, box = len(self.records), outlook.box(self.gains)
        lesser = np.where(self.gains[ends] < outlook.reference, _STRAYED, _LESSER)
        outward = np.where(np.eye(objectives)[ends], 1, lesser) / box.width
        others = np.arange(objectives, len(self.teams))[:middles]
        inward = box.hypervolume_gradient(self.gains[others], outlook.ends)
        again = np.resize(np.arange(len(others)), middles)
        return self.teams[[*ends, *others[again]]], np.concatenate([outward, inward[again]])

    def has_foothold(self, sides: SignedScores) -> bool:
        """Whether the middle's first team is some way into the gap between two rows."""
        least = sides.min(0) + _FOOTHOLD * np.ptp(sides, axis=0)
        return bool((self.gains[len(self.records)] >= least).all())

    def after(
        self,
        ends: list[int],
        teams: Teams,
        gains: SignedScores,
        errors: SignedScores,
        added: float | None,
        outlook: FrontStats,
    ) -> Self:
        """Given an epoch's new teams, of which the first are the pioneers of `ends`.

        `errors` are their scores' standard errors. The middle, if it trained, has `added` a share
        to the hypervolume.
        """
        rows = np.arange(len(self.records))
        span, best = np.ptp(np.concatenate([gains, outlook.front]), axis=0), outlook.front.max(0)
        records, failures, rests = self.records.copy(), self.failures.copy(), self.rests - 1
        for number, j in enumerate(ends):
            reached, rows[j] = gains[number, j], len(self.teams) + number
            # One that no longer moves has converged. One that wanders may be on a plateau.
            still = abs(reached - self.gains[j, j]) < _STILL * span[j] and reached >= best[j]
            unclear = span[j] < _CLEAR * errors[j] and not still
            paid = unclear or reached > records[j] + _RECORD * span[j]
            failures[j], records[j] = 0 if paid else failures[j] + 1, max(records[j], reached)
            rests[j] = min(_LONGEST_REST, 4 * failures[j] if still else max(failures[j] - 1, 0))
        if added is not None:
            failures[-1] = 0 if added > _WORTHWHILE else failures[-1] + 1
            rests[-1] = min(failures[-1], _LONGEST_MIDDLE_REST)
        every, scores = self.teams + teams, np.concatenate([self.gains, gains])
        overtaken = gains.max(0) > scores[rows].diagonal() + _OVERTAKEN * span + 2 * errors
        rows = np.where(overtaken, len(self.teams) + gains.argmax(0), rows)
        pioneers = type(self)(every[rows], scores[rows], records, failures, rests)
        return pioneers._joined(teams, gains, outlook)

    def _joined(self, teams: Teams, gains: SignedScores, outlook: FrontStats) -> Self:
        rows, _ = outlook.box(gains).best_additions(gains, outlook.ends, outlook.count)
        scores = np.concatenate([self.gains, gains[rows]])
        return replace(self, teams=self.teams + teams[rows], gains=scores)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        own = {f"climbers.{name}": x for name, x in vars(self).items() if name != "teams"}
        return self.teams.to_arrays("climbers") | own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        own = (arrays[f"climbers.{name}"] for name in ("gains", "records", "failures", "rests"))
        return cls(Teams.from_arrays(arrays, "climbers"), *own)
