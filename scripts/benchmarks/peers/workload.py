"""What every contestant is asked to do, and how a peer says what it has done.

The peers import this, so it needs only the standard library.
"""

import json
import sys
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

AGENTS, OBSERVATION, ACTIONS, EPISODE = 3, 18, 5, 25
ADAM_EPSILON = 1e-5


@dataclass(frozen=True)
class Workload:
    """The settings of a file in config/benchmarks/. A rollout is one episode in every world."""

    seed: int
    learners: int
    num_envs: int
    updates_per_epoch: int
    hidden: list[int]
    activation: str
    nearest: bool
    """Whether landmarks and teammates are sorted by distance before the networks see them."""
    normalise_observations: bool
    lr: float
    gamma: float
    gae_lambda: float
    clip: float
    entropy_coef: float
    max_grad_norm: float
    sgd_epochs: int
    minibatches: int

    @property
    def update_steps(self) -> int:
        """World steps per update, over all learners."""
        return self.learners * self.num_envs * EPISODE

    @property
    def epoch_steps(self) -> int:
        return self.updates_per_epoch * self.update_steps

    @property
    def flops(self) -> int:
        """Per world step, in the matrix products that no implementation can leave out.

        A weight costs 2 in a forward pass, 2 for its gradient, and 2 to pass the gradient back,
        which the first layer need not do. Each network also runs forward once for the rollout.
        """
        total = 0
        for outputs in (ACTIONS, 1):
            weights = [a * b for a, b in pairwise([OBSERVATION, *self.hidden, outputs])]
            total += 2 * sum(weights) + self.sgd_epochs * (6 * sum(weights) - 2 * weights[0])
        return AGENTS * total


class Reporter:
    """A peer's side of `peer.py WORKLOAD_JSON REPORT_FILE`. It trains until it is stopped."""

    def __init__(self) -> None:
        self.workload = Workload(**json.loads(sys.argv[1]))
        self.path = Path(sys.argv[2])
        self._started, self._steps = time.perf_counter(), 0

    def update(self, steps: int, episode_return: float, gradient_steps: int) -> None:
        """After each update, with the peer's own counts, which must be the workload's."""
        work = self.workload
        wanted = (work.update_steps, work.sgd_epochs * work.minibatches)
        if (steps, gradient_steps) != wanted:
            raise SystemExit(f"World and gradient steps are {steps, gradient_steps}, not {wanted}.")
        self._steps += steps
        seconds = time.perf_counter() - self._started
        line = {"env_steps": self._steps, "seconds": seconds, "episode_return": episode_return}
        with self.path.open("a") as file:
            print(json.dumps(line), file=file)
