"""Makes the first teams of a mainland that no island feeds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.core.controller import gather_cells
from algatross.core.seeding import derive
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Teams


def make_initial_teams(mainland: Mainland) -> Teams:
    """Return `n_teams` teams with random weights, or with those of a warm start."""
    plan, seed, members = mainland.plan, mainland.seeds.next_seed(), []
    for each in plan.policies:
        policy = stacked_policy(each.policy_source.policy)
        seeds = [derive(seed, each.name, number) for number in range(plan.config.n_teams)]
        members.append(torch.stack([*map(policy.new_genome, seeds)]))
    if plan.config.policy.normalise_observations:
        _fix_statistics(mainland, members)
    for each, genomes in zip(plan.policies, members, strict=True):
        if each.inherited is not None:
            genomes[:] = torch.tensor(np.resize(each.inherited, genomes.shape))
    teams = Teams.of([each.numpy() for each in members], range(len(members)))
    if composition := plan.composition:
        counts = composition.draw(len(teams), mainland.next_rng())
        teams = replace(teams, present=composition.to_flags(counts))
    return mainland.renumber(teams)


def _fix_statistics(mainland: Mainland, members: Sequence[Tensor]) -> None:
    """Set every genome's observation statistics to those of random play.

    Mutation then acts alike on inputs of any scale, and genes mean the same in every team.
    """
    envs, spec = mainland.envs, mainland.next_episodes(mainland.config.selection.episodes)
    entries = torch.arange(envs.spec.observation_size, device=envs.device)
    ((_, rollout, live),) = spec.play(envs, None, (), entries)
    assert rollout.features is not None
    cells = spec.assign_cells(envs, 1)[:, 0]
    mainland.count_steps(int(live.sum()))
    for each, genomes in zip(mainland.plan.policies, members, strict=True):
        policy, own = stacked_policy(each.policy_source.policy), cells[list(each.agents)]
        seen = gather_cells(rollout.features[:, : policy.observations.size], own).transpose(0, 1)
        counted = gather_cells(rollout.acting & live[:, None], own).float()
        policy.observe(genomes[:1], seen.flatten(1)[None].cpu(), counted.view(1, 1, -1).cpu())
        # What random play never changes keeps its own scale, since better play may change it.
        statistics, _ = policy.normalisers(genomes[:1])
        statistics.variance[statistics.variance <= 1e-10 * statistics.mean.square()] = 1
        genomes[1:, policy.trained_size :] = genomes[0, policy.trained_size :]
