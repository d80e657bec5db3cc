"""Gradient refinement: PPO trains whole teams, each toward its own aim."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scalarisers import Aims
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.on_policy.experience import Experience, take_experience
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.algorithms.learners.training import collect_rollouts
from algatross.core.errors import RunError
from algatross.core.seeding import derive
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicyPool, PolicySpec, Teams

_RESCALINGS = 6
_LEAST_ENTROPY = 0.5
"""The share of the most that discrete choices can have, with which a refinement starts."""
_SOFTENINGS, _SOFTENING = 20, 0.8


class _Stack:
    """Members of one architecture, each of which fills as many slots of its team."""

    def __init__(
        self,
        plan: MainlandPlan,
        spec: PolicySpec,
        teams: Teams,
        places: Sequence[tuple[int, list[int]]],
        cells: Tensor,
    ) -> None:
        policy, self.places = stacked_policy(spec, cells.device), places
        genomes = np.stack([teams.genomes[team, slots[0], : policy.size] for team, slots in places])
        self.ppo = StackedPPO(
            policy, torch.tensor(genomes, device=cells.device), plan.config.learner
        )
        own = torch.stack([cells[slots, team].flatten() for team, slots in places])
        self.controller = NetworkController(policy, self.ppo.genomes, own, exploring=True)

    def rescale(self, experience: Experience) -> None:
        """The critics have valued another reward, of any size. Find this one's by iteration."""
        returns = self.ppo.policy.normalisers(self.ppo.genomes)[1]
        returns.mean.zero_()
        returns.variance.zero_()
        for _ in range(_RESCALINGS):
            returns.count.zero_()
            self.ppo.prepare(experience)

    def reheat(self, experience: Experience) -> None:
        """Shrink the logits of actors that have stopped exploring. Their greedy choices stay."""
        policy, genomes, outputs = self.ppo.policy, self.ppo.genomes, experience.outputs
        head, layer = policy.head, policy.actor.last_layer
        if not head.mask_size or layer is None or outputs is None:
            return
        mask = None if experience.mask is None else experience.mask.flatten(2)
        counted = experience.acting.transpose(0, 1).flatten(1)

        def entropy(factors: Tensor) -> Tensor:
            logs = head.logits(outputs.flatten(2) * factors, mask).log_softmax(2)
            return (-(logs.exp() * logs).sum((1, 2)) * counted).sum(1)[:, None, None]

        factors = genomes.new_ones(len(genomes), 1, 1)
        wanted = _LEAST_ENTROPY * entropy(0 * factors)
        for _ in range(_SOFTENINGS):
            factors = factors.where(entropy(factors) >= wanted, factors * _SOFTENING)
        actor = policy.weights(genomes[:, : policy.trained_size]).actor
        actor[f"{layer}.weight"][:, head.continuous :] *= factors
        if f"{layer}.bias" in actor:
            actor[f"{layer}.bias"][:, head.continuous :] *= factors[:, 0]


def refine(
    plan: MainlandPlan,
    envs: VecEnvCache,
    match: RolloutSpec,
    policy_pool: PolicyPool,
    aims: Aims,
    stretch: float,
    steps_before: int,
) -> tuple[Teams, int]:
    """The teams after training, and the world steps that it took.

    They take `stretch` times the usual updates, which is how resting courses' steps are used.
    """
    teams, config, spec = policy_pool.teams, plan.config.learner, envs.spec
    cells = match.cells(envs, len(teams))[list(plan.seats)]
    stacks = [
        _Stack(plan, kind[0], teams, own, cells) for kind, own in _places(policy_pool).items()
    ]
    env = envs.batch(len(teams) * match.episodes)
    controllers = [*match.make_opponents(envs, len(teams)), *(stack.controller for stack in stacks)]
    utilities = [objective_spec.utility for objective_spec in plan.objective_specs]
    collector = RolloutCollector(env, controllers, match.seed, utilities, match.episodes)
    steps, updates = 0, plan.config.refinement.updates
    updates, least = updates and round(stretch * updates), round(stretch * plan.least_updates)
    for rollout in collect_rollouts(collector.collect, spec, config.rollout_steps, updates, least):
        rewards = aims.rewards(rollout)
        for stack in stacks:
            experience = take_experience(stack.controller, rollout, rewards)
            if not steps:
                stack.rescale(experience)
            stack.ppo.rates = config.rates_at(steps_before + steps)
            stack.ppo.update(experience, derive(match.seed, steps))
            if not steps:
                stack.reheat(experience)
            stack.controller.load(stack.ppo.genomes)
        steps += rollout.done.numel()
    genomes = teams.genomes.copy()
    for stack in stacks:
        for (team, slots), genome in zip(
            stack.places, stack.ppo.genomes.cpu().numpy(), strict=True
        ):
            genomes[team, slots, : len(genome)] = genome
    if not np.isfinite(genomes).all():
        raise RunError(f"A network of '{plan.name}' has diverged: lower learner.lr.")
    return replace(teams, genomes=genomes), steps


def _places(policy_pool: PolicyPool) -> dict[tuple[PolicySpec, int], list[tuple[int, list[int]]]]:
    """Each member's team and slots. Copies within a team train as one, on all of their samples."""
    places, teams = defaultdict(list), policy_pool.teams
    for team, source_ids in enumerate(teams.source_ids):
        copies = defaultdict(list)
        for slot, policy_source in enumerate(source_ids):
            copies[policy_source, teams.genomes[team, slot].tobytes()].append(slot)
        for (policy_source, _), slots in copies.items():
            places[policy_pool.policies[policy_source], len(slots)].append((team, slots))
    return places
