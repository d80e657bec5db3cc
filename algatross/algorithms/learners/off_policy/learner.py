"""The base of the built-in off-policy learners, which store a rollout and then train on replay."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.base import Learner, LearnerMetrics
from algatross.algorithms.learners.central import get_global_state
from algatross.algorithms.learners.off_policy.actors import Actors, Explorer
from algatross.algorithms.learners.off_policy.critics import Critics, ValueScale
from algatross.algorithms.learners.off_policy.replay import ReplayBatch, ReplayBuffer
from algatross.config.learning import SCHEDULE
from algatross.core.errors import ConfigError
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive, generator
from algatross.core.spec import EnvSpec
from algatross.policies.controllers import NetworkController

AgentMetrics = dict[str, Tensor]
"""Maps a metric's name to (L,) values, one for each of the learner's agents."""
SETTINGS = (
    *SCHEDULE,
    *("lr", "critic_lr", "gamma", "max_grad_norm", "tau"),
    *("buffer_size", "warmup_steps", "batch_size", "gradient_steps", "n_step"),
)
_STEPS_PER_GRADIENT = 16


class OffPolicyLearner(Learner):
    """Trains actors and centralised Q critics from replay. It trains one copy, so P is 1.

    Each team has its own critics, which give a value for each of its agents. So the agents' rewards
    may differ, and agents may die or wait for their turn.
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
        self.buffer = ReplayBuffer(assignment, spec, device)
        self.scale = ValueScale(len(assignment.agents), device)
        self.teams = [[assignment.agents.index(a) for a in team] for team in assignment.own_teams]
        """For each team, the positions of its agents in `assignment.agents`."""
        self.rates, self.steps = self.config.rates_at(0), 0
        self.noise = torch.Generator(device)
        self._explorers: list[Explorer] = []
        self._continues = False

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
        ReplayBuffer.check(assignment, spec)

    def begin(self, cells: Tensor) -> dict[str, NetworkController]:
        self.cells, self._continues = cells, False
        self._explorers = [
            Explorer(self.policies[plan.name], self.genomes[plan.name], self.cells_of(plan.agents))
            for plan in self.assignment.policies
        ]
        self._reset_explorers()
        self.controllers = dict(zip(self.policies, self._explorers, strict=True))
        return self.controllers

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        assert rollout.features is not None
        self.buffer.add(
            rollout, rewards, self._continues and self._explorers[0].steps == len(rewards)
        )
        self._continues = True
        self._reset_explorers()
        trainable = [
            position for position, name in enumerate(self.actors.names) if name not in frozen
        ]
        if not trainable:
            return {}
        self.actors.observe(rollout, frozen)
        states = (
            get_global_state(self.spec, rollout.features, rollout.states).transpose(0, 1).flatten(1)
        )
        for critics in self.critics:
            critics.observe(states)
        if self._warming_up():
            return {}
        self.rates = self.config.rates_at(env_steps)
        self.noise.manual_seed(derive(seed, "replay", self.assignment.agents))
        orders, history = generator(seed, "order"), defaultdict(list)
        default = -(-rollout.done.numel() // _STEPS_PER_GRADIENT)
        for _ in range(self.config.gradient_steps or default):
            self.steps += 1
            order = orders.permutation(trainable).tolist()
            for name, values in self.train(self.buffer.sample(self.noise), order).items():
                history[name].append(values)
        return self._group_by_policy(
            {n: torch.stack(x).mean(0) for n, x in history.items()}, trainable
        )

    @abstractmethod
    def train(self, batch: ReplayBatch, order: Sequence[int]) -> AgentMetrics:
        """Update the critics, then the actors at the positions in `order`, then the targets."""

    def critic_losses(
        self, batch: ReplayBatch, values: Tensor, next_values: Tensor
    ) -> tuple[Tensor, AgentMetrics]:
        """Return the squared error of normalised (twins, L, N) values, and the critics' metrics.

        The targets bootstrap from the (L, N) `next_values`, which are in the reward's units.
        """
        targets = batch.returns.addcmul(batch.discounts, next_values)
        errors = values - self.scale.update_and_normalise(targets, batch.present)
        losses = mean_where(errors.square(), batch.present)
        metrics = {"value_loss": losses.detach()[0], "value": mean_where(targets, batch.present)}
        return losses.sum(), metrics

    def update_targets(self) -> None:
        """Move all target networks towards the trained ones."""
        for networks in self._networks():
            networks.update_targets(self.config.tau)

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
        self.buffer.load_state(replay)

    def _networks(self) -> list[Actors | Critics]:
        return [self.actors, *self.critics]

    def _warming_up(self) -> bool:
        return not self.steps and self.buffer.steps_added < self.config.warmup_steps

    def _reset_explorers(self) -> None:
        for explorer in self._explorers:
            explorer.warming_up, explorer.steps = self._warming_up(), 0

    def _group_by_policy(self, metrics: AgentMetrics, positions: Sequence[int]) -> LearnerMetrics:
        table, rows = torch.stack(list(metrics.values()), 1), defaultdict(list)
        for position in positions:
            rows[self.actors.names[position]].append(table[position])
        return {
            name: dict(zip(metrics, torch.stack(agent_rows).mean(0)[:, None], strict=True))
            for name, agent_rows in rows.items()
        }


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    """Average over the last axis, among the entries where `counted` is 1."""
    return (values * counted).sum(-1) / counted.sum(-1).clamp_min(1)
