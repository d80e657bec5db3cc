"""A league: the halls of fame of some competing sides, and the payoff tables between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from algatross.coevolution.equilibrium import (
    Matrix,
    add_exploration,
    find_contested,
    prioritise,
    solve_noisy,
)
from algatross.coevolution.hall_of_fame import HallOfFame
from algatross.coevolution.payoffs import CrossPlay, Pairing, PayoffTable, Side
from algatross.config.coevolution import CoevolutionConfig
from algatross.environments.runners import VecEnvCache
from algatross.policies.mixture import Opponent
from algatross.policies.teams import Teams

_SCREENING = 64
"""An entrant that scores just as an earlier team does, in up to so many episodes against every
opponent, is taken to be the same team."""
_RESAMPLES = 8
_MOST_OF_AN_EPOCH = 0.45
"""The tables take at most this share of an epoch, so that the next one can make up for it."""


@dataclass(frozen=True)
class LeaguePlan:
    """The sides that meet each other in one environment."""

    pairings: Sequence[Pairing]
    config: CoevolutionConfig
    hall_size: int

    @property
    def sides(self) -> dict[str, Side]:
        """The sides by name. In self-play that is the side which learns."""
        sides = [side for each in self.pairings for side in each.sides]
        return {x.name: next(y for y in sides if y.name == x.name) for x in sides}


@dataclass(frozen=True)
class League:
    """All that a league carries from one epoch to the next. Before epoch 0 it is empty."""

    halls: Mapping[str, HallOfFame] = field(default_factory=dict)
    tables: Mapping[int, PayoffTable] = field(default_factory=dict)
    """The table of each pairing, under that pairing's seed."""
    granted: float = 0.0
    """The world steps that the tables have been allowed so far."""
    spent: int = 0
    panel_epoch: int = 0
    """The epoch at whose end the halls' panels were drawn."""
    panel_steps: int = 0
    """The world steps that the run had taken by then."""

    def list_scores(self, plan: LeaguePlan, name: str) -> list[tuple[str, Matrix]]:
        """Return each rival of a side, with the side's (teams, opponents, M) scores against it."""
        found = []
        for pairing in plan.pairings:
            first, second = pairing.split(self.tables[pairing.seed].means)
            if name == pairing.first.name:
                found.append((pairing.second.name, first))
            elif name == pairing.second.name:
                found.append((pairing.first.name, second))
        return found


@dataclass(frozen=True)
class LeagueResult:
    """A league after the end of an epoch."""

    league: League
    env_steps: int
    metrics: Mapping[str, Mapping[str, float]]
    """The metrics of each side."""


