"""Drives a policy manager through epochs, and turns its state into snapshots and back."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.epoch_size import compute_allowance
from algatross.algorithms.learners.base import LearnerMetrics
from algatross.algorithms.learners.on_policy.learners import overlap_updates
from algatross.algorithms.learners.rewards import Returns
from algatross.algorithms.learners.training import check_finite, fit_budget, run_updates
from algatross.algorithms.single_team.manager import PolicyManager
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.core.rollout import Rollout
from algatross.core.seeding import SeedStream, derive
from algatross.core.snapshot import EpochReport, Record, Snapshot, Table
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import get_type, resolve_fixed_opponents, resolve_objectives
from algatross.policies.teams import Floats, PolicyPool, Teams

_STATE = "learner."


class SingleTeamUnit:
    """Trains a single team on a server. Its learners stay there from one epoch to the next.

    Each policy is saved as an island: its present genome first, then any earlier snapshots. A
    learner's own state is saved with its first policy.
    """

    def __init__(self, plan: SingleTeamPlan, _name: str, envs: VecEnvCache) -> None:
        self.plan, self._envs = plan, envs
        self._epoch, self._seeds = 0, SeedStream(plan.config.seed, TEAM)
        self._pools: dict[str, dict[int, Floats]] = {}
        """For self-play, each policy's genomes by epoch, with the newest first."""

    def restore(self, snapshot: Snapshot | None) -> None:
        """Make the learners afresh, and load the snapshot into them if there is one."""
        self.manager = manager = PolicyManager(self.plan, self._envs, packs=True)
        self._seeds.position = self._epoch = 0
        self._pools = {name: {} for name in self.plan.earlier.values()}
        if snapshot is None:
            return
        self._epoch, manager.env_steps = snapshot.epoch + 1, snapshot.env_steps
        for learner in manager.learners:
            for name, genomes in learner.genomes.items():
                record = snapshot.islands[name]
                saved = record.arrays["members.genomes"]
                genomes.copy_(torch.tensor(saved[:1]))
                if name in self._pools:
                    pool = dict(zip(record.state["snapshots"], saved[1:], strict=True))
                    self._pools[name] = pool or {snapshot.epoch: saved[0]}
            first = next(iter(learner.genomes))
            learner.load_state(_select_tensors(snapshot.islands[first].arrays, _STATE))
            learner.load_replay(_select_tensors(snapshot.replay, f"{first}."))
            self._seeds.position = snapshot.islands[first].state["position"]

    def evolve(self) -> EpochReport:
        """Play the next epoch. Epoch 0 only scores the untrained team."""
        metrics = self._train() if self._epoch else {}
        islands, replay = self._make_records()
        envs, steps = self._envs, self.manager.env_steps
        self._epoch += 1
        return report_epoch(self.plan, envs, self._epoch - 1, steps, islands, metrics, replay)

    def _train(self) -> dict[str, float]:
        plan, manager, spec = self.plan, self.manager, self._envs.spec
        config = plan.config.learner
        policy_pools: dict[tuple[str, str], PolicyPool] = {}
        for a, name in plan.earlier.items():
            pool = np.stack(list(self._pools[name].values())[: plan.config.self_play.snapshots])
            policy = next(each.policy_source.policy for each in plan.policies if each.name == name)
            policy_pool = PolicyPool(Teams.of([pool], [0]), [get_type(spec, a)], [policy])
            manager.opponents[a] = policy_pools.setdefault((name, get_type(spec, a)), policy_pool)
        manager.reset(self._seeds.next_seed())
        returns, measured = Returns(), defaultdict(list)

        def learn(rollout: Rollout) -> LearnerMetrics:
            returns.add(manager.rewards(rollout), rollout.done)
            return manager._learn(rollout)

        allowance = compute_allowance(plan.config, self._epoch, manager.env_steps)
        budget = fit_budget(config, config.updates_per_epoch, config.num_envs, allowance)
        with overlap_updates(manager.learners):
            updates = run_updates(manager.collect, learn, budget, spec)
        for learnt in updates:
            for name, value in manager._name_metrics(learnt).items():
                measured[name].append(value)
        earned = returns.means()
        metrics = {f"{spec.agents[a]}/episode_return": earned[a] for a in plan.seats if earned}
        return metrics | {name: fmean(values) for name, values in measured.items()}

    def _make_records(self) -> tuple[dict[str, Record], dict[str, Any]]:
        records, self_play = {}, self.plan.config.self_play
        replay: dict[str, Any] = {}
        for learner in self.manager.learners:
            assignment, own = learner.assignment, _copy_to_arrays(learner.state(), _STATE)
            replay |= _copy_to_arrays(learner.replay(), f"{assignment.policies[0].name}.")
            for policy in assignment.policies:
                genome = learner.genomes[policy.name][0].cpu().numpy().copy()
                check_finite(policy.name, genome)
                if policy.name in self._pools and self._epoch % self_play.interval_epochs == 0:
                    newest = [(self._epoch, genome), *self._pools[policy.name].items()]
                    self._pools[policy.name] = dict(newest[: self_play.snapshots])
                pool = self._pools.get(policy.name, {})
                state = {
                    "type": policy.type,
                    "home": policy.policy_source.to_json(),
                    "algorithm": assignment.algorithm,
                    "agents": list(policy.agents),
                    "teams": [list(team) for team in assignment.own_teams],
                    "critic_values": assignment.learner.critic_values,
                    "position": self._seeds.position,
                    "snapshots": list(pool),
                }
                arrays = {"members.genomes": np.stack([genome, *pool.values()]), **own}
                table = Table(["policy", "epoch"], list(enumerate([self._epoch, *pool])))
                records[policy.name], own = Record(state, arrays, table), {}
        return records, replay


def report_epoch(
    plan: SingleTeamPlan,
    envs: VecEnvCache,
    epoch: int,
    env_steps: int,
    islands: dict[str, Record],
    metrics: dict[str, float],
    replay: dict[str, Any] | None = None,
) -> EpochReport:
    """Score the team, on the same episodes at every epoch, and return the epoch's report."""
    front = plan.make_front([islands[p.name].arrays["members.genomes"][0] for p in plan.policies])
    opponents = resolve_fixed_opponents(plan.eval_opponents, plan.external_teams)
    seed = derive(plan.config.seed, TEAM, "front")
    rollout = RolloutSpec(plan.seats, opponents, plan.config.front.episodes, seed)
    objective_specs = resolve_objectives(envs.spec, plan.objectives, plan.seats, ())
    front = front.scored(EvalTask(rollout, objective_specs, front.policy_pool).run(envs).means)
    scores = zip(front.objectives, front.scores[0].tolist(), strict=True)
    topology = Table(["mainland", "island"], [[TEAM, name] for name in islands])
    return EpochReport(
        Snapshot(epoch, env_steps, islands, {TEAM: front.to_record()}, topology, replay or {}),
        metrics | {f"{TEAM}/best/{name}": score for name, score in scores},
    )


def _copy_to_arrays(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Any]:
    return {prefix + name: x.detach().to("cpu", copy=True).numpy() for name, x in tensors.items()}


def _select_tensors(arrays: Mapping[str, Any], prefix: str) -> dict[str, Tensor]:
    return {
        n.removeprefix(prefix): torch.tensor(x) for n, x in arrays.items() if n.startswith(prefix)
    }
