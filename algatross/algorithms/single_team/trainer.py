"""Drives a policy manager through epochs, and turns its state into snapshots and back."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.epoch_size import compute_allowance
from algatross.algorithms.learners.base import LearnerMetrics
from algatross.algorithms.learners.on_policy.learners import explore_again, overlap_updates
from algatross.algorithms.learners.rewards import Returns
from algatross.algorithms.learners.training import check_finite, fit_budget, run_updates
from algatross.algorithms.single_team.manager import PolicyManager
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.algorithms.single_team.self_play import SelfPlay
from algatross.core.rollout import Rollout
from algatross.core.seeding import SeedStream, derive
from algatross.core.snapshot import EpochReport, Record, Snapshot, Table
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import resolve_objectives, resolve_opponents
from algatross.policies.teams import Floats

_STATE = "learner."


class SingleTeamUnit:
    """Trains a single team on a server. Its learners stay there from one epoch to the next.

    Each policy is saved as an island: its present genome first, then any earlier snapshots. A
    learner's own state is saved with its first policy.
    """

    def __init__(self, plan: SingleTeamPlan, _name: str, envs: VecEnvCache) -> None:
        self.plan, self._envs = plan, envs
        self._epoch, self._seeds = 0, SeedStream(plan.config.seed, TEAM)

    def restore(self, snapshot: Snapshot | None) -> None:
        """Make the learners afresh, and load the snapshot into them if there is one."""
        self.manager = manager = PolicyManager(self.plan, self._envs, packs=True)
        self._seeds.position = self._epoch = 0
        self._self_play = SelfPlay(self.plan, self._envs, snapshot) if self.plan.earlier else None
        if snapshot is None:
            return
        self._epoch, manager.env_steps = snapshot.epoch + 1, snapshot.env_steps
        for learner in manager.learners:
            for name, genomes in learner.genomes.items():
                genomes.copy_(torch.tensor(snapshot.islands[name].arrays["members.genomes"][:1]))
            first = next(iter(learner.genomes))
            learner.load_state(_select_tensors(snapshot.islands[first].arrays, _STATE))
            learner.load_replay(_select_tensors(snapshot.replay, f"{first}."))
            self._seeds.position = snapshot.islands[first].state["position"]

    def evolve(self) -> EpochReport:
        """Play the next epoch. Epoch 0 only scores the untrained team."""
        manager, epoch, before = self.manager, self._epoch, self.manager.env_steps
        metrics, genomes = self._train() if epoch else {}, {}
        for name, own in (item for each in manager.learners for item in each.genomes.items()):
            genomes[name] = own[0].cpu().numpy().copy()
            check_finite(name, genomes[name])
        if self._self_play:
            result = self._self_play.end_epoch(
                [*genomes.values()], epoch, before, manager.env_steps
            )
            manager.env_steps += result.env_steps
            metrics |= {f"{TEAM}/{name}": x for name, x in result.metrics[TEAM].items()}
        islands, replay = self._make_records(genomes)
        self._epoch += 1
        report = report_epoch(
            self.plan, self._envs, epoch, manager.env_steps, islands, metrics, replay
        )
        if not self._self_play:
            return report
        record = self._self_play.add_to_record(report.snapshot.mainlands[TEAM])
        return replace(report, snapshot=replace(report.snapshot, mainlands={TEAM: record}))

    def _train(self) -> dict[str, float]:
        plan, manager, spec = self.plan, self.manager, self._envs.spec
        config = plan.config.learner
        if self._self_play:
            manager.opponents |= self._self_play.make_opponents()
            explore_again(manager.learners if self._self_play.has_table else [])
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

    def _make_records(
        self, genomes: Mapping[str, Floats]
    ) -> tuple[dict[str, Record], dict[str, Any]]:
        records = {}
        replay: dict[str, Any] = {}
        for learner in self.manager.learners:
            assignment, own = learner.assignment, _copy_to_arrays(learner.state(), _STATE)
            replay |= _copy_to_arrays(learner.replay(), f"{assignment.policies[0].name}.")
            for policy in assignment.policies:
                genome = genomes[policy.name]
                pool = self._self_play.list_snapshots(policy.name) if self._self_play else {}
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
    opponents = resolve_opponents(plan.eval_opponents, plan.external_teams)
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
