"""Makes new teams by interpolating the weights of two teams of the kept front."""

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.front import KeptFront
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan, MainlandPlan
from algatross.algorithms.genetic.variation import interpolate_teams, perturb_teams
from algatross.pareto.dominance import Indices, SignedScores, objective_ranges
from algatross.pareto.gaps import ObjectiveBounds, sample_gaps
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Floats, Teams

# Screening makes this many times the blends that are wanted, and plays them on one in so many of
# the front's episodes.
_CANDIDATES, _SCREENING = 8, 16
_MIN_IMPORTANCE = 0.01


class WeightInterpolation:
    """Makes blends for one epoch of one mainland, and remembers what it measures for that long."""

    def __init__(self, plan: MainlandPlan, front: KeptFront) -> None:
        self._plan, self._front = plan, front
        self._actor_sizes = np.array([island.actor_size for island in plan.islands])
        networks = [(x.policy_source.policy, len(x.initial_genome)) for x in plan.islands]
        self._architectures = np.array([networks.index(each) for each in networks])
        self._types = np.unique([slot.type for slot in plan.slots], return_inverse=True)[1]
        self._losses: dict[int, SignedScores] = {}
        """By id, the (types, M) scores that a team loses when a type's actors output nothing."""

    def interpolate(self, pairs: Indices, shares: NDArray[np.float64]) -> Teams:
        """Return teams (N, 1) or (N, S) `shares` of the way between (N, 2) rows of the front.

        In every second team, a type's members lean to the parent that depends on them more. A
        parent that never needed some type has not trained it, and should not spoil the other's.
        """
        first, second = (self._front.teams[rows] for rows in pairs.T)
        shares = np.broadcast_to(shares, first.source_ids.shape).copy()
        if self._types.any():
            near, far = (self._measure_importance(teams[::2]) for teams in (first, second))
            shares[::2] *= far / (shares[::2] * far + (1 - shares[::2]) * near)
        return interpolate_teams(first, second, shares, self._architectures)

    def sample(self, count: int, rng: np.random.Generator) -> Teams:
        """Return `count` blends of neighbours on the front, most of them in its widest gaps."""
        pairs = sample_gaps(self._front.scores, count, rng)
        return self.interpolate(pairs, rng.uniform(0.1, 0.9, (count, 1)))

    def screen(self, count: int, bounds: ObjectiveBounds, rng: np.random.Generator) -> Teams:
        """Make many blends, and return up to `count` of them that add most hypervolume.

        A third are plain blends, a third have noise, and a third take members from any other team.
        """
        many, front = _CANDIDATES * count, self._front.scores
        shares, kind = rng.random((many, len(self._types))), rng.integers(3, size=many)
        shares = np.where(kind[:, None] == 2, (3 * shares - 1.5).clip(0, 1), shares[:, :1])
        pairs = rng.permuted(sample_gaps(front, many, rng), axis=1)
        pairs[kind == 2, 1] = rng.integers(len(front), size=(kind == 2).sum())
        sigmas = np.where(kind == 1, 10 ** rng.uniform(-2.5, -1, many), 0)
        teams = perturb_teams(self.interpolate(pairs, shares), sigmas, self._actor_sizes, rng)
        rows, added = bounds.best_additions(self._quick_evaluate(teams), front, count)
        return teams[rows[added > 1e-9]]

    def _measure_importance(self, teams: Teams) -> NDArray[np.float64]:
        """Return the (N, S) share of the front's range that each team owes to each slot's type."""
        ids, rows = np.unique(teams.ids, return_index=True)
        new, types = teams[rows[~np.isin(ids, list(self._losses))]], self._types.max() + 1
        if len(new):
            ablated = new[np.repeat(np.arange(len(new)), types + 1)]
            is_blank = np.resize(np.arange(-1, types), len(ablated))[:, None] == self._types
            for source_id in np.unique(ablated.source_ids):
                actor = _make_blank_actor(self._plan.islands[source_id])
                ablated.genomes[is_blank & (ablated.source_ids == source_id), : len(actor)] = actor
            scores = self._quick_evaluate(ablated).reshape(len(new), types + 1, -1)
            self._losses |= zip(new.ids.tolist(), scores[:, :1] - scores[:, 1:], strict=True)
        losses = np.array([self._losses[team] for team in teams.ids.tolist()])
        return (
            _MIN_IMPORTANCE
            + (losses.clip(0) / objective_ranges(self._front.scores)).sum(2)[:, self._types]
        )

    def _quick_evaluate(self, teams: Teams) -> SignedScores:
        return self._front.quick_evaluate(teams, -(-self._plan.config.front.episodes // _SCREENING))


def _make_blank_actor(island: IslandPlan) -> Floats:
    """Return the island's first actor, with outputs of 0 if its last layer is known."""
    policy = stacked_policy(island.policy_source.policy)
    genome = torch.tensor(island.initial_genome[None, : policy.trained_size])
    for name, weights in policy.weights(genome).actor.items():
        if name in (f"{policy.actor.last_layer}.weight", f"{policy.actor.last_layer}.bias"):
            weights.zero_()
    return genome[0, : island.actor_size].numpy()
