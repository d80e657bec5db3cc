"""Chooses the teams that a mainland puts forward for its hall of fame."""

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.policies.teams import Teams


def choose_entrants(mainland: Mainland) -> Teams:
    """Return the epoch's response to the other side, and any other team that is to enter.

    The response is the algorithm's own, or else the team with the best payoff of those that it has
    offered to the front. With constraints it is the best that the front has kept. With several
    objectives a random team of the front enters too, so that the other side meets the trade-offs.
    """
    plan, front, standing = mainland.plan, mainland.front, mainland.standing
    assert standing is not None
    kept = front.teams
    entrants = kept[[(front.scores @ standing.rates).argmax()]]
    if front.offers and not plan.constraint_specs:
        best, _ = max(front.offers, key=lambda offer: offer[1] @ standing.rates)
        entrants = mainland.response or best
    if mainland.n_objectives > 1:
        other = kept[[mainland.next_rng().integers(len(kept))]]
        entrants += other[~np.isin(other.ids, entrants.ids)]
    return plan.to_front(entrants).teams
