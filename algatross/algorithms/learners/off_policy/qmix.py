"""VDN (Sunehag et al. 2018) and QMIX (Rashid et al. 2018).

They use only parts that `algatross` and `algatross.learning` export, so this file can be copied as
the start of another algorithm of the kind.
"""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import elu

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.base import Learner, LearnerMetrics
from algatross.algorithms.learners.central import get_global_state
from algatross.algorithms.learners.off_policy.q_networks import (
    EpsilonGreedyController,
    TargetedNetwork,
)
from algatross.algorithms.learners.off_policy.sequences import SequenceBatch, SequenceBuffer
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.core.errors import ConfigError
from algatross.core.rollout import Rollout
from algatross.core.spec import EnvSpec

_STEPS_PER_GRADIENT = 32
_MIXING_UNITS = 32
_ADVANTAGE_SCALE = 0.2


class VDN(Learner):
    """Each agent values its own actions, and the team's value is the sum of those who act.

    The team's value is fitted to λ-returns (Peng and Williams 1996) from target networks, at the
    actions that the trained networks prefer (van Hasselt et al. 2016).
    """

    actions = ("Discrete",)
    head = "epsilon_greedy"
    team_reward = "mean"
    settings: ClassVar[Collection[str]] = (
        *SequenceBuffer.settings,
        *("lr", "max_grad_norm", "schedule_steps", "final_lr_share", "tau", "td_lambda"),
        *("warmup_steps", "gradient_steps", "epsilon", "epsilon_steps"),
    )

    def __init__(self, assignment: Assignment, spec: EnvSpec, device: torch.device) -> None:
        super().__init__(assignment, spec, device)
        self.buffer = SequenceBuffer(assignment, spec, device)
        self.trainees = {
            name: TargetedNetwork(policy, self.genomes[name], self.config.max_grad_norm)
            for name, policy in self.policies.items()
        }
        """Everything that is trained: the policies, then any networks that mix their values."""
        position = assignment.agents.index
        self.teams = [list(map(position, team)) for team in assignment.own_teams]
        self._positions = {p.name: list(map(position, p.agents)) for p in assignment.policies}
        self._steps = torch.zeros(1, dtype=torch.int64)
        self._scales = torch.zeros(len(self.teams), device=device)
        """Each team's largest return so far. Values are in this unit, so rewards may have any."""
        self._explorers: dict[str, EpsilonGreedyController] = {}
        self._continues = False

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        SequenceBuffer.check(assignment, spec)
        if assignment.team_reward == "own" and max(map(len, assignment.own_teams)) > 1:
            raise ConfigError(
                f"{assignment.algorithm} learns one value for a team, from a reward that the team "
                "shares. Use mean or sum, or give each agent its own entry in `teams`.",
                ("team_reward",),
            )

    def begin(self, cells: Tensor) -> dict[str, Any]:
        self.cells, self._continues = cells, False
        self._explorers = {
            plan.name: EpsilonGreedyController(
                self.policies[plan.name], self.genomes[plan.name], self.cells_of(plan.agents)
            )
            for plan in self.assignment.policies
        }
        self._schedule_exploration()
        self.controllers = dict(self._explorers)
        return self.controllers

    def update(
        self, rollout: Rollout, rewards: Tensor, env_steps: int, seed: int, frozen: Collection[str]
    ) -> LearnerMetrics:
        self.buffer.add(rollout, rewards, self._gather_states(rollout), self._continues)
        self._continues = True
        self._steps += rollout.done.numel()
        self._schedule_exploration()
        learning = [name for name in self.genomes if name not in frozen]
        if not learning:
            return {}
        self.observe(rollout, rewards, learning)
        if self._steps < self.config.warmup_steps:
            return {}
        rates = self.config.rates_at(env_steps)
        rate_of = {name: rates.critic for name in self.trainees if name not in self.genomes}
        rate_of |= dict.fromkeys(learning, rates.actor)
        generator, history = torch.Generator(self.device).manual_seed(seed), []
        default = -(-rollout.done.numel() // _STEPS_PER_GRADIENT)
        for _ in range(self.config.gradient_steps or default):
            history.append(self._train(self.buffer.sample(generator), rate_of))
        by_team = torch.stack(history).mean(0)
        return {
            name: dict(zip(("value_loss", "value"), measured[:, None], strict=True))
            for team, measured in zip(self.teams, by_team, strict=True)
            for name in learning
            if self._positions[name][0] in team
        }

    def observe(self, rollout: Rollout, rewards: Tensor, learning: Collection[str]) -> None:
        """Update the scale of each team's values, and the normalisers of `learning` policies."""
        assert rollout.features is not None
        for plan in (plan for plan in self.assignment.policies if plan.name in learning):
            agents = list(plan.agents)
            features = rollout.features[:, :, agents].transpose(0, 1).flatten(1)
            self.trainees[plan.name].observe(features, rollout.acting[:, agents].flatten())
        shared = torch.stack([rewards[:, list(x)].mean(1) for x in self.assignment.own_teams], 1)
        returns = torch.zeros_like(shared[0])
        for reward, done in zip(shared.flip(0), rollout.done.flip(0), strict=True):
            returns = reward + self.config.gamma * returns * ~done
            self._scales = self._scales.maximum(returns.abs().amax(1))

    def mix(self, team: int, batch: SequenceBatch, own: Tensor, target: Tensor) -> Tensor:
        """Return a team's (2, T, N) values, from its members' `own` and `target` values.

        Both are (members, T, N), and are 0 for a member that does not act.
        """
        return torch.stack([own.sum(0), target.sum(0)])

    def state(self) -> dict[str, Tensor]:
        state = {key: x for name, t in self.trainees.items() for key, x in t.state(name).items()}
        return state | {"steps": self._steps, "scales": self._scales}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        self._steps.copy_(state["steps"])
        self._scales.copy_(state["scales"])
        for name, trainee in self.trainees.items():
            trainee.load_state(name, state)

    def replay(self) -> dict[str, Tensor]:
        return self.buffer.state()

    def load_replay(self, replay: Mapping[str, Tensor]) -> None:
        self.buffer.load_state(replay)

    def _schedule_exploration(self) -> None:
        config, steps = self.config, int(self._steps)
        left = max(1 - steps / config.epsilon_steps, 0) if steps >= config.warmup_steps else 1
        for explorer in self._explorers.values():
            explorer.set_epsilon(config.epsilon + left * (1 - config.epsilon))

    def _gather_states(self, rollout: Rollout) -> Tensor | None:
        """Return the (T, H, L, B) recurrent states with which the rollout was played, or None."""
        width = max(policy.actor.state_size for policy in self.policies.values())
        if not width:
            return None
        steps, worlds = rollout.done.shape
        states = torch.zeros(steps, width, len(self.assignment.agents), worlds, device=self.device)
        for name, explorer in self._explorers.items():
            if (own := explorer.get_states()) is not None:
                states[:, : own.shape[1], self._positions[name]] = own.unflatten(2, (-1, worlds))
        return states

    def _train(self, batch: SequenceBatch, rate_of: Mapping[str, float]) -> Tensor:
        """Take one gradient step, and return each team's loss and mean value, as (teams, 2)."""
        acting = batch.observations.acting.unflatten(1, batch.is_step.shape) > 0
        taken, best = self._value_actions(batch, acting)
        losses, values = [], []
        for number, team in enumerate(self.teams):
            own, target = self.mix(number, batch, taken[team], best[team])
            scale = self._scales[number].where(self._scales[number] > 0, 1)
            returns, counted = self._compute_returns(batch, team, acting, target.detach(), scale)
            share = counted / counted.sum().clamp_min(1)
            losses.append(((own[:-1] - returns).square() * share).sum())
            values.append((returns * share).sum() * scale)
        leaves = [leaf for name in rate_of for leaf in self.trainees[name].parameters]
        found = iter(torch.autograd.grad(losses, leaves, materialize_grads=True))
        for name, rate in rate_of.items():
            trainee = self.trainees[name]
            trainee.step([next(found) for _ in trainee.parameters], rate, self.config.tau)
        return torch.stack([torch.stack(losses).detach(), torch.stack(values)], 1)

    def _value_actions(self, batch: SequenceBatch, acting: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (L, T, N) values of the actions taken, and target values of the best."""
        shape, seen = batch.is_step.shape, batch.observations
        taken, best = (torch.zeros(acting.shape, device=self.device) for _ in range(2))

        def side_by_side(values: Tensor) -> Tensor:  # (·, agents, T·N) to (·, T, agents·N)
            return values.unflatten(2, shape).transpose(1, 2).flatten(2)

        for plan in self.assignment.policies:
            positions = self._positions[plan.name]
            memory = (
                batch.first_state[:, positions].flatten(1),
                acting[positions].transpose(0, 1).flatten(1),
                batch.ended[:, positions].flatten(1),
            )
            features = side_by_side(seen.features[:, list(plan.agents)])
            own, target = map(_to_values, self.trainees[plan.name].run(features, memory))
            allowed = side_by_side(seen.mask[: len(own), positions])
            preferred = own.detach().where(allowed, -torch.inf).max(0, keepdim=True).indices
            chosen = batch.actions[:, 0, positions].flatten(1)[None].long()
            for result, values, index in ((taken, own, chosen), (best, target, preferred)):
                picked = values.gather(0, index)[0].unflatten(1, (len(positions), -1))
                result[positions] = picked.transpose(0, 1)
        return taken * acting, best * acting

    def _compute_returns(
        self, batch: SequenceBatch, team: list[int], acting: Tensor, values: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return a team's λ-returns for all rows but the last, and flags for those that count."""
        acts, is_step = acting[team].any(0), batch.is_step
        values, present = values * acts, batch.present[:-1, team]
        has_died = present.any(1) & ~(present & ~batch.terminated[:-1, team]).any(1)
        advantages, counted = generalised_advantages(
            batch.rewards[:-1, team].mean(1) / scale,
            values[:-1],
            values[1:],
            (acts & is_step)[:-1],
            has_died,
            ~is_step[1:],
            acts[-1],
            gamma=self.config.gamma,
            lam=self.config.td_lambda,
        )
        return advantages + values[:-1], counted


class QMIX(VDN):
    """VDN, but the team's value is any mixture of its members' that rises with each of them.

    The mixture is a network with one hidden layer, whose weights are the outputs of a hypernetwork
    of the global state. It starts close to a sum.
    """

    settings = (*VDN.settings, "critic_lr")

    def __init__(self, assignment: Assignment, spec: EnvSpec, device: torch.device) -> None:
        super().__init__(assignment, spec, device)
        self._mixers = [
            _make_hypernetwork(assignment, spec, device, team) for team in assignment.own_teams
        ]
        self.trainees |= {f"mixer.{number}": x for number, x in enumerate(self._mixers)}
        self._offsets = torch.linspace(-1, 1, _MIXING_UNITS, device=device)[:, None, None]

    @classmethod
    def check(cls, assignment: Assignment, spec: EnvSpec) -> None:
        super().check(assignment, spec)
        for team in assignment.own_teams:
            _make_hypernetwork(assignment, spec, torch.device("cpu"), team)

    def observe(self, rollout: Rollout, rewards: Tensor, learning: Collection[str]) -> None:
        super().observe(rollout, rewards, learning)
        assert rollout.features is not None
        state = get_global_state(self.spec, rollout.features, rollout.states)
        largest = 1 if state.is_floating_point() else 255  # Pictures may come as bytes.
        acting = rollout.acting[:, list(self.assignment.agents)].to(state) * largest
        inputs = torch.cat([state, acting], 1)
        for mixer in self._mixers:
            mixer.observe(
                inputs.transpose(0, 1).flatten(1), torch.ones_like(rollout.done).flatten()
            )

    def mix(self, team: int, batch: SequenceBatch, own: Tensor, target: Tensor) -> Tensor:
        seen, units = batch.observations, _MIXING_UNITS
        inputs = torch.cat([seen.global_state, seen.acting]).unflatten(1, batch.is_step.shape)
        mixed = []
        for outputs, values in zip(self._mixers[team].run(inputs), (own, target), strict=True):
            first, bias, second, rest = outputs.split([units * len(own), units, units, 1])
            weighted = ((1 + first).abs().unflatten(0, (len(own), -1)) * values[:, None]).sum(0)
            hidden = elu(weighted + bias + self._offsets)
            mixed.append(((1 + second).abs() * hidden).mean(0) + rest[0])
        return torch.stack(mixed)


def _to_values(outputs: Tensor) -> Tensor:
    """Read an actor's outputs as a dueling network's (Wang et al. 2016), in the same order.

    One action changes a value far less than the state does. So the outputs' mean is taken as the
    state's value, and their differences, scaled down, as the actions' advantages.
    """
    return outputs.mean(0, keepdim=True).lerp(outputs, _ADVANTAGE_SCALE)


def _make_hypernetwork(
    assignment: Assignment, spec: EnvSpec, device: torch.device, team: tuple[int, ...]
) -> TargetedNetwork:
    outputs = _MIXING_UNITS * (len(team) + 2) + 1
    return TargetedNetwork.of_global_state(assignment, spec, device, outputs, f"mixer.{team[0]}")
