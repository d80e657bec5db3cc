"""Keeps a Pareto archive up to date, by playing the teams that are offered to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from algatross.core.seeding import derive
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.pareto_archive import ParetoArchive, Scores
from algatross.evaluation.task import EvalResult, EvalTask
from algatross.pareto.dominance import non_dominated_rows
from algatross.pareto.indicators import derive_reference_point
from algatross.policies.front import Front


@dataclass(frozen=True)
class ArchiveEvaluator:
    """Scores teams on a mainland's fixed episodes, and decides which of them its archive keeps."""

    envs: VecEnvCache
    task: EvalTask
    """The episodes and objectives. The validation and test seeds derive from this task's seed."""
    size: int
    """The most teams that the archive keeps."""
    config_hash: int
    """A hash of every setting that the scores depend on."""
    reference_point: Mapping[str, float] | None
    """The hypervolume's reference point, by objective. With None it is derived from random play."""

    def add(self, archive: ParetoArchive | None, offered: Front) -> tuple[ParetoArchive, int]:
        """Return the archive with the best offered teams in it, and the world steps this took.

        The steps of test episodes are not counted, since the search never sees their scores.
        """
        teams, validation, tested = offered.teams, np.zeros((0, len(offered.objectives))), {}
        if archive:
            kept = archive.kept
            teams = kept.teams + teams[~np.isin(teams.ids, kept.teams.ids)]
            if archive.config_hash == self.config_hash:
                validation = archive.validation
                tested = dict(zip(kept.teams.ids.tolist(), kept.scores, strict=True))
        newcomers = teams[len(validation) :]
        result = self._evaluate(replace(offered, teams=newcomers), "validation")
        validation = np.concatenate([validation, result.means])
        if self.reference_point:
            reference = np.array([self.reference_point[name] for name in offered.objectives])
        else:
            reference = (
                archive.reference_point
                if archive and tested
                else self._find_reference_point(offered)
            )

        rows = non_dominated_rows(validation * offered.signs, self.size)
        rows = rows[np.argsort(teams.ids[rows])]
        teams = teams[rows]
        untested = replace(offered, teams=teams[~np.isin(teams.ids, list(tested))])
        test_scores = self._evaluate(untested, "test").means
        tested |= zip(untested.teams.ids.tolist(), test_scores, strict=True)
        scores = np.array([tested[team] for team in teams.ids.tolist()])
        kept = replace(offered, teams=teams, scores=scores)
        tried = dict(zip(newcomers.ids.tolist(), result.episodes, strict=True))
        archive = ParetoArchive(kept, validation[rows], reference, self.config_hash, tried)
        return archive, result.env_steps

    def quick_evaluate(self, offered: Front, episodes: int) -> EvalResult:
        """Score the teams on the first few of the validation episodes."""
        return self._evaluate(offered, "validation", episodes)

    def _evaluate(self, front: Front, purpose: str, episodes: int | None = None) -> EvalResult:
        rollout = self.task.rollout
        seed = derive(rollout.seed, purpose)
        rollout = replace(rollout, seed=seed, episodes=episodes or rollout.episodes)
        return replace(self.task, rollout=rollout, teams=front.policy_pool).run(self.envs)

    def _find_reference_point(self, like: Front) -> Scores:
        """Derive the point from random play with a fixed seed, so that it is alike in all runs."""
        task = replace(self.task, rollout=replace(self.task.rollout, seed=derive("reference")))
        return derive_reference_point(task.run(self.envs).episodes[0], like.signs)
