"""Keeps the training episodes whose scores would add most to the front, for imitation."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.rollout import Rollout
from algatross.pareto.constraints import Matrix, measure_violations
from algatross.pareto.dominance import SignedScores
from algatross.pareto.subsets import choose_additions


@dataclass(frozen=True)
class Episode:
    """One world's episode of L steps. Its arrays are those of a `Rollout`, for that world."""

    preference: NDArray[np.float64]
    scores: SignedScores
    features: NDArray[np.float32 | np.uint8]
    actions: NDArray[np.float32]
    acting: NDArray[np.bool_]
    mask: NDArray[np.bool_] | None


class BestEpisodes:
    """Follows the rollouts of a phase of training, and keeps up to `count` of their episodes."""

    def __init__(
        self, front: SignedScores, reference: SignedScores, bounds: Matrix, count: int
    ) -> None:
        self._front, self._reference, self._bounds, self._count = front, reference, bounds, count
        self.kept: list[Episode] = []
        """The feasible episodes that the front does not dominate, with the best first."""
        self._rollouts: deque[Rollout] = deque()
        """The latest rollouts, back to the start of the oldest episode that is still open."""

    def add(self, rollout: Rollout, preferences: NDArray[np.float64], scores: SignedScores) -> None:
        """Take a rollout, and the (N, M) preferences and scores of the episodes that end in it."""
        if not self._count:
            return
        self._rollouts.append(rollout)
        ends = torch.cat([each.done for each in self._rollouts]).cpu().numpy()
        first = len(ends) - len(rollout.done)
        scores, constrained = np.split(scores, [len(self._reference)], 1)
        is_feasible = ~measure_violations(constrained, self._bounds).any(1)
        if is_feasible.any():
            steps, worlds = (each[is_feasible] for each in ends[first:].nonzero())
            preferences, scores = preferences[is_feasible], scores[is_feasible]
            joined = np.array([*(each.scores for each in self.kept), *scores])
            rows = choose_additions(joined, self._front, self._reference, self._count)
            self.kept = [
                self.kept[row]
                if (n := row - len(self.kept)) < 0
                else self._cut(ends, first + steps[n], worlds[n], preferences[n], scores[n])
                for row in rows
            ]
        while len(self._rollouts) > 1 and ends[len(self._rollouts[0].done) :].any(0).all():
            ends = ends[len(self._rollouts.popleft().done) :]

    def _cut(
        self,
        ends: NDArray[np.bool_],
        last: int,
        world: int,
        preference: NDArray[np.float64],
        scores: SignedScores,
    ) -> Episode:
        start = np.flatnonzero(ends[:last, world]).max(initial=-1) + 1
        arrays = {}
        for name in ("features", "actions", "acting", "mask"):
            parts: list[Tensor] = [getattr(each, name) for each in self._rollouts]
            if parts[0] is not None:
                joined = torch.cat([part[..., world] for part in parts])
                arrays[name] = joined[start : last + 1].cpu().numpy()
        return Episode(preference, scores, mask=arrays.pop("mask", None), **arrays)
