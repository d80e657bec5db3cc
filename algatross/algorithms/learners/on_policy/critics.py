"""A team's centralised critic."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import get_global_state, global_state_space, unbounded
from algatross.algorithms.learners.on_policy.batches import RolloutBatch
from algatross.algorithms.learners.on_policy.experience import (
    Experience,
    credit_late,
    gather_experience,
)
from algatross.algorithms.learners.on_policy.ppo import AdvantageEstimate
from algatross.core.controller import gather_cells
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout, pack_features, unpack_features
from algatross.core.spec import EnvSpec
from algatross.policies.teams import PolicySpec


class TeamCritic:
    """Builds the inputs of a team's critic, which values each agent or the team as a whole.

    An agent's value depends on its own observation, the global state and its identity, so agents
    may have different rewards. The team's value depends on the global state alone, and credits dead
    agents with what the team earns later.
    """

    def __init__(self, assignment: Assignment, spec: EnvSpec, team: Sequence[int]) -> None:
        self.spec, self.team, self.name = spec, team, f"critic.{team[0]}"
        self.by_agent = assignment.learner.critic_values == "agent"
        self.late_rewards = LateRewards(assignment.learner.gamma) if self.by_agent else None
        self._width = max(spec.observation_codecs[a].size for a in team)
        agent_space = spec.observation_spaces[team[0]]
        if any(spec.observation_spaces[a] != agent_space for a in team):
            agent_space = unbounded(self._width)
        input_space = global_state_space(spec)
        if self.by_agent:
            input_space = spaces.Tuple(
                [agent_space, input_space, spaces.Discrete(len(spec.agents))]
            )
        self.policy = PolicySpec.of(input_space, spaces.Discrete(1), assignment.policy, "critic")

    def experience(self, rollout: Rollout, rewards: Tensor, cells: Tensor) -> Experience:
        """Return the critic's part of a rollout, given the team's (P, agents·E) `cells`.

        It has a column for each cell, or for each of the (P, E) worlds if the critic values the
        team.
        """
        assert rollout.features is not None
        count = rollout.done.shape[1]
        worlds = cells % count if self.by_agent else cells.chunk(len(self.team), 1)[0] % count
        everyone = torch.arange(len(self.spec.agents), device=cells.device)
        agent_ids = (everyone[:, None, None] == cells // count).float()
        if not (rollout.features.is_floating_point() or self.spec.state_size):
            agent_ids = pack_features(agent_ids)

        def build_inputs(features: Tensor, state: Tensor | None) -> Tensor:  # to (..., F, P, N)
            world = gather_cells(get_global_state(self.spec, features, state)[..., None, :], worlds)
            if not self.by_agent:
                return world
            local = gather_cells(features[..., : self._width, :, :], cells)
            local = local if state is None else unpack_features(local)
            return torch.cat(
                [local, world, agent_ids.expand(*local.shape[:-3], *agent_ids.shape)], -3
            )

        features = build_inputs(rollout.features, rollout.states).permute(2, 1, 0, 3).contiguous()
        finals = {
            t: build_inputs(final, rollout.final_states.get(t)).transpose(0, 1)
            for t, final in rollout.finals.items()
        }
        per_agent = gather_experience(cells, rollout, rewards[:, None], features, finals)
        per_agent = credit_late(self.late_rewards, per_agent, rollout, cells)
        per_agent = replace(per_agent, rewards=per_agent.rewards[:, :, 0])
        if self.by_agent:
            return per_agent
        done = gather_cells(rollout.done[:, None], worlds)
        truncated = self._split_by_agent(gather_cells(rollout.truncated, cells)).any(-2)
        return replace(
            per_agent,
            rewards=self._split_by_agent(per_agent.rewards)[..., 0, :],
            acting=self._split_by_agent(per_agent.acting).any(-2),
            terminated=done & ~truncated,
            truncated=done,
            acting_next=self._split_by_agent(per_agent.acting_next).any(-2),
        )

    def estimates(
        self, batch: RolloutBatch, rollout: Rollout, cells: Tensor
    ) -> dict[int, AdvantageEstimate]:
        """Split the batch that was prepared from `experience` into (P, 1, T, E) for each agent."""
        acting = self._split_by_agent(gather_cells(rollout.acting, cells)).transpose(0, 1)[:, None]
        if self.by_agent:  # Its samples are the agents' own already, and may include held ones.
            acting = torch.ones_like(acting)
        shape = (len(rollout.done), len(self.team) if self.by_agent else 1, -1)
        columns = [
            x.unflatten(2, shape) * acting for x in (batch.advantages, batch.targets, batch.weights)
        ]
        return {
            a: AdvantageEstimate(*(x[:, :, :, i] for x in columns)) for i, a in enumerate(self.team)
        }

    def _split_by_agent(self, values: Tensor) -> Tensor:
        """Reshape (..., agents·E) to (..., agents, E)."""
        return values.unflatten(-1, (len(self.team), -1))