@dataclass(frozen=True)
class LeagueTask:
    """Admits an epoch's entrants, plays the missing cells and solves the tables."""

    plan: LeaguePlan
    league: League
    entrants: Mapping[str, Teams]
    others: Sequence[Mapping[int, Opponent]]
    """For each pairing, who plays the agents of neither side."""
    epoch: int
    epoch_steps: float
    """The world steps of an epoch, or of this league's part of it."""
    progress: float

    def run(self, envs: VecEnvCache) -> LeagueResult:
        """Play in `envs`, and return the new state."""
        before, share = self.league, self.plan.config.payoff_share
        league = replace(before, granted=before.granted + share * self.epoch_steps)
        halls = {}
        for name, side in self.plan.sides.items():
            entrants = self.entrants[name]
            hall = before.halls.get(name) or HallOfFame.create(entrants, len(side.signs))
            # While the tables are in debt nobody enters, which bounds their cost on any task.
            is_open = league.spent <= league.granted or not len(hall)
            halls[name] = hall.admit(entrants, self.epoch) if is_open else hall
        league = self._fill(replace(league, halls=halls), envs, _SCREENING)
        league = self._solve(self._fill(self._drop_duplicates(league), envs, np.inf))
        gains = {name: self._measure_gain(league, name) for name in halls}
        halls = {k: x.record_use().trim(self.plan.hall_size) for k, x in league.halls.items()}
        is_trimmed = any(len(x) < len(league.halls[name]) for name, x in halls.items())
        league = replace(league, halls=halls)
        league = self._solve(self._align(league)) if is_trimmed else league
        metrics = {name: self._summarise(league, name) | gains[name] for name in halls}
        return LeagueResult(league, league.spent - before.spent, metrics)

    def _fill(self, league: League, envs: VecEnvCache, most_episodes: float) -> League:
        tables, spent, pairings = {}, league.spent, self.plan.pairings
        limit = min(league.granted, self.league.spent + _MOST_OF_AN_EPOCH * self.epoch_steps)
        for number, (pairing, others) in enumerate(zip(pairings, self.others, strict=True)):
            blank = PayoffTable.create(sum(len(side.signs) for side in pairing.sides))
            table = league.tables.get(pairing.seed, blank)
            first, second = (league.halls[side.name].teams for side in pairing.sides)
            # A cell gets no more episodes than all could have once the halls have grown.
            sizes = [min(len(x) / self.progress, self.plan.hall_size) for x in (first, second)]
            cost = np.prod(sizes) * len(pairings) * (table.episode_steps or np.inf)
            tables[pairing.seed], steps = CrossPlay(pairing, (first, second), others, envs).fill(
                table,
                (limit - spent) / (len(pairings) - number),
                min(most_episodes, league.granted / self.progress / cost),
            )
            spent += steps
        return replace(league, tables=tables, spent=spent)

    def _drop_duplicates(self, league: League) -> League:
        profiles = defaultdict(list)
        for pairing in self.plan.pairings:
            table = league.tables[pairing.seed]
            played = table.blocks[: table.depth]
            for axis, side in enumerate(pairing.sides, 1):
                profiles[side.name].append(played.swapaxes(0, axis).reshape(played.shape[axis], -1))
        halls = {}
        for name, hall in league.halls.items():
            rows = np.concatenate(profiles[name], 1)
            originals = np.arange(len(hall))
            for row in np.flatnonzero(hall.epochs == self.epoch):
                originals[row] = originals[(rows == rows[row]).all(1).argmax()]
            halls[name] = hall.drop_duplicates(originals)
        return self._align(replace(league, halls=halls))

    def _align(self, league: League) -> League:
        tables = {
            x.seed: league.tables[x.seed].align(*(league.halls[y.name].teams.ids for y in x.sides))
            for x in self.plan.pairings
        }
        return replace(league, tables=tables)

    def _solve(self, league: League) -> League:
        """A side that is in several tables gets the mean of their solutions."""
        config = self.plan.config
        found: dict[str, dict[str, list[Matrix]]] = defaultdict(lambda: defaultdict(list))
        for pairing in self.plan.pairings:
            sides, table = pairing.sides, league.tables[pairing.seed]
            scores, samples = pairing.split(table.means), pairing.split(table.samples)
            weighed = [side.weigh(own) for side, own in zip(sides, scores, strict=True)]
            rates = [side.signs * own for side, (_, own) in zip(sides, weighed, strict=True)]
            payoffs = [scores[n] @ rates[n] for n in (0, 1)]
            resampled = map(pairing.split, table.resample(_RESAMPLES))
            mixtures = solve_noisy([(x @ rates[0], (y @ rates[1]).T) for x, y in resampled])
            # In self-play the rows are the side that learns, and the columns are its opponents.
            for own, other in [(0, 1), (1, 0)][: len({side.name for side in sides})]:
                entries = found[sides[own].name]
                entries["equilibrium"].append(mixtures[own])
                entries["scores"].append(mixtures[other] @ scores[own])
                entries["preference"].append(weighed[own][0])
                entries["rates"].append(weighed[own][1])
                met = mixtures[other] if config.method == "psro" else prioritise(payoffs[own])
                # Exploration may hide a response that gains little. So once a side finds nothing
                # new, every other epoch goes without it.
                if league.halls[sides[own].name].epochs[-1] == self.epoch or self.epoch % 2:
                    contested = samples[own] @ (sides[own].signs * find_contested(scores[own]))
                    met = add_exploration(met, contested, config.exploration)
                found[sides[other].name]["training"].append(met)
        halls = {
            name: replace(hall, **{k: np.mean(x, 0) for k, x in found[name].items()})
            for name, hall in league.halls.items()
        }
        return replace(league, halls=halls)

    def _measure_gain(self, league: League, name: str) -> dict[str, float]:
        """Return the best team's gain over the last equilibrium, against the rival's last one."""
        if not self.league.tables:
            return {}
        hall, gains = league.halls[name], []
        for rival, scores in league.list_scores(self.plan, name):
            own, theirs = (self.league.halls[x].equilibrium for x in (name, rival))
            payoffs = scores[:, : len(theirs)] @ (self.plan.sides[name].signs * hall.rates) @ theirs
            gains.append(payoffs.max() - payoffs[: len(own)] @ own)
        return {"equilibrium_gain": float(np.mean(gains))}

    def _summarise(self, league: League, name: str) -> dict[str, float]:
        hall = league.halls[name]
        values = zip(self.plan.sides[name].objectives, hall.equilibrium @ hall.scores, strict=True)
        own = [x for x in self.plan.pairings if name in (x.first.name, x.second.name)]
        return {
            "hall_size": len(hall),
            "equilibrium_size": int(np.count_nonzero(hall.equilibrium)),
            "payoff_episodes": min(league.tables[each.seed].episodes for each in own),
            **{f"equilibrium/{objective}": float(value) for objective, value in values},
        }
