"""A team's centralised critic."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.assignment import Assignment
from algatross.algorithms.central import unbounded, world_space, world_view
from algatross.algorithms.on_policy.experience import Experience, experience_in
from algatross.environments.runners import Rollout
from algatross.environments.spec import EnvSpec
from algatross.policies.controllers import gather
from algatross.policies.teams import PolicySpec


class TeamCritic:
    """One network values every agent of a team, from its observation, the world and who it is.

    A value for each agent lets rewards differ, and lets agents wait for their turn or die.
    """

    def __init__(self, assignment: Assignment, spec: EnvSpec, team: Sequence[int]) -> None:
        self.spec, self.team, self.name = spec, team, f"critic.{team[0]}"
        self._width = max(spec.observation_codecs[a].size for a in team)
        own = spec.observation_spaces[team[0]]
        if any(spec.observation_spaces[a] != own for a in team):
            own = unbounded(self._width)
        seen = spaces.Tuple([own, world_space(spec), spaces.Discrete(len(spec.agents))])
        self.policy = PolicySpec.of(seen, spaces.Discrete(1), assignment.policy, "critic")

    def experience(self, rollout: Rollout, rewards: Tensor, cells: Tensor) -> Experience:
        """What it saw in the team's (P, N) cells."""
        assert rollout.features is not None
        worlds = rollout.done.shape[1]
        everyone = torch.arange(len(self.spec.agents), device=cells.device)
        who = (everyone[:, None, None] == cells // worlds).float()

        def seen(features: Tensor, state: Tensor | None) -> Tensor:  # to (..., F, P, N)
            world = gather(world_view(self.spec, features, state)[..., None, :], cells % worlds)
            own = gather(features[..., : self._width, :, :], cells)
            return torch.cat([own, world, who.expand(*own.shape[:-3], *who.shape)], -3)

        features = seen(rollout.features, rollout.states).permute(2, 1, 0, 3).contiguous()
        finals = {
            t: seen(final, rollout.final_states.get(t)).transpose(0, 1)
            for t, final in rollout.finals.items()
        }
        return experience_in(cells, rollout, rewards, features, finals)
