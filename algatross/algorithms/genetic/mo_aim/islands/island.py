"""An island during one epoch, as its algorithm sees it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.epoch_task import EpochTask
from algatross.algorithms.genetic.mo_aim.islands.archive import IslandArchive
from algatross.algorithms.genetic.mo_aim.islands.evaluator import PolicyEvaluator
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.algorithms.genetic.mo_aim.islands.state import IslandState
from algatross.algorithms.genetic.mo_aim.problem import Problem, ShapedRewards, shapes_rewards
from algatross.algorithms.learners.policy_mapping import make_learner
from algatross.algorithms.learners.training import Budget, TrainTask
from algatross.core.errors import RunError
from algatross.core.seeding import SeedStream, generator
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.mixture import Opponent
from algatross.policies.teams import Floats

_MIN_UPDATES = 10


class Island:
    """What an `IslandAlgorithm` works with: an archive, and ways to evaluate and train policies.

    A policy is a genome of G float32 numbers. Its first `actor_size` genes decide how it acts. The
    rest are a critic and running statistics, which training updates.

    Attributes:
        name: The island's name.
        config: The island's settings, under their YAML keys.
        epoch: The epoch that is being played. Epoch 0 is the warm-up.
        iterations: The number of rounds that the config asks for in this epoch.
        actor_size: The number of genes in an actor.
        initial_genome: A (G,) genome with random weights, to start from.
        metrics: Numbers to log for this epoch, by name. An algorithm may add its own.
        env_steps: The world steps that this epoch has taken so far.
    """

    def __init__(
        self,
        task: EpochTask[IslandState],
        archive: IslandArchive,
        problem: Problem,
        envs: VecEnvCache,
        opponents: Mapping[int, Opponent],
        seeds: SeedStream,
    ) -> None:
        self._plan = plan = archive.plan
        self.name, self.config, self.actor_size = plan.name, plan.config, plan.actor_size
        self.epoch, self.iterations, self.env_steps = task.epoch, task.iterations, 0
        self.initial_genome = plan.initial_genome.copy()
        self.metrics: dict[str, float] = {}
        self._archive, self._problem, self._envs, self._seeds = archive, problem, envs, seeds
        self._steps_before = task.env_steps
        self._team = opponents[plan.seats[0]]
        self._opponents = {a: x for a, x in opponents.items() if a not in plan.assignment.agents}
        recorded = list(dict.fromkeys([*archive.descriptor.utilities, *problem.utilities]))
        self._evaluator = PolicyEvaluator(plan, envs, recorded)
        self._fitness_episodes = self._next_episodes(plan.config.fitness_episodes)

    @property
    def genomes(self) -> Floats:
        """The archive's (N, G) members, with the fittest first. At first there may be none."""
        return self._archive.members.genomes.copy()

    @property
    def fitness(self) -> NDArray[np.float64]:
        """The (N,) fitness of those members, on this epoch's episodes."""
        return self._archive.fitness.copy()

    def next_rng(self) -> np.random.Generator:
        """Return a new generator, whose draws are the same on any machine and after a resume."""
        return generator(self._seeds.next_seed())

    def evaluate(self, genomes: Floats) -> Assessment:
        """Return the fitness and the behaviour of (N, G) genomes, as the island's problem says.

        Every call in an epoch uses the same episodes, so the results can be compared.
        """
        genomes = self._check_genomes(genomes, "evaluate")
        result = self._problem.evaluate_policies(genomes, self._play)
        if not (
            isinstance(result, Assessment)
            and np.shape(result.fitness) == (len(genomes),)
            and np.isfinite(result.fitness).all()
        ):
            raise RunError(
                f"{type(self._problem).__name__}.evaluate_policies must return an Assessment with "
                f"{len(genomes)} finite values of fitness."
            )
        return Assessment(np.asarray(result.fitness, np.float64), result.behaviours)

    def train(self, genomes: Floats) -> Floats:
        """Train (N, G) genomes at once with the island's `algorithm`, and return the new ones."""
        plan, learner, rewards = self._plan, self.config.learner, self._evaluator.rewards
        genomes = self._check_genomes(genomes, "train")
        parts = np.split(genomes, np.cumsum([*plan.network_sizes.values()])[:-1], 1)
        shaped = ShapedRewards(self._problem, rewards.utilities, rewards)
        result = TrainTask(
            plan.name,
            partial(make_learner, plan.assignment),
            len(genomes),
            dict(zip(plan.network_sizes, parts, strict=True)),
            self._next_episodes(learner.num_envs),
            shaped.utilities,
            shaped,
            Budget(learner.rollout_steps, self.config.candidate_updates, _MIN_UPDATES),
            self._steps_before,
            advance_schedule=False,
            reads_features=shapes_rewards(shaped.problem),
        ).run(self._envs)
        self.env_steps += result.env_steps
        if updates := [own for each in result.metrics if (own := each.get(plan.name))]:
            names = [name for name in updates[0] if all(name in each for each in updates)]
            table = torch.stack([torch.stack([each[name] for name in names]) for each in updates])
            means = table.float().view(len(updates), len(names), -1).mean((0, 2))
            self.metrics |= zip(names, means.tolist(), strict=True)
        return np.concatenate(list(result.networks.values()), 1)

    def add(self, genomes: Floats, assessment: Assessment) -> None:
        """Let (N, G) genomes compete for the archive, given what `evaluate` said of them."""
        self._archive.add(self._check_genomes(genomes, "add", assessment), assessment, self.epoch)

    def ask(self) -> Floats:
        """Return the (N, G) candidates that the island's `emitters` propose."""
        return self._archive.ask()

    def tell(self, genomes: Floats, assessment: Assessment) -> None:
        """Add what became of the candidates of `ask`, and let the emitters learn from that."""
        self._archive.tell(self._check_genomes(genomes, "tell", assessment), assessment, self.epoch)

    def _play(self, genomes: Floats) -> Assessment:
        assessment, steps = self._evaluator.assess(genomes, self._fitness_episodes)
        self.env_steps += steps
        return assessment

    def _next_episodes(self, count: int) -> RolloutSpec:
        seats, seed = self._plan.assignment.agents, self._seeds.next_seed()
        spec = RolloutSpec(seats, self._opponents, count, seed, self._plan.seats, self._plan.absent)
        # A candidate fills as many seats as the team beside which it plays has, and at least one.
        others = [spec.draw_presence(self._envs.spec, self._team, a) for a in seats[1:]]
        if not others or others[0] is None:
            return spec
        return replace(spec, make_ups=np.array([np.ones(count, bool), *others]).T[None])

    def _check_genomes(
        self, genomes: Floats, method: str, assessment: Assessment | None = None
    ) -> Floats:
        genomes, size = np.asarray(genomes, np.float32), len(self.initial_genome)
        rows = len(assessment.fitness) if assessment else max(len(genomes), 1)
        if genomes.shape != (rows, size) or not np.isfinite(genomes).all():
            raise RunError(
                f"{method}() of the island '{self.name}' needs finite genomes of shape "
                f"({rows if assessment else 'N'}, {size}), and was given {genomes.shape}."
            )
        return genomes
