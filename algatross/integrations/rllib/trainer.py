"""Drives RLlib's PPO through epochs, and turns its state into snapshots and back."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec

from algatross.algorithms.epoch_size import compute_allowance
from algatross.algorithms.learners.assignment import PolicyPlan
from algatross.algorithms.learners.training import Budget, check_finite, fit_budget
from algatross.algorithms.single_team.plan import SingleTeamPlan
from algatross.algorithms.single_team.trainer import report_epoch
from algatross.config.learning import Rates
from algatross.core.protocol import EnvSource
from algatross.core.seeding import derive
from algatross.core.snapshot import EpochReport, Record, Snapshot, Table
from algatross.environments.runners import VecEnvCache
from algatross.integrations.rllib.parts import GenomeModule, TrainingEnv, isolate_rllib
from algatross.integrations.rllib.worlds import TrainingContext, flat_spaces

_METRICS = {
    "policy_loss": "policy_loss",
    "value_loss": "vf_loss",
    "entropy": "entropy",
    "kl": "mean_kl_loss",
    "explained_variance": "vf_explained_var",
}
_ADAM = ("step", "exp_avg", "exp_avg_sq")


def ppo_config(context: TrainingContext) -> PPOConfig:
    """Configure one local EnvRunner and one local Learner, with an RLModule for each policy."""
    plan, config, steps = context.plan, context.plan.config.learner, context.env_steps
    source = EnvSource(context.spec, context.open_world)
    module_of = {str(context.worlds.spec.agents[a]): name for a, name in context.policy_of.items()}
    modules = {
        p.name: RLModuleSpec(
            GenomeModule,
            *flat_spaces(context.policies[p.name]),
            model_config={"policy": p.policy_source.policy.text},
        )
        for p in plan.policies
    }
    batch = config.num_envs * config.rollout_steps
    minibatch = math.ceil(batch * max(len(p.agents) for p in plan.policies) / config.minibatches)

    def schedule(rate: Callable[[Rates], float]) -> float | list[list[float]]:
        """Return the rest of the schedule, since RLlib counts from 0 after a resume too."""
        now, end = rate(config.rates_at(steps)), config.schedule_steps or 0
        return [[0, now], [end - steps, rate(config.rates_at(end))]] if end > steps else now

    return (
        PPOConfig()
        .environment(
            TrainingEnv,
            env_config={"source": lambda: source},
            normalize_actions=False,
            disable_env_checking=True,
        )
        .env_runners(num_env_runners=0, num_envs_per_env_runner=config.num_envs)
        .multi_agent(policies=set(modules), policy_mapping_fn=lambda agent, *_: module_of[agent])
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .reporting(log_gradients=False)
        .debugging(log_sys_usage=False, log_level="CRITICAL")
        # Its check compares a minibatch of agents' steps with a batch of worlds' steps.
        .experimental(_validate_config=minibatch <= batch)
        .training(
            train_batch_size_per_learner=batch,
            num_epochs=config.sgd_epochs,
            minibatch_size=minibatch,
            lr=schedule(lambda rates: rates.actor),
            entropy_coeff=schedule(lambda rates: rates.entropy),
            gamma=config.gamma,
            lambda_=config.gae_lambda,
            clip_param=config.clip,
            grad_clip=config.max_grad_norm,
            kl_coeff=config.kl_coef,
            # No divergence is above or below NaN, so the coefficient then stays as it is.
            kl_target=config.kl_target or math.nan,
            # At RLlib's default, a critic that is off by more than 3.2 learns nothing.
            vf_clip_param=math.inf,
        )
    )


class RLlibTrainer:
    """Trains with RLlib. Each policy is saved as an island, with Adam's state and KL weight."""

    def __init__(self, plan: SingleTeamPlan, envs: VecEnvCache) -> None:
        self.plan, self._worlds = plan, envs
        self.algorithm: Any = None

    def restore(self, snapshot: Snapshot | None) -> None:
        """Build RLlib's algorithm afresh, and load the snapshot into it if there is one."""
        self.close()
        self._epoch = snapshot.epoch + 1 if snapshot else 0
        self.context = context = TrainingContext(
            self.plan, self._worlds, snapshot.env_steps if snapshot else 0
        )
        saved = {name: each.arrays for name, each in snapshot.islands.items()} if snapshot else {}
        for name, arrays in saved.items():
            context.genomes[name].copy_(torch.tensor(arrays["members.genomes"]))
        context.update_normalisers()
        with isolate_rllib(0):
            self.algorithm = ppo_config(context).build_algo()
            (found,) = self.algorithm.learner_group.foreach_learner(lambda learner: learner)
            self.learner = found.get()
            for name, policy in context.policies.items():
                trained = context.genomes[name][0, : policy.trained_size].clone()
                torch.nn.utils.vector_to_parameters(trained, self.learner.module[name].genes())
                if name in saved:
                    self._load(name, saved[name])
            self.algorithm.env_runner_group.sync_weights(
                from_worker_or_learner_group=self.algorithm.learner_group
            )

    def evolve(self) -> EpochReport:
        """Play the next epoch. Epoch 0 only scores the untrained team."""
        plan, metrics = self.plan, self._train() if self._epoch else {}
        islands = {policy.name: self._record(policy) for policy in plan.policies}
        self._epoch += 1
        return report_epoch(
            plan, self._worlds, self._epoch - 1, self.context.env_steps, islands, metrics
        )

    def close(self) -> None:
        """Stop RLlib's algorithm."""
        if self.algorithm is not None:
            with isolate_rllib(0):
                self.algorithm.stop()
            self.algorithm = None

    def _train(self) -> dict[str, float]:
        plan, context, agents = self.plan, self.context, self._worlds.spec.agents
        measured, updates = defaultdict(list), 0
        config, allowance = (
            plan.config.learner,
            compute_allowance(plan.config, self._epoch, context.env_steps),
        )
        budget = fit_budget(config, config.updates_per_epoch, config.num_envs, allowance)
        with isolate_rllib(derive(plan.config.seed, "rllib", self._epoch)):
            while not self._epoch_is_over(updates, budget):
                learnt, updates = self.algorithm.train()["learners"], updates + 1
                context.update_normalisers()
                for name in context.policies:
                    self._take_weights(name)
                for a, name in context.policy_of.items():
                    for ours, theirs in _METRICS.items():
                        # A policy whose agents never acted has no value, or NaN.
                        if math.isfinite(value := learnt.get(name, {}).get(theirs, math.nan)):
                            measured[f"{agents[a]}/{ours}"].append(float(value))
        returns = [each for world in context.opened for each in world.returns]
        for world in context.opened:
            world.returns.clear()
        earned = torch.stack(returns).mean(0).tolist() if returns else None
        metrics = {f"{agents[a]}/episode_return": earned[a] for a in plan.seats if earned}
        return metrics | {name: fmean(values) for name, values in measured.items()}

    def _epoch_is_over(self, updates: int, budget: Budget) -> bool:
        if budget.updates:
            return updates >= budget.updates
        fewest = min(len(world.returns) for world in self.context.opened)
        return updates >= budget.min_updates and fewest >= budget.min_episodes

    def _take_weights(self, name: str) -> None:
        trained = torch.nn.utils.parameters_to_vector(self.learner.module[name].genes()).detach()
        check_finite(name, trained.numpy())
        self.context.genomes[name][0, : len(trained)] = trained

    def _record(self, policy: PolicyPlan) -> Record:
        name, adam = policy.name, self.learner.get_optimizer(policy.name).state
        tensors = {
            "members.genomes": self.context.genomes[name],
            "learner.kl_coef": self.learner.curr_kl_coeffs_per_module[name],
        }
        for label, parameter in self.learner.module[name].named_parameters():
            tensors |= {f"learner.{label}.{key}": x for key, x in adam.get(parameter, {}).items()}
        state = {
            "type": policy.type,
            "home": policy.policy_source.to_json(),
            "algorithm": self.plan.config.algorithm.name,
            "agents": list(policy.agents),
        }
        arrays = {key: tensor.detach().numpy().copy() for key, tensor in tensors.items()}
        return Record(state, arrays, Table(["policy", "epoch"], [(0, self._epoch)]))

    def _load(self, name: str, arrays: Mapping[str, Any]) -> None:
        adam = self.learner.get_optimizer(name).state
        for label, parameter in self.learner.module[name].named_parameters():
            if f"learner.{label}.step" in arrays:
                adam[parameter] = {k: torch.tensor(arrays[f"learner.{label}.{k}"]) for k in _ADAM}
        saved = arrays["learner.kl_coef"].item()
        if self.plan.config.learner.kl_target is not None and saved:
            self.learner.curr_kl_coeffs_per_module[name].data.fill_(saved)
