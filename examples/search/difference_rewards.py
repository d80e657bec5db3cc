"""A problem: difference rewards (Wolpert and Tumer 2001) for the coverage of `simple_spread`.

algatross train examples/search/difference_rewards.yml
"""

from collections.abc import Mapping

import torch
from torch import Tensor

import algatross
from algatross import learning


class DifferenceRewards(algatross.Problem):
    """Pays each agent for the coverage that the team would lose without it.

    Coverage is minus the sum, over landmarks, of the distance to the nearest agent. All agents
    share it, so most of what one agent is paid is noise from the others. Its difference reward is
    G(z) − G(z without it), which the others' share cancels out of. Teams are still selected and
    reported by coverage itself.

    Args:
        mix: The share of the difference reward in what agents train on. The rest is the coverage.
    """

    utilities = ("coverage",)

    def __init__(self, mix: float = 1.0) -> None:
        if not 0 <= mix <= 1:
            raise algatross.ConfigError("mix is a share. Give a number from 0 to 1.")
        self.mix = mix

    def shape_rewards(
        self, rollout: learning.Rollout, utilities: Mapping[str, Tensor]
    ) -> Mapping[str, Tensor]:
        # An agent observes its velocity, its position, and then the offset to each landmark.
        agents = rollout.acting.shape[1]
        offsets = rollout.next_features[:, 4 : 4 + 2 * agents].unflatten(1, (agents, 2))
        distances = offsets.square().sum(2).sqrt()  # (steps, landmarks, agents, worlds)

        # Without the agent that is nearest to a landmark, the second nearest would count.
        nearest, second = distances.topk(2, dim=2, largest=False).values.split(1, dim=2)
        difference = torch.where(distances == nearest, second - nearest, 0).sum(1)
        return {"coverage": utilities["coverage"].lerp(difference, self.mix)}
