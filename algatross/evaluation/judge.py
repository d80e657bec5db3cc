"""Keeps a ledger up to date, by playing the teams that are offered to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from algatross.analysis.dominance import non_dominated_rows
from algatross.analysis.indicators import reference_from
from algatross.environments.runners import Worlds
from algatross.evaluation.ledger import Ledger, Scores
from algatross.evaluation.matches import Match, Side
from algatross.evaluation.objectives import TeamScores, score_teams
from algatross.evaluation.rules import Measure
from algatross.policies.teams import Teams
from algatross.runs.fronts import Front
from algatross.seeding import derive


@dataclass(frozen=True)
class Judge:
    worlds: Worlds
    seats: Sequence[int]
    opponents: Mapping[int, Side]
    measures: Sequence[Measure]
    episodes: int
    size: int
    """The most teams kept."""
    key: int
    """Of the fixed episodes."""
    conditions: int
    reference_point: Mapping[str, float] | None

    def offer(self, ledger: Ledger | None, offered: Front) -> tuple[Ledger, int]:
        """The ledger with the best of the offered teams in it, and the world steps this took."""
        teams, validation, tested = offered.teams, np.zeros((0, len(self.measures))), {}
        if ledger:
            teams = ledger.kept.teams + teams[~np.isin(teams.ids, ledger.kept.teams.ids)]
            if ledger.conditions == self.conditions:
                validation = ledger.validation
                tested = dict(zip(ledger.kept.teams.ids.tolist(), ledger.kept.scores, strict=True))
        newcomers = teams[len(validation) :]
        trial = self._score(offered, newcomers, "validation")
        validation = np.concatenate([validation, trial.means])
        if self.reference_point:
            corner = np.array([self.reference_point[name] for name in offered.objectives])
        else:
            corner = ledger.reference_point if ledger and tested else self._corner(offered)

        rows = non_dominated_rows(validation * offered.signs, self.size)
        rows = rows[np.argsort(teams.ids[rows])]
        teams = teams[rows]
        new = teams[~np.isin(teams.ids, list(tested))]
        tested |= zip(new.ids.tolist(), self._score(offered, new, "test").means, strict=True)
        scores = np.array([tested[each] for each in teams.ids.tolist()])
        kept = replace(offered, teams=teams, scores=scores)
        tried = dict(zip(newcomers.ids.tolist(), trial.episodes, strict=True))
        return Ledger(kept, validation[rows], corner, self.conditions, tried), trial.env_steps

    def glance(self, offered: Front, episodes: int) -> TeamScores:
        """The teams' scores on the first few of the validation episodes."""
        return replace(self, episodes=episodes)._score(offered, offered.teams, "validation")

    def random_play(self) -> TeamScores:
        """What a team that acts at random scores, on the episodes of `front.csv`."""
        return score_teams(self._match("test").at_random(), None, self.measures)

    def _match(self, purpose: str) -> Match:
        key = derive(self.key, purpose)
        return Match(self.worlds, self.seats, self.opponents, self.episodes, key)

    def _score(self, like: Front, teams: Teams, purpose: str) -> TeamScores:
        if not len(teams):
            return TeamScores(np.zeros((0, self.episodes, len(self.measures))), 0)
        return score_teams(self._match(purpose), replace(like.bench, teams=teams), self.measures)

    def _corner(self, like: Front) -> Scores:
        """From episodes of its own, so that every algorithm and seed gets the same point."""
        match = replace(self._match("reference"), key=derive("reference")).at_random()
        return reference_from(score_teams(match, None, self.measures).episodes[0], like.signs)
