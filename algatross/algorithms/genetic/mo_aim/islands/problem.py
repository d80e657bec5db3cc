"""User-defined problems (UDPs): from genomes to fitness, objectives and trajectories."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.islands.components import make_descriptor
from algatross.algorithms.genetic.mo_aim.islands.descriptors import Behaviours
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.learner import refine
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scalarisers import Aims, Courses
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.learners.rewards import Rewards
from algatross.core.controller import gather
from algatross.core.rollout import Rollout
from algatross.core.seeding import SeedStream
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.evaluation.rollout_spec import Opponent, RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.front import Front
from algatross.policies.teams import Floats, PolicyPool, Teams

# A trajectory keeps this many decisions, and at most so many entries of observation and action.
_DECISIONS = 8
_ENTRIES = 64


class Problem:
    """What both kinds share: the unit's tape, its opponents and its count of steps."""

    def __init__(self, plan: ArchipelagoPlan, unit: str, worlds: VecEnvCache) -> None:
        self.worlds = worlds
        self.runner = SeedStream(plan.config.seed, unit)
        self.others: Mapping[int, Opponent] = {}
        self.env_steps = 0

    def begin(self, position: int, others: Mapping[int, Opponent]) -> None:
        """Start an epoch."""
        self.runner.position, self.others, self.env_steps = position, others, 0


class IslandProblem(Problem):
    """Single policies, beside frozen partners and opponents, under the island's reward."""

    def __init__(self, plan: ArchipelagoPlan, island: IslandPlan, worlds: VecEnvCache) -> None:
        super().__init__(plan, island.name, worlds)
        self.island, self.device = island, worlds.device
        self._described = list(make_descriptor(island.config.descriptor).utilities)
        self.utilities = list(dict.fromkeys([*island.config.reward, *self._described]))
        weights = {name: island.config.reward.get(name, 0.0) for name in self.utilities}
        assignment = island.assignment
        self.rewards = Rewards(weights, assignment.team_reward, assignment.teams, self.device)
        self._seats = island.assignment.agents

        codec = worlds.spec.action_codecs[island.seats[0]]
        self._observed = self._spaced(worlds.spec.observation_codecs[island.seats[0]].size)
        # Continuous entries as they are, then a flag for each option of each choice.
        columns = [(entry, -1) for entry in range(codec.continuous)]
        columns += [
            (codec.continuous + c, i) for c, n in enumerate(codec.choices) for i in range(n)
        ]
        table = torch.tensor(columns, device=self.device)[self._spaced(len(columns))]
        self._entries, self._options = table.T

    def begin(self, position: int, others: Mapping[int, Opponent]) -> None:
        super().begin(position, others)
        self._trial = self.match(self.island.config.fitness_episodes)

    def match(self, episodes: int) -> RolloutSpec:
        """The next episodes of the tape."""
        others = {a: side for a, side in self.others.items() if a not in self._seats}
        key = self.runner.next_seed()
        return RolloutSpec(self._seats, others, episodes, key, self.island.seats)

    def assess(self, genomes: Floats) -> Assessment:
        """Play each of (N, G) genomes greedily, on the episodes of this epoch's trial."""
        shape = (len(genomes), len(self._seats))
        members = np.broadcast_to(genomes[:, None], (*shape, genomes.shape[1]))
        teams = Teams(np.arange(len(genomes)), np.zeros(shape, np.int64), members)
        policy_pool = PolicyPool(
            teams, [self.island.type] * shape[1], [self.island.policy_source.policy]
        )
        sums, trajectories = [], []
        for lanes, rollout, live in self._trial.play(
            self.worlds, policy_pool, self.utilities, self._observed
        ):
            cells = self._trial.cells(self.worlds, live.shape[1] // self._trial.episodes)[
                list(self._seats), :lanes
            ]
            totals = rollout.utilities.where(live[:, None, None], 0).sum(0)
            sums.append(gather(totals, cells).mean(1))
            trajectories.append(self._trajectories(rollout, live, cells[0]))
            self.env_steps += int(live[:, : cells[0].numel()].sum())
        by_utility = torch.cat(sums, 1).double()
        fitness = (by_utility * self.rewards.weights).sum(0).mean(1).cpu().numpy()
        named = {n: by_utility[self.utilities.index(n)].cpu().numpy() for n in self._described}
        return Assessment(fitness, Behaviours(torch.cat(trajectories).cpu().numpy(), named))

    def _trajectories(self, rollout: Rollout, live: Tensor, cells: Tensor) -> Tensor:
        """(N, E, decisions, F) for (N, E) cells. Episodes of any length are sampled evenly."""
        assert rollout.features is not None
        taken = (
            gather(rollout.acting & live[:, None], cells).cumsum(0).permute(1, 2, 0).contiguous()
        )
        shares = (torch.arange(_DECISIONS, device=self.device) + 0.5) / _DECISIONS
        steps = torch.searchsorted(taken, (shares * taken[..., -1:]).long() + 1)
        steps, places = steps.clamp_max(len(live) - 1), cells[..., None]
        seen = rollout.features.flatten(2)[steps, :, places]
        done = rollout.actions.flatten(2)[steps, :, places][..., self._entries]
        done = done.where(self._options < 0, done == self._options)
        return torch.cat([seen, done], 3).where(taken[..., -1:, None] > 0, 0)

    def _spaced(self, count: int) -> Tensor:
        return torch.linspace(0, count - 1, min(count, _ENTRIES), device=self.device).round().long()


