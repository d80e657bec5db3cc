"""One generation of NSGA-II over teams."""

import numpy as np

from algatross.algorithms.genetic.mainlands import MainlandTask
from algatross.algorithms.genetic.selection import tournament
from algatross.algorithms.genetic.variation import breed
from algatross.pareto.dominance import SignedScores, best_first
from algatross.policies.teams import Integers, Teams


def next_generation(
    task: MainlandTask,
    teams: Teams,
    gains: SignedScores,
    next_id: int,
    actor_sizes: Integers,
    rng: np.random.Generator,
) -> tuple[Teams, Teams]:
    """The elites, best first, and the children that replace the rest, with ids from `next_id`."""
    config, order = task.config, best_first(gains)
    elites = teams[order[: task.elites]]
    count = config.n_teams - len(elites)
    parents = teams[tournament(order, count, config.selection.tournament, rng)]
    mates = elites[rng.integers(len(elites), size=count)]
    ids = next_id + np.arange(count)
    return elites, breed(parents, mates, ids, actor_sizes, config.variation, rng)
