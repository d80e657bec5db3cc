"""A team's centralised critic."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import unbounded, world_space, world_view
from algatross.algorithms.learners.on_policy.batches import Batch
from algatross.algorithms.learners.on_policy.experience import Experience, experience_in
from algatross.algorithms.learners.on_policy.ppo import Estimate
from algatross.core.controller import gather
from algatross.core.rollout import Rollout
from algatross.core.spec import EnvSpec
from algatross.policies.teams import PolicySpec


class TeamCritic:
    """One network for a team. It gives a value for each agent, or one for the team as a whole.

    Agents' values come from their own observation, the world and who they are, so rewards may
    differ. The team's comes from the world alone, and credits the dead with what it earns later.
    """

    def __init__(self, assignment: Assignment, spec: EnvSpec, team: Sequence[int]) -> None:
        self.spec, self.team, self.name = spec, team, f"critic.{team[0]}"
        self.by_agent = assignment.learner.critic_values == "agent"
        self._width = max(spec.observation_codecs[a].size for a in team)
        own = spec.observation_spaces[team[0]]
        if any(spec.observation_spaces[a] != own for a in team):
            own = unbounded(self._width)
        seen = world_space(spec)
        if self.by_agent:
            seen = spaces.Tuple([own, seen, spaces.Discrete(len(spec.agents))])
        self.policy = PolicySpec.of(seen, spaces.Discrete(1), assignment.policy, "critic")

    def experience(self, rollout: Rollout, rewards: Tensor, cells: Tensor) -> Experience:
        """What it saw in the team's (P, agents·E) cells, or in their (P, E) worlds."""
        assert rollout.features is not None
        count = rollout.done.shape[1]
        worlds = cells % count if self.by_agent else cells.chunk(len(self.team), 1)[0] % count
        everyone = torch.arange(len(self.spec.agents), device=cells.device)
        who = (everyone[:, None, None] == cells // count).float()

        def seen(features: Tensor, state: Tensor | None) -> Tensor:  # to (..., F, P, N)
            world = gather(world_view(self.spec, features, state)[..., None, :], worlds)
            if not self.by_agent:
                return world
            own = gather(features[..., : self._width, :, :], cells)
            return torch.cat([own, world, who.expand(*own.shape[:-3], *who.shape)], -3)

        features = seen(rollout.features, rollout.states).permute(2, 1, 0, 3).contiguous()
        finals = {
            t: seen(final, rollout.final_states.get(t)).transpose(0, 1)
            for t, final in rollout.finals.items()
        }
        own = experience_in(cells, rollout, rewards, features, finals)
        if self.by_agent:
            return own
        done = gather(rollout.done[:, None], worlds)
        cut_short = self._members(gather(rollout.truncated, cells)).any(-2)
        return replace(
            own,
            rewards=self._members(own.rewards)[..., 0, :],
            acting=self._members(own.acting).any(-2),
            terminated=done & ~cut_short,
            truncated=done,
            acting_next=self._members(own.acting_next).any(-2),
        )

    def estimates(self, batch: Batch, rollout: Rollout, cells: Tensor) -> dict[int, Estimate]:
        """For each agent, as (P, 1, T, E), from the batch that the critic made of `experience`."""
        acting = self._members(gather(rollout.acting, cells)).transpose(0, 1)[:, None]
        shape = (len(rollout.done), len(self.team) if self.by_agent else 1, -1)
        columns = [
            x.unflatten(2, shape) * acting for x in (batch.advantages, batch.targets, batch.weights)
        ]
        return {a: Estimate(*(x[:, :, :, i] for x in columns)) for i, a in enumerate(self.team)}

    def _members(self, values: Tensor) -> Tensor:
        """(..., agents·E) to (..., agents, E)."""
        return values.unflatten(-1, (len(self.team), -1))
