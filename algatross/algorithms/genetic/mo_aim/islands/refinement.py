"""Gradient refinement: PPO trains whole teams, each on its own weighted objectives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.on_policy.experience import Experience, take_experience
from algatross.algorithms.on_policy.ppo import StackedPPO
from algatross.algorithms.rollouts import LEAST_UPDATES, rollouts
from algatross.analysis.dominance import Gains
from algatross.environments.runners import Playback
from algatross.errors import RunError
from algatross.evaluation.matches import Match
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Bench, PolicySpec, Teams
from algatross.seeding import derive

_RESCALINGS = 6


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


def refine(
    plan: MainlandPlan, match: Match, bench: Bench, weights: Gains, steps_before: int
) -> tuple[Teams, int]:
    """The teams after training on (N, objectives) `weights`, and the world steps that it took."""
    teams, config, spec = bench.teams, plan.config.learner, match.worlds.spec
    cells = match.cells(len(teams))[list(plan.seats)]
    stacks = [_Stack(plan, kind[0], teams, own, cells) for kind, own in _places(bench).items()]
    env = match.worlds.batch(len(teams) * match.episodes)
    controllers = [*match.opponents(len(teams)), *(stack.controller for stack in stacks)]
    utilities = [measure.utility for measure in plan.measures]
    playback = Playback(env, controllers, match.key, utilities, match.episodes)
    rates = _rates(plan, weights, len(spec.agents), spec.max_steps).to(env.device)
    rates, steps = rates.repeat_interleave(match.episodes, 2), 0
    updates = plan.config.refinement.updates
    for rollout in rollouts(playback.roll, spec, config.rollout_steps, updates, LEAST_UPDATES):
        rewards = (rollout.utilities * rates).sum((1, 2))[:, None].expand(rollout.acting.shape)
        for stack in stacks:
            experience = take_experience(stack.controller, rollout, rewards)
            if not steps:
                stack.rescale(experience)
            stack.ppo.rates = config.rates_at(steps_before + steps)
            stack.ppo.update(experience, derive(match.key, steps))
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


def _places(bench: Bench) -> dict[tuple[PolicySpec, int], list[tuple[int, list[int]]]]:
    """Each member's team and slots. Copies within a team train as one, on all of their samples."""
    places, teams = defaultdict(list), bench.teams
    for team, homes in enumerate(teams.homes):
        copies = defaultdict(list)
        for slot, home in enumerate(homes):
            copies[home, teams.genomes[team, slot].tobytes()].append(slot)
        for (home, _), slots in copies.items():
            places[bench.policies[home], len(slots)].append((team, slots))
    return places


def _rates(plan: MainlandPlan, weights: Gains, agents: int, steps: int) -> Tensor:
    """(objectives, A, N): what a unit of each agent's utility is worth to each team."""
    shares = np.zeros((len(plan.measures), agents))
    for share, measure, sign in zip(shares, plan.measures, plan.signs, strict=True):
        count = 1 if measure.agents == "sum" else len(measure.positions)
        share[list(measure.positions)] = sign / count / (1 if measure.time == "sum" else steps)
    return torch.tensor(shares[..., None] * weights.T[:, None], dtype=torch.float32)
