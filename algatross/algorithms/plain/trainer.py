"""Independent PPO: every policy learns from its own agents' experience, in the same worlds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.on_policy.experience import take_experience
from algatross.algorithms.on_policy.ppo import METRICS, StackedPPO
from algatross.algorithms.on_policy.rollouts import rollouts
from algatross.algorithms.plain.plan import TEAM, LearnerPlan, PolicyPlan
from algatross.algorithms.plain.rewards import Returns, Rewards
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import Playback, TapeMachineRunner, Worlds
from algatross.errors import RunError
from algatross.evaluation.matches import Match
from algatross.evaluation.objectives import score_teams
from algatross.evaluation.rules import fixed_sides, measures_of
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Teams
from algatross.runs.fronts import Front
from algatross.runs.snapshot import EpochReport, Record, Snapshot, Table
from algatross.seeding import derive

_LEAST_UPDATES = 20


@dataclass(frozen=True)
class _Learner:
    plan: PolicyPlan
    ppo: StackedPPO

    def to_record(self, position: int, epoch: int) -> Record:
        ppo = self.ppo
        tensors = {"members.genomes": ppo.genomes, "adam": ppo.moments, "kl_coefs": ppo.kl_coefs}
        state = {
            "type": self.plan.type,
            "home": self.plan.home.to_json(),
            "position": position,
            "adam_steps": ppo.steps,
        }
        arrays = {name: each.cpu().numpy().copy() for name, each in tensors.items()}
        return Record(state, arrays, Table(["policy", "epoch"], [[0, epoch]]))

    def restore(self, record: Record) -> None:
        ppo, arrays = self.ppo, record.arrays
        ppo.genomes.copy_(torch.tensor(arrays["members.genomes"]))
        ppo.moments.copy_(torch.tensor(arrays["adam"]))
        if ppo.config.kl_target is not None:
            ppo.kl_coefs.copy_(torch.tensor(arrays["kl_coefs"]))
        ppo.steps = record.state["adam_steps"]


class LearnerServer:
    """Trains a plain learner's team, as a Ray actor or inline."""

    def __init__(self, plan: LearnerPlan, device: str) -> None:
        self.plan, self.device = plan, torch.device(device)
        self._learners: Sequence[_Learner] = ()
        self._epoch = self._env_steps = 0

    @cached_property
    def _runner(self) -> TapeMachineRunner:
        config = self.plan.config
        self.plan.surroundings.adopt()
        worlds = Worlds(open_environment(config.env, config.plugins), self.device)
        return TapeMachineRunner(worlds, config.seed, TEAM)

    def restore(self, snapshot: Snapshot | None) -> None:
        self._runner.position = 0
        self._epoch, self._env_steps = (
            (snapshot.epoch + 1, snapshot.env_steps) if snapshot else (0, 0)
        )
        self._learners = [self._new_learner(each) for each in self.plan.policies]
        for learner in self._learners if snapshot else ():
            assert snapshot is not None
            record = snapshot.islands[learner.plan.home.name]
            learner.restore(record)
            self._runner.position = record.state["position"]

    def evolve(self) -> EpochReport:
        """Epoch 0 only scores the untrained team."""
        metrics = self._train() if self._epoch else {}
        position = self._runner.position
        islands = {x.plan.home.name: x.to_record(position, self._epoch) for x in self._learners}
        front = self._front([record.arrays["members.genomes"][0] for record in islands.values()])
        scores = zip(front.objectives, front.scores[0].tolist(), strict=True)
        metrics |= {f"{TEAM}/best/{name}": score for name, score in scores}
        topology = Table(["mainland", "island"], [[TEAM, name] for name in islands])
        snapshot = Snapshot(
            self._epoch, self._env_steps, islands, {TEAM: front.to_record()}, topology
        )
        self._epoch += 1
        return EpochReport(snapshot, metrics)

    def close(self) -> None:
        if "_runner" in vars(self):
            self._runner.worlds.close()

    def _new_learner(self, plan: PolicyPlan) -> _Learner:
        config, policy = self.plan.config, stacked_policy(plan.home.policy, self.device)
        genome = policy.new_genome(derive(config.seed, plan.home.name, "founder"))
        return _Learner(plan, StackedPPO(policy, genome[None].to(self.device), config.learner))

    def _train(self) -> dict[str, float]:
        plan, config, worlds = self.plan, self.plan.config.learner, self._runner.worlds
        others = fixed_sides(plan.opponents, plan.guests)
        match = Match(worlds, plan.seats, others, config.num_envs, self._runner.advance())
        cells = match.cells(1)
        controllers = [
            NetworkController(
                x.ppo.policy, x.ppo.genomes, cells[list(x.plan.agents)].view(1, -1), True
            )
            for x in self._learners
        ]
        rewards = Rewards(
            plan.config.reward, plan.config.team_reward or "own", plan.teams, self.device
        )
        env = worlds.batch(config.num_envs)
        playback = Playback(env, [*match.opponents(1), *controllers], match.key, rewards.utilities)
        returns = Returns()
        losses: list[Tensor] = []
        for rollout in rollouts(
            playback, config.rollout_steps, config.updates_per_epoch, _LEAST_UPDATES
        ):
            own = rewards.own(rollout)
            returns.add(own, rollout.done)
            pooled, seed, measured = rewards.pooled(own), derive(match.key, len(losses)), []
            for learner, controller in zip(self._learners, controllers, strict=True):
                measured.append(
                    learner.ppo.update(take_experience(controller, rollout, pooled), seed)
                )
                controller.load(learner.ppo.genomes)
            losses.append(torch.cat(measured, 1))
        self._env_steps += len(losses) * config.rollout_steps * config.num_envs

        metrics: dict[str, float] = {}
        means, earned = torch.stack(losses).mean(0).T.tolist(), returns.means()
        for learner, own_means in zip(self._learners, means, strict=True):
            if not bool(learner.ppo.genomes.isfinite().all()):
                raise RunError(
                    f"The network of '{learner.plan.type}' has diverged: lower learner.lr."
                )
            for a in learner.plan.agents:
                named = {"episode_return": earned[a]} if earned else {}
                named |= zip(METRICS, own_means, strict=True)
                metrics |= {f"{worlds.spec.agents[a]}/{name}": x for name, x in named.items()}
        return metrics

    def _front(self, genomes: Sequence[np.ndarray]) -> Front:
        """The team, scored greedily on episodes that are the same at every epoch."""
        plan, worlds = self.plan, self._runner.worlds
        homes = [next(i for i, p in enumerate(plan.policies) if a in p.agents) for a in plan.seats]
        genes = max(map(len, genomes))
        members = np.stack(
            [np.pad(genomes[home], (0, genes - len(genomes[home]))) for home in homes]
        )
        teams = Teams(np.zeros(1, np.int64), np.array([homes]), members[None])
        front = Front(
            plan.slots, [p.home for p in plan.policies], plan.objectives, teams, np.zeros(0)
        )
        others = fixed_sides(plan.eval_opponents, plan.guests)
        key = derive(plan.config.seed, TEAM, "front")
        match = Match(worlds, plan.seats, others, plan.config.front.episodes, key)
        measures = measures_of(worlds.spec, plan.objectives, plan.seats, ())
        return front.scored(score_teams(match, front.bench, measures).means)
