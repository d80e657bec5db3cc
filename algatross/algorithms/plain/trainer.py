"""Drives a policy manager through epochs, and turns its state into snapshots and back."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.plain.manager import PolicyManager
from algatross.algorithms.plain.plan import TEAM, LearnerPlan
from algatross.algorithms.rewards import Returns
from algatross.algorithms.rollouts import LEAST_UPDATES, rollouts
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import TapeMachineRunner, Worlds
from algatross.errors import RunError
from algatross.evaluation.matches import Match
from algatross.evaluation.objectives import score_teams
from algatross.evaluation.rules import fixed_sides, measures_of, type_of
from algatross.policies.teams import Bench, Floats, Teams
from algatross.runs.snapshot import EpochReport, Record, Snapshot, Table
from algatross.seeding import derive

_STATE = "learner."


class LearnerServer:
    """Trains a plain learner's team, as a Ray actor or inline.

    Each policy is saved as an island: its present genome first, then any earlier snapshots. A
    learner's own state is saved with its first policy.
    """

    def __init__(self, plan: LearnerPlan, device: str) -> None:
        self.plan, self.device = plan, torch.device(device)
        self._epoch = 0
        self._pools: dict[str, dict[int, Floats]] = {}
        """For self-play: a policy's genomes by epoch, newest first."""

    @cached_property
    def _runner(self) -> TapeMachineRunner:
        config = self.plan.config
        self.plan.surroundings.adopt()
        worlds = Worlds(open_environment(config.env, config.plugins), self.device)
        return TapeMachineRunner(worlds, config.seed, TEAM)

    def restore(self, snapshot: Snapshot | None) -> None:
        self.manager = manager = PolicyManager(self.plan, self._runner.worlds)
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
        worlds, steps = self._runner.worlds, self.manager.env_steps
        self._epoch += 1
        return reported(self.plan, worlds, self._epoch - 1, steps, islands, metrics, replay)

    def close(self) -> None:
        if "_runner" in vars(self):
            self._runner.worlds.close()

    def _train(self) -> dict[str, float]:
        plan, manager, spec = self.plan, self.manager, self._runner.worlds.spec
        config = plan.config.learner
        benches: dict[tuple[str, str], Bench] = {}
        for a, name in plan.earlier.items():
            pool = np.stack(list(self._pools[name].values())[: plan.config.self_play.snapshots])
            policy = next(each.home.policy for each in plan.policies if each.name == name)
            bench = Bench(Teams.of([pool], [0]), [type_of(spec, a)], [policy])
            manager._others[a] = benches.setdefault((name, type_of(spec, a)), bench)
        manager.reset(self._runner.advance())
        returns, measured = Returns(), defaultdict(list)
        spell = rollouts(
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
                    "home": policy.home.to_json(),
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


def reported(
    plan: LearnerPlan,
    worlds: Worlds,
    epoch: int,
    env_steps: int,
    islands: dict[str, Record],
    metrics: dict[str, float],
    replay: dict[str, Any] | None = None,
) -> EpochReport:
    """An epoch of a plain learner. Its team plays greedily, on the same episodes at every epoch."""
    front = plan.front([islands[p.name].arrays["members.genomes"][0] for p in plan.policies])
    others = fixed_sides(plan.eval_opponents, plan.guests)
    key = derive(plan.config.seed, TEAM, "front")
    match = Match(worlds, plan.seats, others, plan.config.front.episodes, key)
    measures = measures_of(worlds.spec, plan.objectives, plan.seats, ())
    front = front.scored(score_teams(match, front.bench, measures).means)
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
