"""How many rollouts a spell of training takes."""

from collections.abc import Callable, Iterator

from torch import Tensor

from algatross.core.rollout import Rollout
from algatross.core.spec import EnvSpec

LEAST_UPDATES = 20
"""In an epoch of a plain learner, a sweep or a refinement."""
WHOLE_EPISODES = 2


def collect_rollouts(
    roll: Callable[[int], Rollout], spec: EnvSpec, steps: int, count: int | None, least: int
) -> Iterator[Rollout]:
    """`count` rollouts of `steps` steps; by default `least`, or more while episodes are long.

    Worlds are reset when a spell ends, so without that a learner might never see an episode's end.
    """
    finished: Tensor | int = 0
    for taken in range(1, 1 + (count or max(least, -(-WHOLE_EPISODES * spec.max_steps // steps)))):
        rollout = roll(steps)
        finished = rollout.done.sum(0) + finished
        yield rollout
        if not count and taken >= least and int(finished.min()) >= WHOLE_EPISODES:
            return
