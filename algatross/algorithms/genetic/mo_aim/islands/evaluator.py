"""Plays an island's policies, and records their fitness and their trajectories."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.islands.descriptors import Behaviours
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.algorithms.genetic.mo_aim.plan import IslandPlan
from algatross.algorithms.learners.rewards import Rewards
from algatross.core.controller import gather_cells
from algatross.core.rollout import Rollout
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.teams import Floats, PolicyPool, Teams

# A trajectory keeps this many decisions, and at most so many entries of observation and of action.
# A utility is kept for at most as many steps.
_DECISIONS = 8
_ENTRIES = 64


class PolicyEvaluator:
    """Assesses single policies, beside frozen partners and opponents, under the island's reward."""

    def __init__(self, plan: IslandPlan, envs: VecEnvCache, recorded: Sequence[str]) -> None:
        """`recorded` names the utilities whose sums go into the policies' behaviours."""
        self._plan, self._envs, self._recorded = plan, envs, recorded
        reward, assignment = plan.config.reward, plan.assignment
        weights = {name: reward.get(name, 0.0) for name in [*reward, *recorded]}
        self.rewards = Rewards(weights, assignment.team_reward, assignment.teams, envs.device)

        codec = envs.spec.action_codecs[plan.seats[0]]
        self._observed = self._space_evenly(envs.spec.observation_codecs[plan.seats[0]].size)
        # An action is kept as its continuous entries, then a flag for each option of each choice.
        columns = [(entry, -1) for entry in range(codec.continuous)]
        columns += [
            (codec.continuous + c, i) for c, n in enumerate(codec.choices) for i in range(n)
        ]
        table = torch.tensor(columns, device=envs.device)[self._space_evenly(len(columns))]
        self._entries, self._options = table.T

    def assess(self, genomes: Floats, spec: RolloutSpec) -> tuple[Assessment, int]:
        """Play each of (N, G) genomes greedily. Return the assessment, and the steps it took."""
        plan, envs, utilities = self._plan, self._envs, self.rewards.utilities
        shape = (len(genomes), len(spec.seats))
        members = np.broadcast_to(genomes[:, None], (*shape, genomes.shape[1]))
        teams = Teams(np.arange(len(genomes)), np.zeros(shape, np.int64), members)
        pool = PolicyPool(teams, [plan.type] * shape[1], [plan.policy_source.policy])
        sums, trajectories, series, steps = [], [], [], 0
        for count, rollout, live in spec.play(envs, pool, utilities, self._observed):
            cells = spec.assign_cells(envs, count)[list(spec.seats)]
            totals = rollout.utilities.where(live[:, None, None], 0).sum(0)
            sums.append(gather_cells(totals, cells).mean(1))
            if rollout.chosen is not None:
                sums[-1] /= gather_cells(rollout.chosen.float(), cells).mean(0)
            trajectories.append(self._sample_trajectories(rollout, live, cells[0]))
            series.append(self._sample_utilities(rollout, live, cells[0]))
            steps += int(live.sum())
        by_utility = torch.cat(sums, 1).double()
        fitness = (by_utility * self.rewards.weights).sum(0).mean(1).cpu().numpy()
        named = {name: by_utility[utilities.index(name)].cpu().numpy() for name in self._recorded}
        by_step = dict(zip(self._recorded, torch.cat(series, 1).cpu().numpy(), strict=True))
        behaviours = Behaviours(torch.cat(trajectories).cpu().numpy(), named, by_step)
        return Assessment(fitness, behaviours), steps

    def _sample_utilities(self, rollout: Rollout, live: Tensor, cells: Tensor) -> Tensor:
        """Return the (U, N, E, steps) recorded utilities, sampled evenly from each episode."""
        count, lengths = (
            min(self._envs.spec.max_steps, _ENTRIES),
            live.sum(0)[cells % live.shape[1]],
        )
        steps = (
            (2 * torch.arange(count, device=cells.device) + 1) * lengths[..., None] // (2 * count)
        )
        rows = [self.rewards.utilities.index(name) for name in self._recorded]
        return rollout.utilities[:, rows].flatten(2)[steps, :, cells[..., None]].movedim(3, 0)

    def _sample_trajectories(self, rollout: Rollout, live: Tensor, cells: Tensor) -> Tensor:
        """Return (N, E, decisions, F) for (N, E) cells, sampled evenly from each episode."""
        assert rollout.features is not None
        acted = gather_cells(rollout.acting & live[:, None], cells)
        taken = acted.cumsum(0).permute(1, 2, 0).contiguous()
        shares = (torch.arange(_DECISIONS, device=cells.device) + 0.5) / _DECISIONS
        steps = torch.searchsorted(taken, (shares * taken[..., -1:]).long() + 1)
        steps, places = steps.clamp_max(len(live) - 1), cells[..., None]
        observations = rollout.features.flatten(2)[steps, :, places]
        actions = rollout.actions.flatten(2)[steps, :, places][..., self._entries]
        actions = actions.where(self._options < 0, actions == self._options)
        return torch.cat([observations, actions], 3).where(taken[..., -1:, None] > 0, 0)

    def _space_evenly(self, count: int) -> Tensor:
        entries = torch.linspace(0, count - 1, min(count, _ENTRIES), device=self._envs.device)
        return entries.round().long()
