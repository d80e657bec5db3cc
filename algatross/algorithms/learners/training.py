"""The one training loop, and the task that runs it for a population of learners."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.learners.base import Learner, LearnerMetrics, takes_bytes
from algatross.algorithms.learners.on_policy.learners import explore_again, overlap_updates
from algatross.config.learning import LearnerConfig
from algatross.core.controller import Controller
from algatross.core.errors import RunError
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec

Arrays = Mapping[str, NDArray[Any]]
Result = TypeVar("Result")
MIN_UPDATES = 20
"""The fewest updates in an epoch of a single team, a sweep or a refinement, by default."""
MIN_EPISODES = 2


@dataclass(frozen=True)
class Budget:
    """Says how long a phase of training lasts."""

    rollout_steps: int
    updates: int | None
    """The exact number of updates, if the user gave one."""
    min_updates: int = MIN_UPDATES
    """Otherwise there are this many, or more until each world has finished `min_episodes`. Worlds
    are reset when a phase ends, so without that a learner might never see an episode's end."""
    min_episodes: int = MIN_EPISODES


def fit_budget(
    config: LearnerConfig,
    updates: int | None,
    worlds: int,
    steps: float | None,
    min_updates: int = MIN_UPDATES,
) -> Budget:
    """Return the budget of `updates` if that is given, or else of about `steps` world steps.

    With neither it is the default of `min_updates`. A budget of steps is exceeded if that is needed
    for each of the `worlds` to finish one episode.
    """
    if updates or steps is None:
        return Budget(config.rollout_steps, updates, min_updates)
    fitting = max(round(steps / (worlds * config.rollout_steps)), 1)
    return Budget(config.rollout_steps, None, fitting, 1)


def run_updates(
    collect: Callable[[int], Rollout],
    learn: Callable[[Rollout], Result],
    budget: Budget,
    spec: EnvSpec,
) -> list[Result]:
    """Collect rollouts and learn from each until the budget is spent. Return each one's result."""
    longest = -(-budget.min_episodes * spec.max_steps // budget.rollout_steps)
    results: list[Result] = []
    episodes: Tensor | int = 0
    for _ in range(budget.updates or max(budget.min_updates, longest)):
        rollout = collect(budget.rollout_steps)
        episodes = rollout.done.sum(0) + episodes
        results.append(learn(rollout))
        may_stop = not budget.updates and len(results) >= budget.min_updates
        if may_stop and int(episodes.min()) >= budget.min_episodes:
            break
    return results


def check_finite(name: str, *networks: NDArray[Any]) -> None:
    """Raise RunError if any weight of the policy or unit `name` is not finite."""
    if not all(np.isfinite(weights).all() for weights in networks):
        raise RunError(f"A network of '{name}' has diverged: lower learner.lr.")


class Trainable(Protocol):
    """The part of `Learner` that every `TrainTask` uses. One with a `state` needs all of it."""

    def begin(self, cells: Tensor) -> Mapping[str, Controller]: ...

    def learn(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int
    ) -> LearnerMetrics: ...

    def networks(self) -> dict[str, Tensor]: ...


@dataclass(frozen=True)
class TrainResult:
    """A population after a phase of training."""

    networks: Arrays
    state: Arrays
    """The learner's state, if the task was given one."""
    metrics: Sequence[LearnerMetrics]
    """What the learner reported at each update."""
    env_steps: int


@dataclass(frozen=True)
class TrainTask:
    """A phase of training for P learners in one batch of worlds.

    Islands, refinement and weight sweeps all train through this. The task and its result can be
    pickled, and hold no environment, so any process can run it.
    """

    name: str
    """The unit that trains, for messages."""
    make_learner: Callable[[EnvSpec, torch.device, int], Trainable]
    population: int
    networks: Arrays
    """The weights to start from, by the names of `Learner.networks`."""
    rollout: RolloutSpec
    utilities: Sequence[str]
    rewards: Callable[[Rollout], Tensor]
    """Turns a rollout of those utilities into (T, A, B) rewards."""
    budget: Budget
    schedule_step: int
    """Where the learning rates' schedule stands when the phase begins."""
    advance_schedule: bool = True
    state: Arrays | None = None
    """The learner's state from an earlier phase. With none, its optimisers start afresh."""
    copy_from: Sequence[int] | None = None
    """With `state`, each learner first becomes a clone of the one that this names."""
    reads_features: bool = True
    """Whether `rewards` may read a rollout's features, which must then be floats."""
    has_new_opponents: bool = False
    """Whether the learner must look for a response to other opponents than it has met before."""

    def run(self, envs: VecEnvCache) -> TrainResult:
        """Train in `envs`, and return the new weights."""
        learner, spec, size = self._restore_learner(envs), self.rollout, self.population
        controllers = spec.make_opponents(envs, size)
        controllers += learner.begin(spec.assign_cells(envs, size)).values()
        env, chosen = envs.batch(size * spec.episodes), spec.choose_agents(envs, size)
        packs = takes_bytes(learner) and not self.reads_features
        collector = RolloutCollector(
            env, controllers, spec.seed, self.utilities, spec.episodes, chosen, packs
        )
        updates = steps = 0

        def learn(rollout: Rollout) -> LearnerMetrics:
            nonlocal updates, steps
            now = self.schedule_step + (steps if self.advance_schedule else 0)
            metrics = learner.learn(rollout, self.rewards(rollout), now, derive(spec.seed, updates))
            updates, steps = updates + 1, steps + rollout.done.numel()
            return metrics

        explore_again([learner] if self.has_new_opponents else [])
        with overlap_updates([learner]):
            metrics = run_updates(collector.collect, learn, self.budget, envs.spec)
        networks = to_arrays(learner.networks())
        check_finite(self.name, *networks.values())
        state = {} if self.state is None else to_arrays(cast(Learner, learner).state())
        return TrainResult(networks, state, metrics, steps)

    def _restore_learner(self, envs: VecEnvCache) -> Trainable:
        learner = self.make_learner(envs.spec, envs.device, self.population)
        for name, weights in self.networks.items():
            learner.networks()[name].copy_(torch.tensor(weights))
        if self.state is not None:
            assert isinstance(learner, Learner)
            learner.load_state({name: torch.tensor(self.state[name]) for name in learner.state()})
            if self.copy_from is not None:
                learner.copy_members(self.copy_from)
        return learner


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    """Return the tensors as arrays. On a CPU, the two share their memory."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
