"""Teams whose weights lie between those of two teams of the kept front."""

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.islands.problem import MainlandProblem
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan
from algatross.algorithms.genetic.variation import interpolate_teams, perturb_teams
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.pareto.dominance import Indices, SignedScores, spans
from algatross.pareto.gaps import ObjectiveBounds, sample_gaps
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Floats, Teams

# So many times the blends are screened, on so small a part of the front's episodes.
_CANDIDATES, _SCREENING = 8, 16
_LEAST_STAKE = 0.01


class WeightInterpolation:
    """It serves one epoch."""

    def __init__(self, plan: ArchipelagoPlan, problem: MainlandProblem) -> None:
        self._plan, self._problem = problem.mainland, problem
        self._islands = plan.islands
        self._actor_sizes = np.array([island.actor_size for island in plan.islands])
        policies = [
            (island.policy_source.policy, len(island.initial_genome)) for island in plan.islands
        ]
        self._kinds = np.array([policies.index(each) for each in policies])
        self._types = np.unique([slot.type for slot in self._plan.slots], return_inverse=True)[1]
        self._losses: dict[int, SignedScores] = {}
        """By id, (types, objectives): what a team loses when those members' actors are blank."""

    def between(
        self, pareto_archive: ParetoArchive, pairs: Indices, shares: NDArray[np.float64]
    ) -> Teams:
        """For (N, 2) rows of the kept front, and (N, 1) or (N, S) shares of the way.

        In every other team, a type's members lean to the parent that depends on them more. A team
        that gathers only ore has never trained its logger, and should not spoil the other's.
        """
        first, second = (pareto_archive.kept.teams[rows] for rows in pairs.T)
        shares = np.broadcast_to(shares, first.source_ids.shape).copy()
        if self._types.any():
            near, far = (self._stakes(pareto_archive, teams[::2]) for teams in (first, second))
            shares[::2] *= far / (shares[::2] * far + (1 - shares[::2]) * near)
        return interpolate_teams(first, second, shares, self._kinds)

    def plain(self, pareto_archive: ParetoArchive, count: int, rng: np.random.Generator) -> Teams:
        pairs = sample_gaps(pareto_archive.validation, count, rng)
        return self.between(pareto_archive, pairs, rng.uniform(0.1, 0.9, (count, 1)))

    def screened(
        self,
        pareto_archive: ParetoArchive,
        count: int,
        box: ObjectiveBounds,
        rng: np.random.Generator,
    ) -> Teams:
        """Up to `count` that add most hypervolume, of many.

        A third are plain, a third have noise, and a third take members from any other team.
        """
        many, front = _CANDIDATES * count, pareto_archive.validation * self._plan.signs
        shares, kind = rng.random((many, len(self._types))), rng.integers(3, size=many)
        shares = np.where(kind[:, None] == 2, (3 * shares - 1.5).clip(0, 1), shares[:, :1])
        pairs = rng.permuted(sample_gaps(front, many, rng), axis=1)
        pairs[kind == 2, 1] = rng.integers(len(front), size=(kind == 2).sum())
        sigmas = np.where(kind == 1, 10 ** rng.uniform(-2.5, -1, many), 0)
        teams = perturb_teams(
            self.between(pareto_archive, pairs, shares), sigmas, self._actor_sizes, rng
        )
        rows, added = box.best_additions(self._glance(teams), front, count)
        return teams[rows[added > 1e-9]]

    def _stakes(self, pareto_archive: ParetoArchive, teams: Teams) -> NDArray[np.float64]:
        """(N, S): how much of the front's range each team owes to the type in each slot."""
        ids, rows = np.unique(teams.ids, return_index=True)
        new, types = teams[rows[~np.isin(ids, list(self._losses))]], self._types.max() + 1
        if len(new):
            trials = new[np.repeat(np.arange(len(new)), types + 1)]
            blank = np.resize(np.arange(-1, types), len(trials))[:, None] == self._types
            for policy_source in np.unique(trials.source_ids):
                actor = _blank_actor(self._islands[policy_source])
                trials.genomes[blank & (trials.source_ids == policy_source), : len(actor)] = actor
            gains = self._glance(trials).reshape(len(new), types + 1, -1)
            self._losses |= zip(new.ids.tolist(), gains[:, :1] - gains[:, 1:], strict=True)
        losses = np.array([self._losses[each] for each in teams.ids.tolist()])
        return (
            _LEAST_STAKE
            + (losses.clip(0) / spans(pareto_archive.validation)).sum(2)[:, self._types]
        )

    def _glance(self, teams: Teams) -> SignedScores:
        episodes = -(-self._plan.config.front.episodes // _SCREENING)
        return self._problem.screen(teams, episodes) * self._plan.signs


def _blank_actor(island: IslandPlan) -> Floats:
    """The founder's, with outputs of 0 if its last layer is known."""
    policy = stacked_policy(island.policy_source.policy)
    genome, layer = (
        torch.tensor(island.initial_genome[None, : policy.trained_size]),
        policy.actor.last_layer,
    )
    for name, weights in policy.weights(genome).actor.items():
        if name in (f"{layer}.weight", f"{layer}.bias"):
            weights.zero_()
    return genome[0, : island.actor_size].numpy()
