"""Chooses the teams that a mainland puts forward for its hall of fame."""

import os

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.policies.teams import Teams

X = os.environ.get("X", "")


def choose_entrants(mainland: Mainland, elites: Teams) -> Teams:
    """Return the epoch's response to the other side, with a member in each slot.

    That is the algorithm's own `response`, or else the team with the best payoff of those that it
    has offered to the front. With constraints, only a team that the front has kept may enter.
    """
    plan, front, standing = mainland.plan, mainland.front, mainland.standing
    assert standing is not None
    teams, scores = front.teams, front.scores
    best = teams[[(scores @ standing.rates).argmax()]]
    if not plan.constraint_specs:
        if mainland.response:
            best = mainland.response
        elif front.offers:
            best = max(front.offers, key=lambda offer: offer[1] @ standing.rates)[0]
    if "o" in X and front.offers:
        other = max(front.offers, key=lambda offer: offer[1] @ standing.rates)[0]
        best += other[other.ids != best.ids]
    if "r" in X and mainland.n_objectives > 1:
        other = teams[[mainland.next_rng().integers(len(teams))]]
        best += other[~np.isin(other.ids, best.ids)]
    return plan.to_front(best).teams
