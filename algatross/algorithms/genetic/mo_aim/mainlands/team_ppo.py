"""PPO for whole teams whose members may have different networks, as refinement needs it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.base import LearnerMetrics
from algatross.algorithms.learners.on_policy.entropy import restore_entropy
from algatross.algorithms.learners.on_policy.experience import Experience, take_experience
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.algorithms.learners.training import Arrays
from algatross.config.learning import LearnerConfig
from algatross.core.late_rewards import LateRewards
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicyPool, PolicySpec, Teams

_RESCALINGS = 6

_Places = list[tuple[int, list[int]]]
"""For each member of a stack, its team and the slots that it fills."""


class TeamPPO:
    """Trains each member of each team with PPO, and with the critic in its own genome.

    Members that have the same architecture and fill as many slots train as one stack. Copies within
    a team train as one member, on all of their samples.
    """

    def __init__(
        self,
        config: LearnerConfig,
        pool: PolicyPool,
        rollout: RolloutSpec,
        _spec: EnvSpec,
        device: torch.device,
        _population: int,
    ) -> None:
        self._config, self._seats, self._seed = config, list(rollout.seats), rollout.seed
        self._places = _group_members(pool)
        self._stacks: dict[str, StackedPPO] = {}
        for name, (spec, places) in self._places.items():
            policy = stacked_policy(spec, device)
            rows = [pool.teams.genomes[team, slots[0], : policy.size] for team, slots in places]
            self._stacks[name] = StackedPPO(
                policy, torch.tensor(np.stack(rows), device=device), config
            )
        self._controllers: dict[str, NetworkController] = {}
        self._steps = 0

    def begin(self, cells: Tensor) -> Mapping[str, NetworkController]:
        """Return an exploring controller for each stack, given the worlds' (A, P, E) cells."""
        cells = cells[self._seats]
        for name, ppo in self._stacks.items():
            own = torch.stack(
                [cells[slots, team].flatten() for team, slots in self._places[name][1]]
            )
            self._controllers[name] = NetworkController(
                ppo.policy, ppo.genomes, own, exploring=True
            )
            self._controllers[name].late_rewards = LateRewards(self._config.gamma)
        return self._controllers

    def learn(self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int) -> LearnerMetrics:
        """Update every stack. Its seeds derive from the steps so far, rather than from `seed`."""
        for name, ppo in self._stacks.items():
            experience = take_experience(self._controllers[name], rollout, rewards)
            if not self._steps:
                rescale_critics(ppo, experience)
            ppo.rates = self._config.rates_at(env_steps)
            ppo.update(experience, derive(self._seed, self._steps))
            if not self._steps:
                restore_entropy(ppo, experience)
            self._controllers[name].load(ppo.genomes)
        self._steps += rollout.done.numel()
        return {}

    def networks(self) -> dict[str, Tensor]:
        """Return the genomes of each stack."""
        return {name: ppo.genomes for name, ppo in self._stacks.items()}


def unstack_teams(pool: PolicyPool, networks: Arrays) -> Teams:
    """Return the teams of `pool`, with the weights that a `TeamPPO` for them has trained."""
    genomes = pool.teams.genomes.copy()
    for name, (_, places) in _group_members(pool).items():
        for (team, slots), genome in zip(places, networks[name], strict=True):
            genomes[team, slots, : len(genome)] = genome
    return replace(pool.teams, genomes=genomes)


def rescale_critics(ppo: StackedPPO, experience: Experience) -> None:
    """Find the scale of the returns by iteration, since the critics have valued another reward."""
    returns = ppo.policy.normalisers(ppo.genomes)[1]
    returns.mean.zero_()
    returns.variance.zero_()
    for _ in range(_RESCALINGS):
        returns.count.zero_()
        ppo.prepare(experience)


def _group_members(pool: PolicyPool) -> dict[str, tuple[PolicySpec, _Places]]:
    stacks: dict[tuple[PolicySpec, int], _Places] = defaultdict(list)
    for team, source_ids in enumerate(pool.teams.source_ids):
        copies = defaultdict(list)
        for slot, source_id in enumerate(source_ids):
            copies[source_id, pool.teams.genomes[team, slot].tobytes()].append(slot)
        for (source_id, _), slots in copies.items():
            stacks[pool.policies[source_id], len(slots)].append((team, slots))
    return {str(n): (spec, places) for n, ((spec, _), places) in enumerate(stacks.items())}