class MainlandProblem(Problem):
    """Whole teams, against the mainland's objectives."""

    def __init__(self, plan: ArchipelagoPlan, mainland: MainlandPlan, worlds: VecEnvCache) -> None:
        super().__init__(plan, mainland.name, worlds)
        self.mainland, self._homes, config = mainland, plan.sources, mainland.config
        # Conspecific credit also needs each member's mean of each utility that a home rewards.
        rewards = [island.config.reward for island in plan.islands]
        fed = [
            rewards[i]
            for source_islands in mainland.source_islands.values()
            for i in source_islands
        ]
        wanted = config.topology.credit == "conspecific"
        names = list(dict.fromkeys(name for reward in fed for name in reward if wanted))
        self._weights = np.array([[reward.get(name, 0.0) for name in names] for reward in rewards])
        self._own = [ObjectiveSpec(name, (a,), "mean") for a in mainland.seats for name in names]
        self._judge, self._pooling = mainland.judge(plan, worlds), plan.config.team_reward or "mean"

    def score(self, teams: Teams) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Play all teams on the tape's next episodes.

        Returns their (N, objectives) scores, and each member's (N, S) reward per step under its
        home's weights, which is 0 unless the topology needs it.
        """
        plan, episodes = self.mainland, self.mainland.config.selection.episodes
        match = RolloutSpec(plan.seats, self.others, episodes, self.runner.next_seed())
        result = EvalTask(
            match, [*plan.objective_specs, *self._own], self._front(teams).policy_pool
        ).run(self.worlds)
        self.env_steps += result.env_steps
        scores, own = np.split(result.means, [len(plan.objective_specs)], 1)
        weights = self._weights[teams.source_ids]
        return scores, (own.reshape(weights.shape) * weights).sum(2)

    def refine(self, teams: Teams, courses: Courses, stretch: float, steps_before: int) -> Teams:
        """Train the teams, each on its course."""
        plan, episodes = self.mainland, self.mainland.config.learner.num_envs
        match = RolloutSpec(plan.seats, self.others, episodes, self.runner.next_seed())
        aims = Aims(plan, self.worlds, match, courses, self._pooling)
        teams, steps = refine(
            plan, self.worlds, match, self._front(teams).policy_pool, aims, stretch, steps_before
        )
        self.env_steps += steps
        return teams

    def screen(self, teams: Teams, episodes: int) -> NDArray[np.float64]:
        """Their (N, objectives) scores on a few of the front's episodes."""
        result = self._judge.quick_evaluate(self._front(teams), episodes)
        self.env_steps += result.env_steps
        return result.means

    def is_current(self, pareto_archive: ParetoArchive) -> bool:
        """Whether its scores still hold. A resume may have changed the objectives."""
        return pareto_archive.config_hash == self._judge.config_hash

    def judge(self, pareto_archive: ParetoArchive | None, teams: Teams) -> ParetoArchive:
        pareto_archive, steps = self._judge.add(pareto_archive, self._front(teams))
        self.env_steps += steps
        return pareto_archive

    def _front(self, teams: Teams) -> Front:
        objectives = self.mainland.config.objectives
        scores = np.zeros((len(teams), len(objectives)))
        return Front(self.mainland.slots, self._homes, objectives, teams, scores)
