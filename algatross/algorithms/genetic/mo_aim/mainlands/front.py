"""A mainland's kept front during one epoch."""

import sys
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.epoch_task import Standing
from algatross.algorithms.genetic.mo_aim.mainlands.state import check_teams
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.core.seeding import derive
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.archive_evaluator import ArchiveEvaluator
from algatross.evaluation.fixed_scores import FixedScores
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.evaluation.task import fit_episodes
from algatross.pareto.dominance import SignedScores
from algatross.policies.teams import Integers, Teams

_FEWEST_OFFERS = 2


class KeptFront:
    """The non-dominated teams among all that have been offered, which `front.csv` reports.

    Teams are compared on `front.episodes` fixed episodes, against the `eval_opponents`. On a side
    that co-evolves, they may instead meet a panel from the other side's hall of fame.
    """

    def __init__(
        self,
        plan: MainlandPlan,
        envs: VecEnvCache,
        archive: ParetoArchive | None,
        standing: Standing | None = None,
    ) -> None:
        self._plan, config, task = plan, plan.config, plan.front_task
        self._fixed = self._evaluator = ArchiveEvaluator(
            envs, task, config.front.size, plan.config_hash, config.reference_point
        )
        self._against = standing.against if standing else {}
        if standing and standing.against:
            rollout = replace(task.rollout, opponents={**task.rollout.opponents, **standing.panel})
            config_hash = derive(plan.config_hash, *standing.against.items())
            task = replace(task, rollout=rollout)
            self._evaluator = replace(self._fixed, task=task, config_hash=config_hash)
        self.archive, self.env_steps, self.was_offered = archive, 0, False
        self.offers: list[tuple[Teams, SignedScores]] = []
        """On a side that co-evolves, each team that has been offered, with its (M,) scores."""

    def meet_panel(self) -> None:
        """If the panel of opponents is new, score the kept teams against it."""
        if self._against and self.archive and not self.is_scored:
            self.add(self.teams[:0])
            self.was_offered = False

    def measure_progress(self, known: FixedScores | None) -> FixedScores:
        """Return the reported teams' scores against the `eval_opponents`."""
        assert self.archive is not None
        return self._fixed.score_reported(self.archive, known)

    @property
    def is_scored(self) -> bool:
        """Whether there are teams whose scores hold. A resume may have changed the objectives."""
        return self.archive is not None and self.archive.config_hash == self._evaluator.config_hash

    @property
    def is_noisy(self) -> bool:
        """Whether the episodes of any team that it was offered have differed from each other."""
        return self.archive is not None and self.archive.is_noisy

    @property
    def episode_steps(self) -> float:
        """The mean length of the episodes of the teams that it was last offered."""
        return (self.archive and self.archive.episode_steps) or self._plan.max_steps

    @property
    def episodes(self) -> int:
        """The number of episodes on which it expects to judge the next team."""
        config = self._plan.config.front
        wanted = config.episodes if self.is_noisy else min(config.episodes, 2)
        return fit_episodes(wanted, config.steps, self.episode_steps)

    def count_safe_offers(self, steps: float) -> int:
        """Return how many teams may be offered at once, with little risk of taking over `steps`."""
        if not self._plan.front_task.may_overrun(self._evaluator.envs.spec):
            return sys.maxsize
        most = 2 * self._plan.max_steps + (self._plan.config.front.steps or 0)
        return max(int(steps // most), _FEWEST_OFFERS)

    @property
    def is_feasible(self) -> bool:
        """Whether its teams keep within the constraints. If not, it has only the nearest one."""
        return self.archive is not None and not self.archive.violation

    @property
    def ids(self) -> Integers:
        """The ids of the kept teams, of which there may be none yet."""
        return self.archive.kept.teams.ids if self.archive else np.zeros(0, np.int64)

    @property
    def teams(self) -> Teams:
        """The kept teams. Read this only if `is_scored`."""
        assert self.archive is not None
        return self._plan.from_slots(self.archive.kept.teams)

    @property
    def scores(self) -> SignedScores:
        """The (N, M) scores by which they were kept, signed so that more is better."""
        assert self.archive is not None
        return self.archive.validation * self._plan.signs

    @property
    def feasible_scores(self) -> SignedScores:
        """Those scores, or none if it is not scored or its one team misses a constraint."""
        if self.is_scored and self.is_feasible:
            return self.scores
        return np.zeros((0, len(self._plan.objective_specs)))

    @property
    def reference_point(self) -> SignedScores:
        """The (M,) corner from which hypervolume is measured, signed likewise."""
        assert self.archive is not None
        return self.archive.reference_point * self._plan.signs

    def add(self, teams: Teams) -> dict[int, NDArray[np.float64]]:
        """Offer teams to the front. One whose id is kept already is not played again.

        Returns:
            By id, the signed (E, M) scores in each episode of every team that was played.
        """
        front = self._plan.to_front(check_teams(self._plan, teams, "the caller of front.add"))
        if self.archive is None and not len(teams):
            return {}
        self.archive, steps = self._evaluator.add(
            self.archive, replace(front, against=self._against)
        )
        self.env_steps, self.was_offered = self.env_steps + steps, True
        tried = {team: scores * self._plan.signs for team, scores in self.archive.tried.items()}
        for row, team in enumerate(teams.ids.tolist() if self._plan.is_in_league else ()):
            self.offers += [(teams[[row]], tried[team].mean(0))] if team in tried else []
        return tried
