"""A side's hall of fame, which is a bounded set of its past teams."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.policies.mixture import Chances, sample_evenly
from algatross.policies.teams import Integers, Teams

_MEMORY = 0.9
"""The share of a team's record of use that outlasts an epoch."""
_UNUSED = 1e-3
_MOST_CHAMPIONS = 64
_BY_TEAM = ("epochs", "equilibrium", "training", "panel", "usage", "scores")


@dataclass(frozen=True)
class HallOfFame:
    """N teams in the order in which they entered, each with a genome for every slot."""

    teams: Teams
    epochs: Integers
    """The epoch at whose end each team entered."""
    equilibrium: Chances
    """The side's mixture."""
    training: Chances
    """The chances with which other sides meet the teams in training."""
    panel: Chances
    """The chances with which other sides' fronts meet them. These change only now and then."""
    usage: NDArray[np.float64]
    """A fading sum of each team's chances in the equilibrium."""
    scores: NDArray[np.float64]
    """The (N, M) mean of each objective against the other side's equilibrium."""
    preference: NDArray[np.float64]
    """The (M,) share of each objective in the side's payoff."""
    rates: NDArray[np.float64]
    """The (M,) payoff for a unit of each objective, signed so that more is better."""
    champions: Integers
    """Rows of an epoch and the id of the team that stands for it, which may be older."""

    @classmethod
    def create(cls, like: Teams, objectives: int) -> Self:
        """Return an empty hall for teams like these."""
        none, even = np.zeros(0), np.full(objectives, 1 / objectives)
        epochs, champions = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
        scores = np.zeros((0, objectives))
        return cls(like[:0], epochs, none, none, none, none, scores, even, even, champions)

    def __len__(self) -> int:
        return len(self.teams)

    def admit(self, entrants: Teams, epoch: int) -> Self:
        """Return the hall with the entrants that it lacks. The first stands for the epoch."""
        if not len(entrants):
            return self
        new = entrants[~np.isin(entrants.ids, self.teams.ids)]
        blanks = {
            name: np.concatenate([own, np.zeros((len(new), *own.shape[1:]), own.dtype)])
            for name, own in self._by_team.items()
        }
        blanks["epochs"][len(self) :] = epoch
        champions = np.concatenate([self.champions, [[epoch, entrants.ids[0]]]])
        if len(champions) > _MOST_CHAMPIONS:
            gaps = champions[2:, 0] - champions[:-2, 0]
            champions = np.delete(champions, 1 + gaps.argmin(), 0)
        return replace(self, teams=self.teams + new, champions=champions, **blanks)

    def only(self, rows: Any) -> Self:
        """Return the hall with these rows alone."""
        teams = self.teams[rows]
        champions = self.champions[np.isin(self.champions[:, 1], teams.ids)]
        kept = {name: own[rows] for name, own in self._by_team.items()}
        return replace(self, teams=teams, champions=champions, **kept)

    def drop_duplicates(self, originals: Integers) -> Self:
        """Drop each team whose entry in `originals` is the row of an earlier team like it."""
        ids, champions = self.teams.ids, self.champions.copy()
        champions[:, 1] = ids[originals[(champions[:, 1:] == ids).argmax(1)]]
        return replace(self, champions=champions).only(originals == np.arange(len(self)))

    def record_use(self) -> Self:
        """Add this epoch's equilibrium to the teams' records."""
        return replace(self, usage=_MEMORY * self.usage + self.equilibrium)

    def trim(self, size: int) -> Self:
        """Drop the least used teams until `size` are left. The newest and the panel's go last.

        Among unused teams, the one goes whose neighbours in time are nearest to each other.
        """
        hall = self
        while len(hall) > size:
            is_needed = (hall.panel > 0) + 2 * (hall.epochs == hall.epochs[-1])
            gaps = np.r_[np.inf, hall.epochs[2:] - hall.epochs[:-2], np.inf]
            order = np.lexsort((gaps, hall.usage.clip(_UNUSED), is_needed))
            hall = hall.only(np.sort(order[1:]))
        return hall

    def renew_panel(self, most: int, rng: np.random.Generator) -> Self:
        """Draw up to `most` teams, half by the equilibrium and half evenly."""
        drawn = sample_evenly(self.equilibrium + 1 / len(self), most, rng)
        return replace(self, panel=np.bincount(drawn, minlength=len(self)) / most)

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds, with `prefix` before their names."""
        own = {f"{prefix}.{name}": x for name, x in vars(self).items() if name != "teams"}
        return own | self.teams.to_arrays(prefix)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        """Undo `to_arrays`."""
        own = (arrays[f"{prefix}.{each.name}"] for each in fields(cls)[1:])
        return cls(Teams.from_arrays(arrays, prefix), *own)

    @property
    def _by_team(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _BY_TEAM}
