"""Drives a policy manager through epochs, and turns its state into snapshots and back."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.rewards import Returns
from algatross.algorithms.learners.training import LEAST_UPDATES, collect_rollouts
from algatross.algorithms.single_team.manager import PolicyManager
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.core.errors import RunError
from algatross.core.seeding import SeedStream, derive
from algatross.core.snapshot import EpochReport, Record, Snapshot, Table
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import get_type, resolve_fixed_opponents, resolve_objectives
from algatross.policies.teams import Floats, PolicyPool, Teams

_STATE = "learner."


class LearnerServer:
    """Trains a plain learner's team, as a Ray actor or inline.

    Each policy is saved as an island: its present genome first, then any earlier snapshots. A
    learner's own state is saved with its first policy.
    """

    def __init__(self, plan: SingleTeamPlan, device: str) -> None:
        self.plan, self.device = plan, torch.device(device)
        self._epoch, self._runner = 0, SeedStream(plan.config.seed, TEAM)
        self._pools: dict[str, dict[int, Floats]] = {}
        """For self-play: a policy's genomes by epoch, newest first."""

    @cached_property
    def _envs(self) -> VecEnvCache:
        config = self.plan.config
        self.plan.worker_context.apply()
        return VecEnvCache(open_environment(config.env, config.plugins), self.device)

    def restore(self, snapshot: Snapshot | None) -> None:
        self.manager = manager = PolicyManager(self.plan, self._envs)
        self._runner.position = self._epoch = 0
        self._pools = {name: {} for name in self.plan.earlier.values()}
        if snapshot is None:
            return
        self._epoch, manager.env_steps = snapshot.epoch + 1, snapshot.env_steps
        for learner in manager._learners:
            for name, genomes in learner.genomes.items():
                record = snapshot.islands[name]
                saved = record.arrays["members.genomes"]
                genomes.copy_(torch.tensor(saved[:1]))
                if name in self._pools:
                    pool = dict(zip(record.state["snapshots"], saved[1:], strict=True))
                    self._pools[name] = pool or {snapshot.epoch: saved[0]}
            first = next(iter(learner.genomes))
            learner.load_state(_tensors(snapshot.islands[first].arrays, _STATE))
            learner.load_replay(_tensors(snapshot.replay, f"{first}."))
            self._runner.position = snapshot.islands[first].state["position"]

    def evolve(self) -> EpochReport:
        """Epoch 0 only scores the untrained team."""
        metrics = self._train() if self._epoch else {}
        islands, replay = self._records()
        worlds, steps = self._envs, self.manager.env_steps
        self._epoch += 1
        return report_epoch(self.plan, worlds, self._epoch - 1, steps, islands, metrics, replay)

    def close(self) -> None:
        if "_envs" in vars(self):
            self._envs.close()

    def _train(self) -> dict[str, float]:
        plan, manager, spec = self.plan, self.manager, self._envs.spec
        config = plan.config.learner
        policy_pools: dict[tuple[str, str], PolicyPool] = {}
        for a, name in plan.earlier.items():
            pool = np.stack(list(self._pools[name].values())[: plan.config.self_play.snapshots])
            policy = next(each.policy_source.policy for each in plan.policies if each.name == name)
            policy_pool = PolicyPool(Teams.of([pool], [0]), [get_type(spec, a)], [policy])
            manager._others[a] = policy_pools.setdefault((name, get_type(spec, a)), policy_pool)
        manager.reset(self._runner.next_seed())
        returns, measured = Returns(), defaultdict(list)
        spell = collect_rollouts(
            manager.collect, spec, config.rollout_steps, config.updates_per_epoch, LEAST_UPDATES
        )
        for rollout in spell:
            returns.add(manager.rewards(rollout), rollout.done)
            for name, value in manager.learn(rollout).items():
                measured[name].append(value)
        earned = returns.means()
        metrics = {f"{spec.agents[a]}/episode_return": earned[a] for a in plan.seats if earned}
        return metrics | {name: fmean(values) for name, values in measured.items()}

    def _records(self) -> tuple[dict[str, Record], dict[str, Any]]:
        records, self_play = {}, self.plan.config.self_play
        replay: dict[str, Any] = {}
        for learner in self.manager._learners:
            assignment, own = learner.assignment, _arrays(learner.state(), _STATE)
            replay |= _arrays(learner.replay(), f"{assignment.policies[0].name}.")
            for policy in assignment.policies:
                genome = learner.genomes[policy.name][0].cpu().numpy().copy()
                if not np.isfinite(genome).all():
                    raise RunError(
                        f"The network of '{policy.name}' has diverged: lower learner.lr."
                    )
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
                    "position": self._runner.position,
                    "snapshots": list(pool),
                }
                arrays = {"members.genomes": np.stack([genome, *pool.values()]), **own}
                table = Table(["policy", "epoch"], list(enumerate([self._epoch, *pool])))
                records[policy.name], own = Record(state, arrays, table), {}
        return records, replay


def report_epoch(
    plan: SingleTeamPlan,
    worlds: VecEnvCache,
    epoch: int,
    env_steps: int,
    islands: dict[str, Record],
    metrics: dict[str, float],
    replay: dict[str, Any] | None = None,
) -> EpochReport:
    """An epoch of a plain learner. Its team plays greedily, on the same episodes at every epoch."""
    front = plan.front([islands[p.name].arrays["members.genomes"][0] for p in plan.policies])
    others = resolve_fixed_opponents(plan.eval_opponents, plan.external_teams)
    key = derive(plan.config.seed, TEAM, "front")
    match = RolloutSpec(plan.seats, others, plan.config.front.episodes, key)
    objective_specs = resolve_objectives(worlds.spec, plan.objectives, plan.seats, ())
    front = front.scored(EvalTask(match, objective_specs, front.policy_pool).run(worlds).means)
    scores = zip(front.objectives, front.scores[0].tolist(), strict=True)
    topology = Table(["mainland", "island"], [[TEAM, name] for name in islands])
    return EpochReport(
        Snapshot(epoch, env_steps, islands, {TEAM: front.to_record()}, topology, replay or {}),
        metrics | {f"{TEAM}/best/{name}": score for name, score in scores},
    )


def _arrays(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Any]:
    return {prefix + name: x.detach().to("cpu", copy=True).numpy() for name, x in tensors.items()}


def _tensors(arrays: Mapping[str, Any], prefix: str) -> dict[str, Tensor]:
    return {
        n.removeprefix(prefix): torch.tensor(x) for n, x in arrays.items() if n.startswith(prefix)
    }
