"""Keeps a Pareto archive up to date, by playing the teams that are offered to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from algatross.core.seeding import derive
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.fixed_scores import FixedScores
from algatross.evaluation.pareto_archive import ParetoArchive, Scores
from algatross.evaluation.task import EvalResult, EvalTask, fit_episodes
from algatross.pareto.constraints import estimate_violation, find_most_feasible
from algatross.pareto.dominance import Indices
from algatross.pareto.indicators import derive_reference_point
from algatross.pareto.subsets import thin_front
from algatross.policies.front import Front, stack_bounds

_FEWEST_SURVEYED = 8


@dataclass(frozen=True)
class ArchiveEvaluator:
    """Scores teams on a mainland's fixed episodes, and decides which of them its archive keeps."""

    envs: VecEnvCache
    task: EvalTask
    """The episodes, and the objectives followed by the constraints. The validation and test seeds
    derive from this task's seed."""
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
        teams, count, bounds = (
            offered.teams,
            len(offered.objectives),
            stack_bounds(offered.constraints),
        )
        is_scored = archive is not None and archive.config_hash == self.config_hash
        validation, violation, tested, was_noisy = np.zeros((0, count)), np.zeros(0), {}, False
        if archive:
            kept = archive.kept
            teams = kept.teams + teams[~np.isin(teams.ids, kept.teams.ids)]
        if archive and is_scored:
            validation, was_noisy = archive.validation, archive.is_noisy
            violation = np.full(len(validation), archive.violation)
            tested = dict(zip(kept.teams.ids.tolist(), kept.all_scores, strict=True))
        reference, surveyed = self._find_reference_point(offered, archive if is_scored else None)

        def choose_rows() -> Indices:
            rows = find_most_feasible(violation)
            signed = validation[rows] * offered.signs
            rows = rows[thin_front(signed, reference * offered.signs, self.size)]
            return rows[np.argsort(teams.ids[rows])]

        newcomers = teams[len(validation) :]
        length, probe_seed = archive.episode_steps if archive else 0.0, None
        if not was_noisy or self.task.may_overrun(self.envs.spec):
            length, probe_seed = 0.0, derive(self.task.rollout.seed, newcomers.ids.tolist())
        result = self._evaluate(replace(offered, teams=newcomers), "validation", length, probe_seed)
        length = result.episode_steps or (archive.episode_steps if archive else 0.0)
        own, constrained = np.split(result.episodes, [count], 2)
        validation, steps = np.concatenate([validation, own.mean(1)]), result.env_steps
        steps += surveyed if offered.against else 0
        violation = np.concatenate([violation, estimate_violation(constrained, bounds)])
        rows = choose_rows()
        teams, validation, violation = teams[rows], validation[rows], violation[rows]

        untested = replace(offered, teams=teams[~np.isin(teams.ids, list(tested))])
        test = self._evaluate(untested, "test", length)
        tested |= zip(untested.teams.ids.tolist(), test.means, strict=True)
        is_noisy = was_noisy or result.is_noisy or test.is_noisy
        # Teams whose two episodes stood for all must play them all, once chance has shown itself.
        is_stale = ~(result.is_noisy & np.isin(teams.ids, newcomers.ids))
        if is_noisy and not was_noisy and is_stale.any():
            again = self._evaluate(replace(offered, teams=teams[is_stale]), "validation", length)
            validation[is_stale], steps = again.means[:, :count], steps + again.env_steps
            violation[is_stale] = estimate_violation(again.episodes[..., count:], bounds)
            rows = choose_rows()
            teams, validation, violation = teams[rows], validation[rows], violation[rows]
        scores = np.array([tested[team] for team in teams.ids.tolist()])
        return ParetoArchive(
            replace(offered, teams=teams).scored(scores),
            validation,
            reference,
            self.config_hash,
            is_noisy,
            float(violation[0]),
            length,
            dict(zip(newcomers.ids.tolist(), own, strict=True)),
        ), steps

    def score_reported(self, archive: ParetoArchive, known: FixedScores | None) -> FixedScores:
        """Test the reported teams of another evaluator's archive, except those that are `known`."""
        front, config_hash = (
            archive.kept.only(archive.reported_rows),
            np.array([self.config_hash], np.uint64),
        )
        if known is None or known.config_hash != config_hash:
            reference, _ = self._find_reference_point(front, None)
            known = FixedScores(front.teams.ids[:0], front.scores[:0], reference, config_hash)
        new = front.only(~np.isin(front.teams.ids, known.ids))
        tested = self._evaluate(new, "test", archive.episode_steps).means[
            :, : len(front.objectives)
        ]
        scores = dict(zip([*known.ids, *new.teams.ids], [*known.scores, *tested], strict=True))
        return replace(
            known, ids=front.teams.ids, scores=np.array([*map(scores.get, front.teams.ids)])
        )

    def _evaluate(
        self, front: Front, purpose: str, length: float, probe_seed: int | None = None
    ) -> EvalResult:
        """Play teams whose episodes are expected to have this mean `length`, or 0 if unknown."""
        task = self.task
        episodes = fit_episodes(task.rollout.episodes, task.step_limit, length)
        rollout = replace(task.rollout, episodes=episodes, seed=derive(task.rollout.seed, purpose))
        task = replace(task, rollout=rollout, teams=front.policy_pool, probe_seed=probe_seed)
        return task.run(self.envs)

    def _find_reference_point(
        self, like: Front, archive: ParetoArchive | None
    ) -> tuple[Scores, int]:
        """Return the point and the steps it took. If it is not given, it comes from random play."""
        if self.reference_point:
            return np.array([self.reference_point[name] for name in like.objectives]), 0
        if archive:
            return archive.reference_point, 0
        task = replace(self.task, rollout=replace(self.task.rollout, seed=derive("reference")))
        if like.against and task.step_limit:  # It is measured again for each new panel.
            episodes = fit_episodes(
                task.rollout.episodes, task.step_limit, self.envs.spec.max_steps, _FEWEST_SURVEYED
            )
            task = replace(task, rollout=replace(task.rollout, episodes=episodes))
        result = task.run(self.envs)
        measured = result.episodes[0, :, : len(like.objectives)]
        return derive_reference_point(measured, like.signs), result.env_steps
