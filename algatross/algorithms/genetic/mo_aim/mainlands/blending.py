"""Makes blends, whose weights lie between those of two neighbours on the kept front."""

import numpy as np

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.algorithms.genetic.variation import interpolate_teams
from algatross.pareto.gaps import sample_gaps
from algatross.policies.teams import Teams


def make_blends(mainland: Mainland, count: int) -> Teams:
    """Return `count` blends, most of them in the widest gaps. The front needs two teams."""
    front, plan, rng = mainland.front, mainland.plan, mainland.next_rng()
    networks = [(x.policy_source.policy, len(x.initial_genome)) for x in plan.islands]
    architectures = [*map(networks.index, networks)] or range(len(plan.sources))
    first, second = (front.teams[rows] for rows in sample_gaps(front.scores, count, rng).T)
    shares = rng.uniform(0.1, 0.9, (count, 1))
    return mainland.renumber(interpolate_teams(first, second, shares, np.array(architectures)))
