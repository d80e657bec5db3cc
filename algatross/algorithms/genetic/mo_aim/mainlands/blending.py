"""Makes blends, whose weights lie between those of two neighbours on the kept front."""

from dataclasses import replace

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.variation import interpolate_teams
from algatross.pareto.gaps import sample_gaps
from algatross.policies.teams import Teams

_EARLY_SHARE, _LATE_SHARES = 0.04, (0.35, 0.7)
_RENEWAL = (0.75, 0.85)
"""The progress over which the share of proposals rises from its early value to its late one."""
_RENEWING_EPOCHS = 4
MAX_ROUNDS = 8
"""The most rounds of blending in an epoch."""


def compute_proposing_share(mainland: Mainland) -> float:
    """Return the share of this epoch's steps that scores blends and other proposed teams.

    It is small for most of a run, since the teams that training gives then are soon outdone. Toward
    the end it is enough to renew the front, which takes more teams the more objectives there are.
    """
    if mainland.standing and mainland.n_objectives == 1:
        return _EARLY_SHARE  # Every epoch must train a response, and there is no front to fill.
    late = _LATE_SHARES[0]
    if mainland.allowance:
        teams = min(6 * mainland.n_objectives**2, mainland.config.front.size)
        needed = teams * estimate_offer_cost(mainland) / _RENEWING_EPOCHS
        late = np.clip(needed / mainland.allowance, *_LATE_SHARES)
    return float(np.interp(mainland.progress, _RENEWAL, (_EARLY_SHARE, late)))


def estimate_offer_cost(mainland: Mainland) -> float:
    """Return about how many world steps the front takes to judge one team."""
    return mainland.front.episode_steps * mainland.front.episodes


def offer_blends(mainland: Mainland) -> None:
    """Offer the front rounds of blends while the epoch's steps last, or one if it has no limit."""
    for _ in range(1 if mainland.allowance is None else MAX_ROUNDS):
        count = mainland.config.refinement.blends
        if mainland.allowance is not None:
            left = mainland.allowance - mainland.env_steps
            count = min(
                count,
                round(left / estimate_offer_cost(mainland)),
                mainland.front.count_safe_offers(left),
            )
        if count > 0 and len(mainland.front.scores) > 1:
            mainland.front.add(make_blends(mainland, count))


def make_blends(mainland: Mainland, count: int) -> Teams:
    """Return `count` blends, most of them in the widest gaps. The front needs two teams."""
    front, plan, rng = mainland.front, mainland.plan, mainland.next_rng()
    networks = [(x.policy_source.policy, len(x.initial_genome)) for x in plan.islands]
    architectures = [*map(networks.index, networks)] or range(len(plan.sources))
    first, second = (front.teams[rows] for rows in sample_gaps(front.scores, count, rng).T)
    shares = rng.uniform(0.1, 0.9, (count, 1))
    teams = interpolate_teams(first, second, shares, np.array(architectures))
    if (own := plan.composition) and first.present is not None and second.present is not None:
        counts = (1 - shares) * own.count(first.present) + shares * own.count(second.present)
        teams = replace(teams, present=own.to_flags(own.repair(counts.round().astype(np.int64))))
    return mainland.renumber(teams)
