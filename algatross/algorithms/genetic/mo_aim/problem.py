"""The user-defined problem (UDP), which turns genomes into fitness, scores and rewards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.genetic.component import SearchComponent
from algatross.algorithms.genetic.mo_aim.islands.members import Assessment
from algatross.core.errors import RunError
from algatross.core.rollout import Rollout
from algatross.pareto.dominance import SignedScores
from algatross.policies.teams import Floats, Teams


class Problem(SearchComponent):
    """Scores policies and teams as the config says, and pays learners the task's own utilities.

    Subclass it, override any of its three methods, and name it under `udp`. A problem steers the
    search only. The kept front and `front.csv` always measure the objectives as they are written.

    Attributes:
        utilities: The names of further utilities that the methods need.

    Example:
        class WorstCase(algatross.Problem):
            def evaluate_teams(self, teams, play):
                return play(teams).min(1)
    """

    slot = "udp"
    utilities: Sequence[str] = ()

    def evaluate_policies(
        self, genomes: Floats, play: Callable[[Floats], Assessment]
    ) -> Assessment:
        """Measure the fitness and the behaviour of an island's policies.

        Args:
            genomes: The (N, G) policies.
            play: Plays genomes on the epoch's episodes. Their fitness is the mean return under the
                island's `reward`, and their behaviours hold each episode's sum of `utilities`.

        Returns:
            An assessment of the N policies.
        """
        return play(genomes)

    def evaluate_teams(
        self, teams: Teams, play: Callable[[Teams], NDArray[np.float64]]
    ) -> SignedScores:
        """Score a mainland's teams for selection.

        Args:
            teams: The N teams.
            play: Plays teams on `selection.episodes` fresh episodes, and returns their (N, E, M)
                scores in each, signed so that more is better.

        Returns:
            The (N, M) scores, signed so that more is better.
        """
        return play(teams).mean(1)

    def shape_rewards(
        self, rollout: Rollout, utilities: Mapping[str, Tensor]
    ) -> Mapping[str, Tensor]:
        """Choose what gradient learners train on in place of each utility.

        Args:
            rollout: T steps of B worlds, each of which has A agents.
            utilities: The (T, A, B) values of each utility that the unit trains on, and of those
                in `self.utilities`.

        Returns:
            New (T, A, B) values for any of those. The others stay as they are.
        """
        return {}


@dataclass(frozen=True)
class ShapedRewards:
    """A reward function that sees the utilities as a problem has shaped them."""

    problem: Problem
    names: Sequence[str]
    """The utilities that `rewards` reads, in its order."""
    rewards: Callable[[Rollout], Tensor]

    @property
    def utilities(self) -> list[str]:
        """The utilities that a rollout must record."""
        return [*self.names, *self.problem.utilities]

    def __call__(self, rollout: Rollout) -> Tensor:
        shaped = shape_utilities(self.problem, self.names, rollout)
        return self.rewards(replace(rollout, utilities=shaped))


def shapes_rewards(problem: Problem) -> bool:
    """Return whether a problem has its own `shape_rewards`, which may read all of a rollout."""
    return type(problem).shape_rewards is not Problem.shape_rewards


def shape_utilities(problem: Problem, names: Sequence[str], rollout: Rollout) -> Tensor:
    """Return the shaped (T, U, A, B) values of `names`, which come first in the rollout."""
    given = dict(zip([*names, *problem.utilities], rollout.utilities.unbind(1), strict=True))
    shaped, shape = problem.shape_rewards(rollout, given), rollout.acting.shape
    if not isinstance(shaped, Mapping) or any(
        name not in given or not isinstance(values, Tensor) or values.shape != shape
        for name, values in shaped.items()
    ):
        raise RunError(
            f"{type(problem).__name__}.shape_rewards must return a dict of tensors of "
            f"shape {tuple(shape)}, under names that it was given: {', '.join(given)}."
        )
    if not shaped and not problem.utilities:
        return rollout.utilities
    return torch.stack([shaped.get(name, given[name]).float() for name in names], 1)
