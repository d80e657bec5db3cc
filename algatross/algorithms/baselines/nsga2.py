"""NSGA-II (Deb et al. 2002) on teams' weights: a mainland of MO-AIM, founded at random."""

import numpy as np
import torch

from algatross.algorithms.baselines.search import Population, Search
from algatross.algorithms.genetic.generations import next_generation
from algatross.core.controller import gather
from algatross.core.seeding import derive, generator
from algatross.core.snapshot import Snapshot
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Teams


class Evolution(Search):
    def found(self) -> Population:
        """Random teams, or those of a warm start, scored once."""
        mainland, key = self.mainland, self.next_seed()
        members = []
        for plan in mainland.policies:
            policy = stacked_policy(plan.policy_source.policy)
            seeds = [derive(key, plan.name, n) for n in range(mainland.config.n_teams)]
            members.append(torch.stack([policy.new_genome(seed) for seed in seeds]))
        if mainland.config.policy.normalise_observations:
            self._normalise(members)
        for plan, genomes in zip(mainland.policies, members, strict=True):
            if plan.inherited is not None:
                genomes[:] = torch.tensor(np.resize(plan.inherited, genomes.shape))
        return self._generations(Teams.of([x.numpy() for x in members], range(len(members))), 1)

    def improve(self, population: Population, last: Snapshot) -> Population:
        return self._generations(population.teams, self.config.mainland_iterations)

    def _generations(self, teams: Teams, count: int) -> Population:
        mainland = self.mainland
        sizes = np.array(
            [stacked_policy(p.policy_source.policy).actor_size for p in mainland.policies]
        )
        for _ in range(count):
            match = self.match(mainland.config.selection.episodes, self.next_seed())
            gains = self.score(match, teams, mainland.objective_specs).means * mainland.signs
            next_id, rng = int(teams.ids.max()) + 1, generator(self.next_seed())
            elites, children = next_generation(mainland, teams, gains, next_id, sizes, rng)
            teams = elites + children
        return Population(teams, len(elites))

    def _normalise(self, members: list[torch.Tensor]) -> None:
        """Fix every genome's observation statistics at those of random play.

        Mutation then acts alike on inputs of any scale, and genes mean the same in every team.
        """
        match = self.match(self.mainland.config.selection.episodes, self.next_seed())
        entries = torch.arange(self.worlds.spec.observation_size, device=self.worlds.device)
        ((_, rollout, live),) = match.play(self.worlds, None, (), entries)
        assert rollout.features is not None
        cells = match.cells(self.worlds, live.shape[1] // match.episodes)[:, 0]
        self.env_steps += int(live[:, : match.episodes].sum())
        for plan, genomes in zip(self.mainland.policies, members, strict=True):
            policy, own = stacked_policy(plan.policy_source.policy), cells[list(plan.agents)]
            seen = gather(rollout.features[:, : policy.observations.size], own).transpose(0, 1)
            counted = gather(rollout.acting & live[:, None], own).float()
            policy.observe(genomes[:1], seen.flatten(1)[None].cpu(), counted.view(1, 1, -1).cpu())
            # What random play never changes keeps its own scale, since better play may change it.
            statistics, _ = policy.normalisers(genomes[:1])
            statistics.variance[statistics.variance <= 1e-10 * statistics.mean.square()] = 1
            genomes[1:, policy.trained_size :] = genomes[0, policy.trained_size :]
