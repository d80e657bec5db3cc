"""How many rollouts a spell of training takes."""

from collections.abc import Iterator

import torch

from algatross.environments.runners import Playback, Rollout

_WHOLE_EPISODES = 2


def rollouts(playback: Playback, steps: int, count: int | None, least: int) -> Iterator[Rollout]:
    """`count` rollouts of `steps` steps; by default `least`, or more while episodes are long.

    Worlds are reset when a spell ends, so without that a learner might never see an episode's end.
    """
    env = playback.env
    finished = torch.zeros(env.num_worlds, dtype=torch.int64, device=env.device)
    most = max(least, -(-_WHOLE_EPISODES * env.spec.max_steps // steps))
    for taken in range(count or most):
        if not count and taken >= least and int(finished.min()) >= _WHOLE_EPISODES:
            return
        rollout = playback.roll(steps)
        finished += rollout.done.sum(0)
        yield rollout
