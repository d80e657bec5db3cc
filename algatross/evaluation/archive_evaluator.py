"""Keeps a Pareto archive up to date, by playing the teams that are offered to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from algatross.core.seeding import derive
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.pareto_archive import ParetoArchive, Scores
from algatross.evaluation.task import EvalResult, EvalTask
from algatross.pareto.indicators import derive_reference_point
from algatross.pareto.subsets import thin_front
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
        was_noisy = False
        if archive:
            kept = archive.kept
            teams = kept.teams + teams[~np.isin(teams.ids, kept.teams.ids)]
            if archive.config_hash == self.config_hash:
                validation, was_noisy = archive.validation, archive.is_noisy
                tested = dict(zip(kept.teams.ids.tolist(), kept.scores, strict=True))
        newcomers = teams[len(validation) :]
        probe_seed = None if was_noisy else derive(self.task.rollout.seed, newcomers.ids.tolist())
        result = self._evaluate(replace(offered, teams=newcomers), "validation", probe_seed)
        validation, steps = np.concatenate([validation, result.means]), result.env_steps
        if self.reference_point:
            reference = np.array([self.reference_point[name] for name in offered.objectives])
        else:
            reference = (
                archive.reference_point
                if archive and tested
                else self._find_reference_point(offered)
            )

        rows = thin_front(validation * offered.signs, reference * offered.signs, self.size)
        rows = rows[np.argsort(teams.ids[rows])]
        teams, validation = teams[rows], validation[rows]
        untested = replace(offered, teams=teams[~np.isin(teams.ids, list(tested))])
        test = self._evaluate(untested, "test")
        tested |= zip(untested.teams.ids.tolist(), test.means, strict=True)
        scores = np.array([tested[team] for team in teams.ids.tolist()])
        kept = replace(offered, teams=teams, scores=scores)
        is_noisy = was_noisy or result.is_noisy or test.is_noisy
        # Teams whose two episodes stood for all must play them all, once chance has shown itself.
        is_stale = ~(result.is_noisy & np.isin(teams.ids, newcomers.ids))
        if is_noisy and not was_noisy and is_stale.any():
            again = self._evaluate(replace(offered, teams=teams[is_stale]), "validation")
            validation[is_stale], steps = again.means, steps + again.env_steps
        tried = dict(zip(newcomers.ids.tolist(), result.episodes, strict=True))
        return ParetoArchive(kept, validation, reference, self.config_hash, is_noisy, tried), steps

    def _evaluate(self, front: Front, purpose: str, probe_seed: int | None = None) -> EvalResult:
        rollout = replace(self.task.rollout, seed=derive(self.task.rollout.seed, purpose))
        task = replace(self.task, rollout=rollout, teams=front.policy_pool, probe_seed=probe_seed)
        return task.run(self.envs)

    def _find_reference_point(self, like: Front) -> Scores:
        """Derive the point from random play with a fixed seed, so that it is alike in all runs."""
        task = replace(self.task, rollout=replace(self.task.rollout, seed=derive("reference")))
        return derive_reference_point(task.run(self.envs).episodes[0], like.signs)
