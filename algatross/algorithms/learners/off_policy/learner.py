"""What all off-policy learners do: store a rollout, then take gradient steps on replay."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.base import Learner, LearnerMetrics
from algatross.algorithms.learners.central import world_view
from algatross.algorithms.learners.off_policy.actors import Actors, Explorer
from algatross.algorithms.learners.off_policy.critics import Critics, ValueScale
from algatross.algorithms.learners.off_policy.replay import Batch, Replay, ReplayLayout
from algatross.config.learning import SCHEDULE
from algatross.core.errors import ConfigError
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive, generator
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController

Measured = dict[str, Tensor]
"""By name: (L,) values, one for each of the learner's agents."""
SETTINGS = (
    *SCHEDULE,
    *("lr", "critic_lr", "gamma", "max_grad_norm", "tau"),
    *("buffer_size", "warmup_steps", "batch_size", "gradient_steps", "n_step"),
)
_STEPS_PER_GRADIENT = 16


class OffPolicyLearner(Learner):
    """Each team has critics of its own, which give a value for each of its agents.

    So rewards may differ, and agents may die or wait for their turn. It trains one copy: P is 1.
    """

    recurrent = False
    share = "none"
    team_reward = "mean"
    settings: ClassVar[Collection[str]] = SETTINGS
    critics: list[Critics]

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        if population != 1:
            raise ConfigError(
                f"{assignment.algorithm} trains one team from its replay, not a population of "
                f"{population}. Use an on-policy algorithm.",
                ("algorithm",),
            )
        super().__init__(assignment, spec, device)
        self.actors = Actors(assignment, self.policies, self.genomes)
        self.genomes = self.actors.genomes
        self.buffer = Replay(assignment, spec, device)
        self.scale = ValueScale(len(assignment.agents), device)
        self.teams = [[assignment.agents.index(a) for a in team] for team in assignment.own_teams]
        """Places, by team."""
        self.rates, self.steps = self.config.rates_at(0), 0
        self.noise = torch.Generator(device)
        self._explorers: list[Explorer] = []
        self._follows = False

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        for a in assignment.agents:
            codec = spec.action_codecs[a]
            if not np.isfinite([codec.low, codec.high]).all():
                raise ConfigError(
                    f"{assignment.algorithm} squashes actions into their bounds, but those of "
                    f"'{spec.agents[a]}' are unbounded. Give the Box finite bounds, or use an "
                    "algorithm that fits: moaim, ippo, mappo, happo, hatrpo, haa2c.",
                    ("algorithm",),
                )
        ReplayLayout(assignment, spec)

    def begin(self, cells: Tensor) -> dict[str, NetworkController]:
        self.cells, self._follows = cells, False
        self._explorers = [
            Explorer(self.policies[plan.name], self.genomes[plan.name], self.cells_of(plan.agents))
            for plan in self.assignment.policies
        ]
        self._brief_explorers()
        self.controllers = dict(zip(self.policies, self._explorers, strict=True))
        return self.controllers

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        assert rollout.features is not None
        self.buffer.add(
            rollout, rewards, self._follows and self._explorers[0].steps == len(rewards)
        )
        self._follows = True
        self._brief_explorers()
        learning = [place for place, name in enumerate(self.actors.names) if name not in frozen]
        if not learning:
            return {}
        self.actors.observe(rollout, frozen)
        world = world_view(self.spec, rollout.features, rollout.states).transpose(0, 1).flatten(1)
        for critics in self.critics:
            critics.observe(world)
        if self._warming_up():
            return {}
        self.rates = self.config.rates_at(env_steps)
        self.noise.manual_seed(derive(seed, "replay", self.assignment.agents))
        orders, history = generator(seed, "order"), defaultdict(list)
        default = -(-rollout.done.numel() // _STEPS_PER_GRADIENT)
        for _ in range(self.config.gradient_steps or default):
            self.steps += 1
            order = orders.permutation(learning).tolist()
            for name, values in self.train(self.buffer.sample(self.noise), order).items():
                history[name].append(values)
        return self._by_policy({n: torch.stack(x).mean(0) for n, x in history.items()}, learning)

    @abstractmethod
    def train(self, batch: Batch, order: Sequence[int]) -> Measured:
        """One step of the critics, then of the actors in the places of `order`, then of targets."""

    def critic_losses(self, batch: Batch, values: Tensor, later: Tensor) -> tuple[Tensor, Measured]:
        """The squared error of (twins, L, N) values, given (L, N) `later` ones in reward units."""
        targets = batch.returns.addcmul(batch.discounts, later)
        errors = values - self.scale.standardised(targets, batch.present)
        losses = mean_where(errors.square(), batch.present)
        measured = {"value_loss": losses.detach()[0], "value": mean_where(targets, batch.present)}
        return losses.sum(), measured

    def move_targets(self) -> None:
        for networks in self._networks():
            networks.move_targets(self.config.tau)

    def state(self) -> dict[str, Tensor]:
        state = {"steps": torch.tensor([self.steps]), "values": self.scale.statistics}
        for networks in self._networks():
            state |= networks.state()
        return state

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        self.scale.statistics.copy_(state["values"])
        for networks in self._networks():
            networks.load_state(state)

    def replay(self) -> dict[str, Tensor]:
        return self.buffer.state()

    def load_replay(self, replay: Mapping[str, Tensor]) -> None:
        if "written" in replay and len(replay["written"]):
            self.buffer.load_state(replay)

    def _networks(self) -> list[Actors | Critics]:
        return [self.actors, *self.critics]

    def _warming_up(self) -> bool:
        return (
            not self.steps and self.buffer.written * self.buffer.worlds < self.config.warmup_steps
        )

    def _brief_explorers(self) -> None:
        for explorer in self._explorers:
            explorer.warming_up, explorer.steps = self._warming_up(), 0

    def _by_policy(self, measured: Measured, places: Sequence[int]) -> LearnerMetrics:
        table, rows = torch.stack(list(measured.values()), 1), defaultdict(list)
        for place in places:
            rows[self.actors.names[place]].append(table[place])
        return {
            name: dict(zip(measured, torch.stack(own).mean(0)[:, None], strict=True))
            for name, own in rows.items()
        }


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Over the last axis, where `counted` is 1."""
    return (values * counted).sum(-1) / counted.sum(-1).clamp_min(1)
